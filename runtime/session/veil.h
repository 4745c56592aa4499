/*
 * What is to be masked for a session: the values in its keyring and in the vault, if that opens
 * without asking, and whatever the supervisor's rules find. Nothing is opened until it is used.
 *
 * It is counted, since output can outlast its session. A veil of NULL, which is all that one gets
 * when memory has run out, masks everything (tests/integration/test_redaction.py).
 */
#pragma once

#include "base/censor.h"
#include "corral/aide.pb-c.h"
#include "secrets/expurgate.h"
#include "secrets/keyring.h"
#include "secrets/vault.h"

struct corral_session;
struct corral_supervisor;

struct corral_veil {
    size_t references;
    struct corral_supervisor *supervisor; /* NULL once it is fixed. */
    struct corral_keyring *keyring;       /* May be NULL. */
    struct corral_rulebook *rulebook;
    struct corral_detector *detector;
    size_t n_keys; /* That the detector knows. A keyring only grows. */
};

#define CORRAL_AUTO_VEIL __attribute__((cleanup(corral_veil_unref)))

struct corral_veil *corral_veil_new(struct corral_supervisor *supervisor,
                                    struct corral_keyring *keyring);
struct corral_veil *corral_veil_ref(struct corral_veil *veil);
void corral_veil_unref(struct corral_veil **veil);

/* Borrowed. */
struct corral_veil *corral_session_veil(struct corral_session *session);
/* The same for the output of a command, which gets NULL only if it is not to be `redacted`. */
int corral_session_veil_if(struct corral_session *session, bool redacted,
                           struct corral_veil **ret_veil, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Up to date, and good until the next call on the veil. NULL if it cannot be made. */
struct corral_detector *corral_veil_detector(struct corral_veil *veil);

/* Has the vault read again at the next use. */
void corral_veil_renew(struct corral_veil *veil);

/* Lets go of the supervisor and the keyring, after which any one thread may use it. */
void corral_veil_fix(struct corral_veil *veil);

/* For one that is fixed. */
void corral_veil_add(struct corral_veil *veil, const void *value, size_t size);
void corral_veil_add_keyring(struct corral_veil *veil, struct corral_keyring *keyring);
/* Those that the policy, which may be NULL, takes from `env`. That ends at `count`, or at a NULL.
 */
void corral_veil_add_variables(struct corral_veil *veil, const Corral__Policy *policy,
                               const char *const *env, size_t count);

/* An empty one if it is locked. The caller closes it. */
struct corral_vault corral_veil_vault(const struct corral_veil *veil);

/* For one stream. NULL if memory runs out. */
struct corral_censor *corral_veil_censor(struct corral_veil *veil);

/* The same in a terminal's aide, which knows only what it is told. See terminal/aide.h. */
int corral_veil_brief(struct corral_censor **censor, const Corral__Masking *terms)
    CORRAL_MUST_CHECK;
