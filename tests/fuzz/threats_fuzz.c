/*
 * Feeds each input to the threat list, whole and in pieces, and checks that both give the same set,
 * and that a line which is one ASCII name is listed.
 */
#include <string.h>

#include "policy/host_name.h"
#include "policy/threats.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* NULL if it is refused. */
static struct corral_threats *load(const char *text, size_t size, size_t piece)
{
    struct corral_threats *threats = corral_threats_new();
    struct corral_error err;
    size_t length;

    REQUIRE(threats);
    do {
        length = CORRAL_MIN(size, piece);
        if (corral_threats_add(threats, text, length, &err) < 0) {
            REQUIRE(*err.message && *err.remedy);
            corral_threats_free(&threats);
        }
        text += length;
        size -= length;
    } while (threats && length > 0);
    return threats;
}

static void check_lines(const struct corral_threats *threats, const char *text, const char *end)
{
    for (const char *newline; (newline = memchr(text, '\n', (size_t)(end - text)));
         text = newline + 1) {
        struct corral_host_name name;
        struct corral_error err;

        if (corral_host_name_parse(text, (size_t)(newline - text), &name, &err) < 0)
            continue;
        REQUIRE(corral_host_name_is_canonical(name.text));
        if (strlen(name.text) == (size_t)(newline - text) && !strstr(name.text, "localhost") &&
            strncasecmp(name.text, text, strlen(name.text)) == 0)
            REQUIRE(corral_threats_find(threats, name.text));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    struct corral_threats *whole = load(text, size, SIZE_MAX),
                          *pieces = load(text, size, 1 + size % 7);

    REQUIRE(!whole == !pieces);
    if (whole) {
        REQUIRE(corral_threats_count(whole) == corral_threats_count(pieces));
        REQUIRE(corral_threats_skipped(whole) == corral_threats_skipped(pieces));
        check_lines(pieces, text, text + size);
    }
    corral_threats_free(&whole);
    corral_threats_free(&pieces);
    return 0;
}
