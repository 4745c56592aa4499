/*
 * Turns "what would happen?" into the inquiries that the ferry would make, in the same order. Pure.
 * Judge `inquiry`, and do so again for as long as the query advances. The last ruling is the
 * answer.
 */
#pragma once

#include "corral/protocol.pb-c.h"
#include "policy/http_path.h"
#include "policy/network.h"

struct corral_network_query {
    Corral__Inquiry inquiry;
    struct corral_http_path path; /* Zeroed unless it is about a request. */
};

int corral_network_query_read(struct corral_arena *arena, const Corral__NetworkQuery *given,
                              struct corral_network_query *ret_query, struct corral_error *err)
    CORRAL_MUST_CHECK;

bool corral_network_query_advance(struct corral_network_query *query,
                                  const struct corral_network_ruling *ruling);
