/*
 * http-parser would have to see every byte of a body, so framing is followed here, and the lane's
 * owner moves the content. Each step returns 1 if it got somewhere.
 */
#include "network/http_body.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "network/passing.h"

/* Neither kind of length can overflow with so few digits. */
enum { DECIMAL_DIGITS_MAX = 18, HEX_DIGITS_MAX = 16, FRAMING_LINE_MAX = 16 << 10 };

static int expect_coded(const struct corral_http_head *head, const char *coding,
                        struct corral_http_body *body, const char **ret_flaw)
{
    const char *comma = strrchr(coding, ',');

    if (head->minor_version == 0)
        return corral_http_flaw(ret_flaw, "has Transfer-Encoding in HTTP/1.0");
    if (head->is_response && comma)
        coding = comma + 1 + strspn(comma + 1, " \t");
    if (strcasecmp(coding, "chunked") != 0 || corral_http_head_count(head, "Transfer-Encoding") > 1)
        return corral_http_flaw(ret_flaw, "has a Transfer-Encoding other than chunked");
    body->part = CORRAL_BODY_CHUNK_SIZE;
    return 0;
}

int corral_http_body_expect(const struct corral_http_head *head, struct corral_http_body *ret_body,
                            const char **ret_flaw)
{
    const char *coding = corral_http_head_get(head, "Transfer-Encoding");
    const char *length = corral_http_head_get(head, "Content-Length");
    struct corral_http_body body = {.is_response = head->is_response};

    if (corral_http_head_count(head, "Content-Length") + (coding != NULL) > 1)
        return corral_http_flaw(ret_flaw, "gives its length in more than one way");
    if (coding) {
        int r = expect_coded(head, coding, &body, ret_flaw);
        if (r < 0)
            return r;
    } else if (length) {
        size_t digits = strspn(length, "0123456789");
        if (digits == 0 || digits > DECIMAL_DIGITS_MAX || length[digits])
            return corral_http_flaw(ret_flaw, "has a malformed Content-Length");
        body.left = strtoull(length, NULL, 10);
        body.part = body.left > 0 ? CORRAL_BODY_COUNTED : CORRAL_BODY_OVER;
    } else if (head->is_response) {
        body.part = CORRAL_BODY_UNTIL_CLOSE;
    }
    *ret_body = body;
    return 0;
}

/* All content that is seen at all goes through here. */
static int pass_content(struct corral_http_body *body, struct corral_lane *lane)
{
    if (body->part == CORRAL_BODY_UNTIL_CLOSE)
        return corral_lane_release(lane);
    if (body->lent)
        body->left = lane->unseen;
    body->lent = false;
    lane->unseen = 0;

    size_t size = corral_lane_is_full(lane) ? 0 : corral_buffer_size(&lane->in);
    size = CORRAL_MIN(size, body->left);
    int r = corral_lane_pass(lane, size);
    if (r < 0)
        return r;

    body->left -= size;
    if (body->left == 0) {
        body->part = body->part == CORRAL_BODY_COUNTED ? CORRAL_BODY_OVER : CORRAL_BODY_CHUNK_END;
        return 1;
    }
    lane->out_ended |= corral_lane_is_spent(lane);
    body->lent = corral_buffer_size(&lane->in) == 0;
    lane->unseen = body->lent ? body->left : 0;
    return 0;
}

static bool read_chunk_size(struct corral_http_body *body, const char *line, size_t length)
{
    size_t digits = 0;

    while (digits < length && isxdigit((uint8_t)line[digits]))
        digits++;
    size_t rest = digits + (body->is_response ? strspn(line + digits, " \t") : 0);
    if (digits == 0 || digits > HEX_DIGITS_MAX || (rest < length && line[rest] != ';'))
        return false;

    /* A reader that honours quotes in an extension must find the same end of line. */
    bool quoted = false;
    for (size_t i = rest; i < length; i++) {
        if ((iscntrl((uint8_t)line[i]) && line[i] != '\t') || line[i] == '\\')
            return false;
        quoted ^= line[i] == '"';
    }

    uint64_t size = strtoull(line, NULL, 16);
    body->part = size > 0 ? CORRAL_BODY_CHUNK_DATA : CORRAL_BODY_TRAILERS;
    body->left = size ?: CORRAL_HTTP_HEAD_MAX;
    return !quoted && size <= INT64_MAX;
}

static bool read_trailer(struct corral_http_body *body, const char *line, size_t length)
{
    /* Some servers merge trailers into the head, which has been judged. */
    static const char *const barred[] = {
        "Host:", "Content-Length:", "Transfer-Encoding:", "X-HTTP-Method", "X-Method-Override:"};

    if (length == 0) {
        body->part = CORRAL_BODY_OVER;
        return true;
    }
    if (length > body->left || !corral_http_is_field(line, length))
        return false;
    body->left -= length;
    CORRAL_EACH (name, barred)
        if (!body->is_response && length >= strlen(*name) &&
            strncasecmp(line, *name, strlen(*name)) == 0)
            return false;
    return true;
}

static const char *read_line(struct corral_http_body *body, const char *line, size_t length)
{
    switch (body->part) {
    case CORRAL_BODY_CHUNK_SIZE:
        return read_chunk_size(body, line, length) ? NULL : "has a malformed chunk size";
    case CORRAL_BODY_CHUNK_END:
        body->part = CORRAL_BODY_CHUNK_SIZE;
        return length == 0 ? NULL : "has a chunk that is longer than it says";
    default:
        return read_trailer(body, line, length) ? NULL : "has a malformed or forbidden trailer";
    }
}

static int pass_line(struct corral_http_body *body, struct corral_lane *lane, const char **ret_flaw)
{
    size_t size = CORRAL_MIN(corral_buffer_size(&lane->in), (size_t)FRAMING_LINE_MAX);
    const char *line = size > 0 ? (char *)corral_buffer_front(&lane->in) : "";
    const char *end = memchr(line, '\n', size);

    if (corral_lane_is_full(lane))
        return 0;
    if (!end && size == FRAMING_LINE_MAX)
        return corral_http_flaw(ret_flaw, "has a line of more than 16 KiB between chunks");
    if (!end) {
        lane->out_ended |= lane->in_ended;
        return 0;
    }
    if (end == line || end[-1] != '\r')
        return corral_http_flaw(ret_flaw, "has a bare line feed");

    const char *flaw = read_line(body, line, (size_t)(end - line) - 1);
    if (flaw)
        return corral_http_flaw(ret_flaw, flaw);
    return corral_lane_pass(lane, (size_t)(end - line) + 1) ?: 1;
}

int corral_http_body_pass(struct corral_http_body *body, struct corral_lane *lane,
                          const char **ret_flaw)
{
    int r = 1;

    while (r > 0 && body->part != CORRAL_BODY_OVER) {
        bool is_content = body->part == CORRAL_BODY_COUNTED ||
                          body->part == CORRAL_BODY_CHUNK_DATA ||
                          body->part == CORRAL_BODY_UNTIL_CLOSE;

        r = is_content ? pass_content(body, lane) : pass_line(body, lane, ret_flaw);
    }
    return r;
}
