/*
 * An inspector for a flow to good.test, with the test at both ends and in the supervisor's place.
 * That denies every claim but friend.test, and every path that starts with /secret.
 */
#pragma once

#include "network/inspector.h"
#include "support.h"

#define HOST "Host: good.test\r\n"
#define GET(target) "GET " target " HTTP/1.1\r\n" HOST "\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

enum { ORDINARY, NARROWED };

struct rig {
    struct corral_inspector *inspector;
    struct corral_lane up, down;
    int result;
    struct corral_buffer inquiries; /* One a line, such as "GET /a" or "claim other.test". */
    bool asked, allows, withholds_answer;
    struct corral_arena arena;
};

/* Closes it first, if it is open. */
void rig_open(struct rig *rig, const char *host, bool narrowed, struct corral_authority *authority);
void rig_open_with_keys(struct rig *rig, const struct corral_key_set *keys);
void rig_close(struct rig *rig);

/* Runs the inspector until it has no more inquiries. */
void rig_run(struct rig *rig);
void rig_feed(struct rig *rig, struct corral_lane *lane, const void *data, size_t size);
void rig_trickle(struct rig *rig, struct corral_lane *lane, const void *data, size_t size);
void rig_end(struct rig *rig, struct corral_lane *lane);

/* Empties the buffer. */
const char *rig_take(struct rig *rig, struct corral_buffer *buffer);

#define EXPECT_TAKEN(buffer, text)                                                           \
    do {                                                                                     \
        const char *taken_ = rig_take(&rig, &(buffer));                                      \
        cr_expect_str_eq(taken_, text, "%s: got \"%s\", not \"%s\"", #buffer, taken_, text); \
    } while (0)

#define EXPECT_TAKEN_HAS(buffer, text)                                                            \
    do {                                                                                          \
        const char *taken_ = rig_take(&rig, &(buffer));                                           \
        cr_expect(strstr(taken_, text), "%s: got \"%s\", without \"%s\"", #buffer, taken_, text); \
    } while (0)
