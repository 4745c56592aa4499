/*
 * Holds back the reply to a change until the ferries have closed what it denies.
 */
#pragma once

#include "server/dispatch.h"

/* Has a sandbox's open flows judged again. With NULL, those of every sandbox. */
void corral_recheck_start(struct corral_server *server, struct corral_session *session);

/* Keeps the promise with a copy of the reply, once that sandbox, or every one, has been rechecked.
 */
void corral_recheck_then(struct corral_connection *connection, struct corral_promise *promise,
                         struct corral_session *session, Corral__Reply reply);

/* The same, for a call. Returns 0. */
int corral_recheck_then_reply(struct corral_call *call, struct corral_session *session,
                              Corral__Reply reply);

/* For the audience. */
void corral_recheck_on_done(struct corral_session *session);
