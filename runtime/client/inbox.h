/*
 * The channel's callbacks: they turn frames into the events of requests. What is for a request that
 * has been freed or is over, or is of a kind that this version does not know, is ignored.
 */
#pragma once

#include "client/channel.h"

int corral_inbox_receive(struct corral_channel *channel, const uint8_t *body, size_t size,
                         struct corral_error *err) CORRAL_MUST_CHECK;
void corral_inbox_lose(struct corral_channel *channel);
