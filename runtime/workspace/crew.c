/*
 * A thread is started only when there is a chore that nobody is free for. If it cannot be started
 * the others do the work.
 */
#include "workspace/crew.h"

#include <sched.h>
#include <stdbool.h>

#include "base/macro.h"

static void work(struct corral_crew *crew, size_t hand)
{
    pthread_mutex_lock(&crew->lock);
    while (crew->chores || crew->busy) {
        struct corral_chore *chore = crew->chores;

        if (!chore) {
            crew->idle++;
            pthread_cond_wait(&crew->changed, &crew->lock);
            crew->idle--;
            continue;
        }
        crew->chores = chore->next;
        crew->busy++;
        pthread_mutex_unlock(&crew->lock);
        crew->perform(crew, chore, hand);
        pthread_mutex_lock(&crew->lock);
        crew->busy--;
    }
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static void *join_in(void *argument)
{
    struct corral_crew *crew = argument;

    work(crew, ++crew->last_hand);
    return NULL;
}

static void post(struct corral_crew *crew, struct corral_chore *chore, bool soon_free)
{
    pthread_mutex_lock(&crew->lock);
    chore->next = crew->chores;
    crew->chores = chore;

    /* A lone chore is for the thread that made it, if that will soon be free. */
    bool spare = chore->next || !soon_free;
    if (spare && crew->idle)
        pthread_cond_signal(&crew->changed);
    else if (spare && crew->hired + 1 < crew->size)
        crew->hired += pthread_create(&crew->threads[crew->hired], NULL, join_in, crew) == 0;
    pthread_mutex_unlock(&crew->lock);
}

void corral_crew_add(struct corral_crew *crew, struct corral_chore *chore)
{
    post(crew, chore, true);
}

void corral_crew_pass(struct corral_crew *crew, struct corral_chore *chore)
{
    post(crew, chore, false);
}

void corral_crew_run(struct corral_crew *crew, struct corral_chore *first)
{
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;

    crew->size = known ? CORRAL_MIN(CPU_COUNT(&allowed), CORRAL_CREW_MAX) : CORRAL_CREW_MAX;
    crew->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    crew->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    corral_crew_add(crew, first);
    work(crew, 0);
    CORRAL_EACH_IN (thread, crew->threads, crew->hired)
        pthread_join(*thread, NULL);
}
