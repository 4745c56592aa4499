/*
 * Finds secrets by rule. Trusts neither the text nor a rule to be kind: every match is bounded in
 * length, steps and memory.
 *
 * A detector is one thread's. It compiles a pattern when one of its keywords is first seen, so
 * making one and scanning a command line costs a launch next to nothing.
 */
#pragma once

#include "base/arena.h"
#include "corral/secrets.pb-c.h"

enum {
    CORRAL_DETECTION_RULES_MAX = 256,
    /* No match, with all that its pattern looks at on either side, is longer than this. */
    CORRAL_MATCH_SIZE_MAX = 32 << 10,
};

/* Rules that have been checked. It never changes, so threads can share it, each with a reference.
 */
struct corral_rulebook;

/* Copies the rules. A refusal names the rule, and the place in its pattern. */
int corral_rulebook_new(Corral__DetectionRule *const *rules, size_t n_rules,
                        struct corral_rulebook **ret_rulebook, struct corral_error *err)
    CORRAL_MUST_CHECK;

/* Here and below, a rulebook of NULL is the built-in one. */
struct corral_rulebook *corral_rulebook_ref(struct corral_rulebook *rulebook);
void corral_rulebook_unref(struct corral_rulebook **rulebook);
/* Appends copies of its rules to those of `detection`. The caller checks the arena. */
void corral_rulebook_list(const struct corral_rulebook *rulebook, struct corral_arena *arena,
                          Corral__Detection *detection);

struct corral_detector;

int corral_detector_new(struct corral_rulebook *rulebook, struct corral_detector **ret_detector,
                        struct corral_error *err) CORRAL_MUST_CHECK;
void corral_detector_free(struct corral_detector **detector);

/* Finds this value too, as the kind "known". It keeps a copy in a safe. */
int corral_detector_know(struct corral_detector *detector, const char *name, const void *value,
                         size_t size, struct corral_error *err) CORRAL_MUST_CHECK;

/* Its strings are the detector's. */
struct corral_find {
    size_t start, end; /* Of the secret, and not of the whole match. */
    const char *kind;
    const char *name; /* Of a known one, or NULL. */
};

/* Returns 0 to go on. Anything else ends the scan, which returns it. */
typedef int corral_find_taker(void *context, const struct corral_find *find);

/*
 * Gives the finds in order. Those that overlap are given as one. If a match runs into its bounds,
 * or keywords are too crowded, the scan goes on, and then fails with kind LIMIT: such text has not
 * been shown to be clean.
 */
int corral_detector_scan(struct corral_detector *detector, const void *text, size_t size,
                         corral_find_taker *take, void *context, struct corral_error *err)
    CORRAL_MUST_CHECK;

/*
 * For a stream. Returns the offset from which more text could still make a find, or change one, or
 * `size` if there is none. Scans of what is before it, and of the rest with whatever follows, find
 * what a scan of the whole would. It is never more than CORRAL_MATCH_SIZE_MAX from the end.
 */
size_t corral_detector_unsettled(struct corral_detector *detector, const void *text, size_t size);

/* Where a secret may have begun that the end of the text interrupts, or `size`. */
size_t corral_detector_begun(struct corral_detector *detector, const void *text, size_t size);
size_t corral_detector_begun_known(struct corral_detector *detector, const void *text, size_t size);

/* Before the first scan, in a process that may not map executable memory. */
void corral_detector_interpret(struct corral_detector *detector);
