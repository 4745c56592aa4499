/*
 * The names lie end to end in one block, and an open-addressed table holds their offsets. Lists
 * come from strangers, so the hash has a random key.
 */
#include "policy/threats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/text.h"
#include "policy/address.h"
#include "policy/host_name.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { FIRST_SLOTS = 1024, FIRST_ROOM = 16 << 10, PIECE_SIZE = 32 << 10 };

/* With the hash at hand, neither a collision nor growing has to fetch a name. */
struct slot {
    uint32_t hash;
    uint32_t place; /* One more than the name's offset, or 0. */
};

struct corral_threats {
    char *names;
    size_t used, room;
    struct slot *slots; /* At most half are in use. */
    size_t n_slots, count, skipped, taken;
    size_t offered; /* Names, with those that were there already. */
    uint64_t key;

    size_t line_length;
    char line[CORRAL_THREATS_LINE_MAX + 1];
};

struct corral_threats *corral_threats_new(void)
{
    struct corral_threats *threats = calloc(1, sizeof(*threats));

    if (threats && getrandom(&threats->key, sizeof(threats->key), GRND_NONBLOCK) < 0)
        threats->key = (uintptr_t)threats;
    return threats;
}

void corral_threats_free(struct corral_threats **threats)
{
    if (!*threats)
        return;
    free((*threats)->names);
    free((*threats)->slots);
    free(*threats);
    *threats = NULL;
}

