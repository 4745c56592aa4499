/*
 * A search is followed by a rest several times as long, so a flood of output is still drawn at
 * nearly full speed. On a screen of the usual size, the rest is over before the next read.
 */
#include "terminal/waits.h"

#include <stdlib.h>

#include "base/loop.h"
#include "base/message.h"

enum {
    REST_FACTOR = 4,
    SLICE_US = 5000,
    OVERDUE_US = 1000000, /* Other waits' searches can hold up a last one for this long. */
};

static struct corral_wait *wait_of(struct corral_link *link)
{
    return CORRAL_OWNER(link, struct corral_wait, link);
}

int corral_waits_add(struct corral_waits *waits, uint32_t id,
                     const Corral__WaitForTerminal *request, uint64_t now_us,
                     struct corral_error *err)
{
    if (waits->count >= CORRAL_TERMINAL_REQUESTS_MAX)
        return CORRAL_FAIL(err, LIMIT, EBUSY, "cancel some, or let them end",
                           "the terminal has %d waits already", CORRAL_TERMINAL_REQUESTS_MAX);

    struct corral_wait *wait = malloc(sizeof(*wait));
    int r = 0;
    if (!wait)
        return CORRAL_FAIL_MEMORY(err);
    *wait = (struct corral_wait){.id = id, .start_us = now_us};
    corral_list_insert_before(&waits->list, &wait->link);
    waits->count++;

    if (!(wait->request = corral_message_copy(&wait->arena, &request->base)))
        r = CORRAL_FAIL_MEMORY(err);
    else if (request->sought_case == CORRAL__WAIT_FOR_TERMINAL__SOUGHT_PATTERN)
        r = corral_needle_compile(&wait->needle, request->pattern, err);
    else if (request->sought_case == CORRAL__WAIT_FOR_TERMINAL__SOUGHT_TEXT)
        wait->needle.text = wait->request->text;
    if (r < 0)
        corral_waits_remove(waits, wait);
    return r;
}

static uint64_t deadline_of(const struct corral_wait *wait)
{
    return wait->start_us + wait->request->timeout_ms * UINT64_C(1000);
}

static uint64_t quiet_from(const struct corral_wait *wait, const struct corral_scene *scene)
{
    uint64_t since_us = scene->active_us > wait->start_us ? scene->active_us : wait->start_us;

    return since_us + wait->request->quiet_ms * UINT64_C(1000);
}

static bool is_new_enough(const struct corral_wait *wait, const struct corral_scene *scene)
{
    return !wait->request->after_case || scene->screen->revision > wait->request->after_revision;
}

/* Whether time is all that it lacks, apart from what it seeks. */
static bool is_ripening(const struct corral_wait *wait, const struct corral_scene *scene)
{
    return is_new_enough(wait, scene) && (scene->exited || !wait->request->exit);
}

static bool is_ripe(const struct corral_wait *wait, const struct corral_scene *scene)
{
    return is_ripening(wait, scene) && (scene->exited || scene->now_us >= quiet_from(wait, scene));
}

static bool needs_search(const struct corral_wait *wait, const struct corral_scene *scene)
{
    return wait->request->sought_case && is_ripe(wait, scene) &&
           (!wait->searched || wait->revision != scene->screen->revision);
}

static uint64_t search_from(const struct corral_waits *waits, const struct corral_wait *wait,
                            const struct corral_scene *scene)
{
    return !wait->searched || scene->exited ? 0 : CORRAL_MIN(waits->rested_us, deadline_of(wait));
}

/* Returns whether that has ended the wait. */
static bool search(struct corral_waits *waits, struct corral_wait *wait,
                   const struct corral_screen *screen)
{
    struct corral_hit find;
    int r = corral_search(&wait->needle, screen, &waits->haystack, &find, &wait->error);

    wait->searched = true;
    wait->revision = screen->revision;
    if (r > 0) {
        wait->end = CORRAL__WAIT_END__WAIT_END_MATCHED;
        wait->match = corral_arena_strndup(
            &wait->arena, (char *)waits->haystack.text.data + find.start, find.size);
    }
    return r != 0;
}

/* Returns whether the wait has ended, short of finding what it seeks. */
static bool settle(struct corral_wait *wait, const struct corral_scene *scene)
{
    if (needs_search(wait, scene) && scene->now_us < deadline_of(wait) + OVERDUE_US)
        return false;

    if (scene->exited && !needs_search(wait, scene))
        wait->end = CORRAL__WAIT_END__WAIT_END_EXITED;
    else if (!wait->request->sought_case && is_ripe(wait, scene))
        wait->end = CORRAL__WAIT_END__WAIT_END_QUIET;
    else if (scene->now_us >= deadline_of(wait))
        wait->end = CORRAL__WAIT_END__WAIT_END_TIMED_OUT;
    return wait->end != CORRAL__WAIT_END__WAIT_END_UNSPECIFIED;
}

struct corral_wait *corral_waits_judge(struct corral_waits *waits, const struct corral_scene *scene)
{
    struct corral_wait *ended = NULL;
    uint64_t spent_us = 0;

    /* Each goes to the back when it has had its turn, so a slow one cannot starve the others. */
    for (size_t i = 0; i < waits->count && !ended && spent_us < SLICE_US; i++) {
        struct corral_wait *wait = wait_of(waits->list.next);

        corral_list_remove(&wait->link);
        corral_list_insert_before(&waits->list, &wait->link);
        if (settle(wait, scene)) {
            ended = wait;
        } else if (needs_search(wait, scene) && scene->now_us >= search_from(waits, wait, scene)) {
            uint64_t start_us = corral_now_us();

            if (search(waits, wait, scene->screen) || settle(wait, scene))
                ended = wait;
            spent_us += corral_now_us() - start_us;
        }
    }
    if (spent_us > 0)
        waits->rested_us = scene->now_us + spent_us * (1 + REST_FACTOR);
    return ended;
}

static uint64_t due(const struct corral_waits *waits, const struct corral_wait *wait,
                    const struct corral_scene *scene)
{
    if (needs_search(wait, scene))
        return search_from(waits, wait, scene);
    if (scene->exited)
        return 0;
    if (is_ripening(wait, scene) && !(wait->request->sought_case && is_ripe(wait, scene)))
        return CORRAL_MIN(quiet_from(wait, scene), deadline_of(wait));
    return deadline_of(wait);
}

uint64_t corral_waits_due(const struct corral_waits *waits, const struct corral_scene *scene)
{
    uint64_t earliest_us = UINT64_MAX;

    CORRAL_LIST_EACH (link, &waits->list) {
        uint64_t due_us = due(waits, wait_of(link), scene);

        earliest_us = CORRAL_MIN(earliest_us, due_us);
    }
    return earliest_us;
}

struct corral_wait *corral_waits_find(const struct corral_waits *waits, uint32_t id)
{
    CORRAL_LIST_EACH (link, &waits->list)
        if (wait_of(link)->id == id)
            return wait_of(link);
    return NULL;
}

void corral_waits_remove(struct corral_waits *waits, struct corral_wait *wait)
{
    corral_list_remove(&wait->link);
    waits->count--;
    corral_needle_free(&wait->needle);
    corral_arena_free(&wait->arena);
    free(wait);
}
