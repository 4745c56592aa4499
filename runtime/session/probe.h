/*
 * Finds out whether sandboxes work here by running one: the engine of `corral doctor`. It changes
 * no setting, and its only trace is an empty folder that lasts as long as it does.
 */
#pragma once

#include "session/execution.h"

/* Leaves time to report within the five seconds that are promised. */
enum { CORRAL_PROBE_TIMEOUT_US = 4500000 };

/* Must not move once it has started. */
struct corral_probe {
    struct corral_arena arena;
    Corral__Probe record;
    void (*done)(struct corral_probe *probe);
    const char *const *env; /* Borrowed. */
    bool no_proc;

    struct corral_session *session;
    struct corral_execution *execution;
    struct corral_timer timer;
    struct corral_error error;
    char *workspace;
    int child_fd; /* A pipe that only the detached child holds open. */
    bool child_lived;

    /* A second sandbox, with a ferry, so that the first says what works without one. */
    struct corral_session *ferried;
    struct corral_error ferry_error;
};

/* A failure is part of the answer. `done` comes from the event loop, with `record` complete. */
void corral_probe_start(struct corral_probe *probe, struct corral_supervisor *supervisor,
                        const char *const *env, bool no_proc, void (*done)(struct corral_probe *));
void corral_probe_free(struct corral_probe *probe);
