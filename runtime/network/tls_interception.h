/*
 * Stands between the two ends of a TLS connection, and runs an HTTP flow over what they say. The
 * server hears nothing until a request is permitted, and no request until it has proved who it is.
 */
#pragma once

#include "network/inquirer.h"

struct corral_interception;

/* The client is shown a certificate for `host`. NULL if memory has run out. */
struct corral_interception *corral_interception_new(struct corral_inquirer *inquirer,
                                                    const char *host);
void corral_interception_free(struct corral_interception **interception);

/* As corral_inspector_run(). */
int corral_interception_run(struct corral_interception *interception) CORRAL_MUST_CHECK;
