/*
 * The events that have a record: Asked, Withdrawn, Decided, and those of a subscription. A request
 * queues them in order.
 *
 * A question that no request takes must get a no, or its command would wait until the time ran out.
 * The inbox cannot send, so it leaves that to whoever waits or polls next. All of these need the
 * lock, except corral_notices_clear().
 */
#pragma once

#include "client/request.h"

/* For the inbox. `request` may be NULL, or one that does not take such events. */
int corral_notices_ask(struct corral_client *client, struct corral_request *request,
                       const Corral__Reply *event, struct corral_error *err) CORRAL_MUST_CHECK;
int corral_notices_withdraw(struct corral_client *client, const Corral__Reply *event,
                            struct corral_error *err) CORRAL_MUST_CHECK;
void corral_notices_decide(struct corral_request *request, const Corral__Reply *event);

/* Moves the first in the queue to the request's empty `event`, and returns which event it is. */
int corral_notices_take(struct corral_request *request, struct corral_error *err) CORRAL_MUST_CHECK;

/* The request is going, so nobody will answer its questions. */
void corral_notices_disown(struct corral_request *request);

/* Sends every no that is owed, and lets go of the lock meanwhile. */
void corral_notices_decline(struct corral_client *client);

/* corral_channel_turn(), but it never waits while a no is owed. */
bool corral_notices_turn(struct corral_client *client, uint64_t deadline_us);

/* Once the client has no requests. */
void corral_notices_clear(struct corral_client *client);
