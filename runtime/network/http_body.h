/*
 * Streams the body of an HTTP/1 message along a lane, and finds its end. Where two readers could
 * disagree about that end, the message is refused. Flaws are reported as in http_head.h.
 */
#pragma once

#include "network/echo.h"
#include "network/http_head.h"

enum corral_http_body_part {
    CORRAL_BODY_OVER,
    CORRAL_BODY_COUNTED,
    CORRAL_BODY_UNTIL_CLOSE,
    CORRAL_BODY_CHUNK_SIZE,
    CORRAL_BODY_CHUNK_DATA,
    CORRAL_BODY_CHUNK_END,
    CORRAL_BODY_TRAILERS,
    CORRAL_BODY_FRAME_HEAD, /* Of a WebSocket, which is followed only with an `echo`. */
    CORRAL_BODY_FRAME_DATA,
};

/* Zeroed, it is no body. */
struct corral_http_body {
    enum corral_http_body_part part;
    bool is_response;
    bool lent;     /* `left` is in the lane's `unseen`, where the owner counts it down. */
    uint64_t left; /* Of the content or the chunk, or of the room for trailers. */
    struct corral_echo *echo; /* For the owner to set, if all of it is to go through that. */
};

int corral_http_body_expect(const struct corral_http_head *head, struct corral_http_body *ret_body,
                            const char **ret_flaw) CORRAL_MUST_CHECK;

/* Returns 1 once it is over, and 0 before. If the lane ends first, that is passed on. */
int corral_http_body_pass(struct corral_http_body *body, struct corral_lane *lane,
                          const char **ret_flaw) CORRAL_MUST_CHECK;
