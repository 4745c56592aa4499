/*
 * What must be permitted before a request goes on, and what is refused without asking. Pure.
 */
#pragma once

#include "network/http_body.h"

enum corral_scrutiny {
    CORRAL_SCRUTINY_HOSTS,    /* Only the hosts that it names are checked. */
    CORRAL_SCRUTINY_REQUESTS, /* It is judged too, but goes on as it came. */
    CORRAL_SCRUTINY_NARROWED, /* It goes on as it was judged, or not at all. */
};

/* Its strings belong to the head. */
struct corral_http_request {
    const char *authorities[2], *paths[2]; /* To inquire about. Any may be NULL. */
    bool is_head, connects, upgrades;
    struct corral_http_body body;
};

/* On a narrowed flow it also rewrites the head. Flaws are reported as in http_head.h. */
int corral_http_request_examine(struct corral_http_head *head, enum corral_scrutiny scrutiny,
                                struct corral_http_request *ret_request, const char **ret_flaw)
    CORRAL_MUST_CHECK;

/* Leaves the connection no way to become anything but the next request, or a WebSocket. */
void corral_http_request_confine(struct corral_http_head *head,
                                 struct corral_http_request *request);