static uint32_t hash_of(const struct corral_threats *threats, const char *name)
{
    uint64_t hash = threats->key;

    for (const char *at = name; *at; at++) {
        hash = (hash ^ (uint8_t)*at) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

/* The slot that holds the name, or else the empty one where it belongs. */
static struct slot *find_slot(const struct corral_threats *threats, const char *name, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct slot *slot = &threats->slots[i & (threats->n_slots - 1)];

        if (!slot->place ||
            (slot->hash == hash && corral_text_is(threats->names + slot->place - 1, name)))
            return slot;
    }
}

static bool grow_table(struct corral_threats *threats)
{
    struct slot *old = threats->slots;
    size_t n_old = threats->n_slots, n_slots = n_old * 2 ?: FIRST_SLOTS;
    struct slot *slots = calloc(n_slots, sizeof(*slots));

    if (!slots)
        return false;
    threats->slots = slots;
    threats->n_slots = n_slots;
    CORRAL_EACH_IN (slot, old, n_old)
        if (slot->place)
            *find_slot(threats, threats->names + slot->place - 1, slot->hash) = *slot;
    free(old);
    return true;
}

static bool grow_names(struct corral_threats *threats)
{
    size_t room = threats->room * 2 ?: FIRST_ROOM;
    char *names = realloc(threats->names, room);

    if (!names)
        return false;
    threats->names = names;
    threats->room = room;
    return true;
}

static int insert(struct corral_threats *threats, const char *name, struct corral_error *err)
{
    size_t size = strlen(name) + 1;

    if ((threats->used + size > threats->room && !grow_names(threats)) ||
        (threats->count >= threats->n_slots / 2 && !grow_table(threats)))
        return CORRAL_FAIL_MEMORY(err);

    uint32_t hash = hash_of(threats, name);
    struct slot *slot = find_slot(threats, name, hash);

    threats->offered++;
    if (slot->place)
        return 0;
    if (threats->count == CORRAL_THREATS_MAX)
        return CORRAL_FAIL(err, LIMIT, E2BIG, "use a shorter list",
                           "the threat list has more names than the limit of %d",
                           CORRAL_THREATS_MAX);
    *slot = (struct slot){hash, (uint32_t)threats->used + 1};
    memcpy(threats->names + threats->used, name, size);
    threats->used += size;
    threats->count++;
    return 0;
}

/* Returns 1 if the word was understood, and 0 if it was not. */
static int take_word(struct corral_threats *threats, const char *word, bool after_address,
                     bool alone, struct corral_error *err)
{
    struct corral_host_name name;
    struct corral_address address;
    struct corral_error why;

    word = corral_text_after(word, "*.") ?: word + (word[0] == '.');
    if (corral_host_name_parse(word, strlen(word), &name, &why) < 0) {
        if (why.kind == CORRAL_ERROR_POLICY)
            return after_address && corral_address_parse(word, &address);
        *err = why;
        return corral_error_code(err);
    }
    if (corral_host_name_is_local(name.text) || corral_text_is(name.text, "localhost.localdomain"))
        return 1;

    /* "local" in a hosts file, or "is" in a stray sentence, must not list a top-level domain. */
    if (!alone && !strchr(name.text, '.'))
        return after_address;
    return insert(threats, name.text, err) ?: 1;
}

static int take_line(struct corral_threats *threats, struct corral_error *err)
{
    char *line = threats->line, *rest;
    struct corral_address address;

    line[threats->line_length] = '\0';
    if (strlen(line) < threats->line_length)
        return CORRAL_FAIL(err, POLICY, EILSEQ, "unpack it, or save it as UTF-8",
                           "the threat list is not plain text");
    threats->line_length = 0;

    line += corral_text_after(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    line[strcspn(line, "#;!")] = '\0';

    char *word = strtok_r(line, BLANKS, &rest);
    bool alone = word && !rest[strspn(rest, BLANKS)], after_address = false, understood = true;
    if (word && !alone) {
        word[strcspn(word, "%")] = '\0'; /* As in fe80::1%lo0. */
        after_address = corral_address_parse(word, &address);
        word = after_address ? strtok_r(NULL, BLANKS, &rest) : word;
    }

    for (; word; word = strtok_r(NULL, BLANKS, &rest)) {
        int r = take_word(threats, word, after_address, alone, err);

        if (r < 0)
            return r;
        understood &= r;
    }
    threats->skipped += !understood;
    return 0;
}

static const char *find_line_end(const char *text, const char *end)
{
    for (; text < end; text++)
        if (*text == '\n' || *text == '\r')
            return text;
    return NULL;
}

int corral_threats_add(struct corral_threats *threats, const char *text, size_t size,
                       struct corral_error *err)
{
    if (size == 0)
        return take_line(threats, err);
    if (size > CORRAL_THREATS_SIZE_MAX - threats->taken)
        return CORRAL_FAIL(err, LIMIT, EFBIG, "use a shorter list",
                           "the threat list is larger than the limit of %d MiB",
                           CORRAL_THREATS_SIZE_MAX >> 20);
    threats->taken += size;

    for (const char *end = text + size; text < end;) {
        const char *newline = find_line_end(text, end);
        size_t length = (size_t)((newline ?: end) - text);

        if (length > CORRAL_THREATS_LINE_MAX - threats->line_length)
            return CORRAL_FAIL(err, LIMIT, E2BIG, "give a text file with one name on each line",
                               "a line of the threat list is longer than the limit of %d KiB",
                               CORRAL_THREATS_LINE_MAX >> 10);
        memcpy(threats->line + threats->line_length, text, length);
        threats->line_length += length;
        if (newline && take_line(threats, err) < 0)
            return corral_error_code(err);
        text = newline ? newline + 1 : end;
    }
    return 0;
}

int corral_threats_read(struct corral_threats *threats, int fd, struct corral_error *err)
{
    size_t offered = threats->offered, skipped = threats->skipped;
    char piece[PIECE_SIZE];
    ssize_t size;

    do {
        if ((size = TEMP_FAILURE_RETRY(read(fd, piece, sizeof(piece)))) < 0)
            return CORRAL_FAIL_SYSTEM(err, errno, "cannot read the threat list");
        if (corral_threats_add(threats, piece, (size_t)size, err) < 0)
            return corral_error_code(err);
    } while (size > 0);

    /* It is in some other form, and would guard against nothing. */
    if (threats->offered == offered && threats->skipped > skipped)
        return CORRAL_FAIL(err, POLICY, EINVAL, "give a hosts file, or one name on each line",
                           "no line of the threat list is a host name");
    return 0;
}

size_t corral_threats_count(const struct corral_threats *threats)
{
    return threats->count;
}

size_t corral_threats_skipped(const struct corral_threats *threats)
{
    return threats->skipped;
}

const char *corral_threats_find(const struct corral_threats *threats, const char *name)
{
    if (!threats || threats->count == 0)
        return NULL;
    while (!find_slot(threats, name, hash_of(threats, name))->place) {
        if (!(name = strchr(name, '.')))
            return NULL;
        name++;
    }
    return name;
}
