/*
 * The first record's `previous` is 64 zeros, so that every seal has one shape.
 */
#include "audit/line.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"

#define OPENING "{\"format_version\":1,\"kind\":\""
#define SEQUENCE CORRAL_KEY("sequence")
#define PREVIOUS CORRAL_KEY("previous") "\""
#define HASH CORRAL_KEY("hash") "\""
#define NO_HASH "sha256:0000000000000000000000000000000000000000000000000000000000000000"

enum { DIGEST_LENGTH = sizeof(NO_HASH) - 1, DIGITS_MAX = 18 };

int corral_line_begin(struct corral_buffer *line, const Corral__AuditRecord *record)
{
    corral_buffer_consume(line, corral_buffer_size(line));

    int r = corral_json_append(line, &record->base, CORRAL_JSON_SPARSE | CORRAL_JSON_COMPACT);
    if (r == 0)
        line->end--; /* The seal has the closing brace. */
    return r;
}

int corral_line_seal(struct corral_buffer *line, struct corral_seal *last)
{
    char *room = (char *)corral_buffer_reserve(line, CORRAL_SEAL_MAX);

    if (!room)
        return -ENOMEM;
    last->sequence++;
    last->previous = *last->hash.text ? last->hash : (struct corral_digest){NO_HASH};

    int length = snprintf(room, CORRAL_SEAL_MAX, SEQUENCE "%" PRIu64 PREVIOUS "%s\"",
                          last->sequence, last->previous.text);
    line->end += (size_t)length;
    last->hash = corral_digest_of(corral_buffer_front(line), corral_buffer_size(line));
    line->end += (size_t)snprintf(room + length, CORRAL_SEAL_MAX - (size_t)length, HASH "%s\"}\n",
                                  last->hash.text);
    return 0;
}

/* Each of these three takes something off the end of the line, if it is there. */
static bool take_text(struct corral_line *line, const char *text)
{
    size_t length = strlen(text);

    if (line->size < length || memcmp(line->text + line->size - length, text, length) != 0)
        return false;
    line->size -= length;
    return true;
}

static bool take_digest(struct corral_line *line, struct corral_digest *digest)
{
    if (!take_text(line, "\"") || line->size < DIGEST_LENGTH)
        return false;
    line->size -= DIGEST_LENGTH;
    memcpy(digest->text, line->text + line->size, DIGEST_LENGTH);
    return corral_digest_is_valid(digest->text);
}

static bool take_number(struct corral_line *line, uint64_t *number)
{
    uint64_t weight = 1;

    for (int i = 0; i < DIGITS_MAX && line->size && isdigit((uint8_t)line->text[line->size - 1]);
         i++, weight *= 10)
        *number += weight * (uint64_t)(line->text[--line->size] - '0');
    return *number > 0;
}

bool corral_line_read_seal(struct corral_line line, struct corral_seal *ret_seal)
{
    struct corral_seal seal = {0};

    if (!take_text(&line, "}") || !take_digest(&line, &seal.hash) || !take_text(&line, HASH) ||
        !take_digest(&line, &seal.previous) || !take_text(&line, PREVIOUS) ||
        !take_number(&line, &seal.sequence) || !take_text(&line, SEQUENCE))
        return false;
    *ret_seal = seal;
    return true;
}

struct corral_digest corral_line_hash(struct corral_line line)
{
    return corral_digest_of(line.text, line.size - strlen(HASH NO_HASH "\"}"));
}

uint64_t corral_line_number(struct corral_line line, const char *key)
{
    const char *at = memmem(line.text, line.size, key, strlen(key)), *end = line.text + line.size;
    uint64_t number = 0;

    if (!at)
        return 0;
    at += strlen(key);
    for (int i = 0; i < DIGITS_MAX && at < end && isdigit((uint8_t)*at); i++)
        number = number * 10 + (uint64_t)(*at++ - '0');
    return number;
}

Corral__AuditKind corral_line_kind(struct corral_line line)
{
    static const char *const openings[] = {
        [CORRAL_AUDIT(START)] = OPENING "start\"",
        [CORRAL_AUDIT(END)] = OPENING "end\"",
        [CORRAL_AUDIT(REFUSAL)] = OPENING "refusal\"",
        [CORRAL_AUDIT(DECISIONS)] = OPENING "decisions\"",
        [CORRAL_AUDIT(ROTATION)] = OPENING "rotation\"",
    };

    for (size_t kind = CORRAL_AUDIT(START); kind < CORRAL_COUNT(openings); kind++)
        if (line.size >= strlen(openings[kind]) &&
            memcmp(line.text, openings[kind], strlen(openings[kind])) == 0)
            return (Corral__AuditKind)kind;
    return CORRAL_AUDIT(UNSPECIFIED);
}
