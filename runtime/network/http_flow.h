/*
 * One HTTP/1 connection: holds each request until it is permitted, and follows the responses, so
 * that a refusal comes in its turn and only the server can switch protocols. It trusts neither end.
 */
#pragma once

#include "network/http_request.h"
#include "network/inquirer.h"

enum { CORRAL_HTTP_PIPELINE_MAX = 128 };

enum corral_http_phase {
    CORRAL_HTTP_HEAD,
    CORRAL_HTTP_INQUIRING,
    CORRAL_HTTP_KEYING, /* Values take the place of stand-ins, as each is permitted. */
    CORRAL_HTTP_BODY,
    CORRAL_HTTP_SWITCHING, /* What the client sends next depends on the response. */
    CORRAL_HTTP_OPAQUE,
    CORRAL_HTTP_STOPPED,
};

/* What a response depends on, of the request that it answers. */
struct corral_http_debt {
    bool is_head, connects, upgrades;
};

struct corral_http_flow {
    struct corral_inquirer *inquirer;
    struct corral_lane *up, *down;
    enum corral_scrutiny scrutiny;

    /* For the owner to set. */
    size_t sent_early;       /* So much of the first request line has gone on already. */
    const char *server_lost; /* Why `down` has ended, if the client should be told. */
    bool is_over_tls;

    enum corral_http_phase asking, answering;
    struct corral_http_head request_head, response_head;
    struct corral_http_request request;
    size_t n_inquired;
    struct corral_http_body response_body;
    size_t n_keyed; /* How many of the host's keys this request has been searched for. */
    uint32_t *used; /* Those that it has, in its head's arena. */
    size_t n_used;
    bool awaits_use;
    struct corral_echo echo;

    struct corral_http_debt debts[CORRAL_HTTP_PIPELINE_MAX]; /* Oldest first. */
    size_t n_debts;
    struct corral_buffer farewell; /* Our own response, which waits for those. */
};

void corral_http_flow_init(struct corral_http_flow *flow, struct corral_inquirer *inquirer,
                           struct corral_lane *up, struct corral_lane *down,
                           enum corral_scrutiny scrutiny);
void corral_http_flow_close(struct corral_http_flow *flow);

/* As corral_inspector_run(). */
int corral_http_flow_run(struct corral_http_flow *flow) CORRAL_MUST_CHECK;

/* Refuses the request that is arriving. The flaw is as in http_head.h. */
int corral_http_flow_refuse(struct corral_http_flow *flow, const char *flaw) CORRAL_MUST_CHECK;
