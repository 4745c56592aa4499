/*
 * Jobs that make more jobs, shared among a thread for each processor. The latest job is taken
 * first, so a walk through a tree stays narrow.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>

enum { CORRAL_CREW_MAX = 64 };

struct corral_chore {
    struct corral_chore *next;
};

struct corral_crew {
    /* `hand` numbers the thread, from 0. */
    void (*perform)(struct corral_crew *crew, struct corral_chore *chore, size_t hand);

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct corral_chore *chores;
    size_t busy, idle, size, hired;
    pthread_t threads[CORRAL_CREW_MAX];
    _Atomic size_t last_hand;
};

/* Starts from a struct with only `perform` set, and returns when no chore is left. */
void corral_crew_run(struct corral_crew *crew, struct corral_chore *first);

/* From inside `perform`, which is about to return. */
void corral_crew_add(struct corral_crew *crew, struct corral_chore *chore);
/* The same, from one that has much left to do. */
void corral_crew_pass(struct corral_crew *crew, struct corral_chore *chore);
