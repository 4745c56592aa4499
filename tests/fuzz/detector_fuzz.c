/*
 * Takes an input as text, with "~" for some random letters. Checks that:
 *   - finds lie in the text, in order and apart, and no built-in rule gives up;
 *   - the text gives the same finds when it comes in pieces, whose size is its first byte;
 *   - read in each format of credentials, its fields lie in the text.
 */
#include <string.h>

#include "base/buffer.h"
#include "require.h"
#include "secrets/detector.h"
#include "secrets/fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct finds {
    struct corral_buffer list;
    size_t base, size, reached;
};

static int keep(void *context, const struct corral_find *find)
{
    struct finds *finds = context;
    struct corral_find moved = {finds->base + find->start, finds->base + find->end, find->kind};

    REQUIRE(moved.start >= finds->reached && find->start < find->end && find->end <= finds->size);
    finds->reached = moved.end;
    return corral_buffer_append(&finds->list, &moved, sizeof(moved));
}

static void scan(struct corral_detector *detector, const char *text, size_t size,
                 struct finds *finds)
{
    struct corral_error err;

    finds->size = size;
    REQUIRE(corral_detector_scan(detector, text + finds->base, size, keep, finds, &err) == 0);
    finds->base += size;
}

static bool is_inside(struct corral_span part, const struct corral_span *whole)
{
    return whole->start <= part.start && part.start <= part.end && part.end <= whole->end;
}

static void check_field(void *text, const struct corral_field *field)
{
    REQUIRE(corral_span_size(field->value) > 0 && is_inside(field->value, text));
    REQUIRE(corral_span_size(field->host) == 0 || is_inside(field->host, text));
}

/* On the input as it came, so that a read past its end is seen. */
static void read_fields(const char *data, size_t size)
{
    static const char *const names[] = {".env", ".npmrc", ".netrc", ".git-credentials"};
    struct corral_span text = {data, data + size};

    CORRAL_EACH (name, names)
        corral_fields_each(*name, text, check_field, &text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char letters[] = "q7ZkR2vXm9TbW4nLc8Hd";
    struct finds whole = {0}, pieces = {0};
    struct corral_detector *detector;
    struct corral_error err;
    char text[1024];
    size_t length = 0;

    for (size_t i = 1; i < size && length + sizeof(letters) < sizeof(text); i++)
        if (data[i] == '~')
            length = (size_t)(stpcpy(text + length, letters) - text);
        else
            text[length++] = (char)data[i];
    read_fields((const char *)data, size);
    REQUIRE(corral_detector_new(NULL, &detector, &err) == 0);
    REQUIRE(corral_detector_know(detector, "KNOWN", "ab ab-ab", 8, &err) == 0);

    scan(detector, text, length, &whole);
    for (size_t end = 0; end < length; end += data[0] + 1U)
        scan(detector, text,
             corral_detector_unsettled(detector, text + pieces.base, end - pieces.base), &pieces);
    scan(detector, text, length - pieces.base, &pieces);
    REQUIRE(whole.list.end == pieces.list.end);
    REQUIRE(!whole.list.end || memcmp(whole.list.data, pieces.list.data, whole.list.end) == 0);

    corral_buffer_free(&whole.list);
    corral_buffer_free(&pieces.list);
    corral_detector_free(&detector);
    return 0;
}
