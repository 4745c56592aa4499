/*
 * How the parts of one inspector inquire, one thing at a time, and where they find the answer.
 */
#pragma once

#include "network/inspector.h"

enum { CORRAL_REASON_MAX = 512 };

struct corral_inquirer {
    struct corral_inspection flow;
    bool waiting, denied;
    bool withheld;                  /* As in the latest permit. */
    char reason[CORRAL_REASON_MAX]; /* Of the denial: printable ASCII. */
};

/* The host that a client says it is talking to, as Inquiry.claimed. */
struct corral_claimed {
    char text[256];
    bool is_host; /* A name or an address, and not just escaped text. */
};

struct corral_claimed corral_claimed_host(const char *text, size_t length);
/* The same for HOST[:PORT]. */
struct corral_claimed corral_claimed_authority(const char *text);

/* Inquires only if it is not the flow's own host. */
void corral_inquire_claim(struct corral_inquirer *inquirer, const struct corral_claimed *claimed);
void corral_inquire_request(struct corral_inquirer *inquirer, const char *method, const char *path);
void corral_inquire_use(struct corral_inquirer *inquirer, uint32_t *keys, size_t n_keys,
                        const char *host, bool over_tls);
void corral_inquire_refusal(struct corral_inquirer *inquirer, const char *reason);

void corral_inquirer_answer(struct corral_inquirer *inquirer, const Corral__Permit *permit);
