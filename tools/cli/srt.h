/*
 * From the settings of @anthropic-ai/sandbox-runtime ("srt") to a policy, as that runtime's manual
 * describes them for Linux. Trusts nothing in the settings.
 *
 * Whatever is not carried over exactly becomes a gap. Where there is a choice the policy allows
 * less, and a gap that may allow more refuses the import
 * (test_what_would_be_weaker_is_refused_until_the_user_accepts_it).
 */
#pragma once

#include <jansson.h>

#include "tools/cli/cli.h"

enum { CORRAL_SRT_LIST_MAX = 1024 };

#define CORRAL_SRT_UNUSED CORRAL__IMPORT_EFFECT__IMPORT_EFFECT_UNUSED
#define CORRAL_SRT_STRICTER CORRAL__IMPORT_EFFECT__IMPORT_EFFECT_STRICTER
#define CORRAL_SRT_DIFFERENT CORRAL__IMPORT_EFFECT__IMPORT_EFFECT_DIFFERENT
#define CORRAL_SRT_WEAKER CORRAL__IMPORT_EFFECT__IMPORT_EFFECT_WEAKER

struct corral_srt {
    struct corral_arena *arena;
    struct corral_error *err;
    json_t *settings;
    const char *workspace, *home; /* Canonical. */

    Corral__Policy policy;
    Corral__NetworkPolicy network;
    Corral__SecretPolicy secrets;
    Corral__PolicyImport answer;
};

/* One entry of a list in the settings. */
struct corral_srt_item {
    json_t *value;
    const char *place;
    size_t next;
};

/* srt_keys.c. A key is written with dots, as in "network.allowedDomains". */

/* Checks the type of every value, and makes a gap of each key that nothing else translates. */
int corral_srt_check_keys(struct corral_srt *srt) CORRAL_MUST_CHECK;
/* NULL if it is not there. */
json_t *corral_srt_get(const struct corral_srt *srt, const char *key);
/* Moves a zeroed item along the list. Returns false at its end. */
bool corral_srt_next(struct corral_srt *srt, const char *key, struct corral_srt_item *item);
void corral_srt_gap(struct corral_srt *srt, const char *place, Corral__ImportEffect effect,
                    const char *reason);
/* Puts the place before the error's message, and returns its code. */
int corral_srt_blame(struct corral_srt *srt, const char *place);
int corral_srt_invalid(struct corral_srt *srt, const char *place, const char *cause,
                       const char *remedy);

#define CORRAL_SRT_EACH(item, srt, key) \
    for (struct corral_srt_item item = {0}; corral_srt_next(srt, key, &(item));)

/* Each fills its part of the policy from settings that were checked, in this order. */
int corral_srt_network(struct corral_srt *srt) CORRAL_MUST_CHECK;
int corral_srt_files(struct corral_srt *srt) CORRAL_MUST_CHECK;
