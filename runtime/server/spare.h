/*
 * Sandboxes that are built ahead of time, for policies with keep_ready.
 *
 * A spare has never run anything, and is used once. It is thrown away unless the request's policy
 * and context are the ones that it was built from, every path that its plan looked at is unchanged,
 * and the host's mounts are too.
 */
#pragma once

#include "server/connection.h"

enum { CORRAL_SPARES_MAX = 8, CORRAL_SPARE_LIFETIME_US = 10 * 60 * 1000000 };

/* Returns a session that is ready or starting, or NULL. It is still a spare. */
struct corral_session *corral_spare_find(struct corral_connection *connection,
                                         const Corral__Policy *policy,
                                         const struct corral_ambient *ambient);
/* Gives up `taken`, which was just found or is NULL, and orders the next one. */
void corral_spare_renew(struct corral_connection *connection, const Corral__Policy *policy,
                        const struct corral_ambient *ambient, const struct corral_session *taken);

uint32_t corral_spare_count_ready(const struct corral_connection *connection);
void corral_spare_discard_all(struct corral_connection *connection);

/* Frees what has been discarded and has closed, and returns whether anything is left. */
bool corral_spare_tidy(struct corral_connection *connection);
