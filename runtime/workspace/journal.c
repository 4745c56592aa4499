/*
 * An execution's processes are gone if its live supervisor has given its seat back, or if its
 * sandbox's first process has died. Nothing less is proof.
 */
#include "workspace/journal.h"

#include <unistd.h>

#include "base/loop.h"
#include "base/text.h"

/* Long enough for a sandbox to follow its supervisor into death, or for a brief command to end. */
enum { GRACE_US = 500000, RETRY_US = 10000 };

struct fence {
    const struct corral_site *site;
    int dir_fd;
    const char *except;
    bool force;
    struct corral_census census;
};

int corral_journal_write(const struct corral_site *site, int dir_fd,
                         const Corral__ExecutionRecord *record)
{
    int r = corral_record_write(dir_fd, record->id, &record->base);

    return r < 0 ? corral_store_cannot_write(&site->store, r, site->undo->err) : 0;
}

int corral_journal_read(const struct corral_self *self, int dir_fd, const char *id,
                        struct corral_arena *arena, Corral__ExecutionRecord **ret_record)
{
    Corral__ExecutionRecord *record;
    int r = corral_is_id(id) ? corral_record_read(dir_fd, id, arena,
                                                  &corral__execution_record__descriptor, &record)
                             : -ENOENT;

    if (r < 0)
        return r;
    if (record->status == CORRAL_JOURNAL(RUNNING) &&
        corral_owner_liveness(self, record->supervisor) == CORRAL_LIVENESS(DEAD))
        record->status = CORRAL_JOURNAL(INTERRUPTED);
    *ret_record = record;
    return 0;
}

static int refuse(const struct fence *fence, const char *id, const char *program)
{
    return CORRAL_FAIL(fence->site->undo->err, BUSY, EBUSY,
                       "wait for it or end it; closing its session ends what it left running",
                       "the execution %s (%s) still has processes in %s", id, program,
                       fence->site->place->path);
}

static int check_seats(const struct fence *fence)
{
    CORRAL_EACH_IN (occupant, fence->census.items, fence->census.count) {
        const char *id = occupant->seat.execution.text;

        if (fence->except && corral_text_is(id, fence->except))
            continue;
        if (occupant->writes || (corral_is_id(id) && faccessat(fence->dir_fd, id, F_OK, 0) == 0))
            return refuse(fence, id, occupant->seat.program);
    }
    return 0;
}

/* For one without a seat. A damaged record proves nothing, and the seats have had their say. */
static int check_record(const struct fence *fence, const char *id)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const struct corral_undo *undo = fence->site->undo;
    Corral__ExecutionRecord *record;
    int r = corral_record_read(fence->dir_fd, id, &arena, &corral__execution_record__descriptor,
                               &record);

    if (r < 0)
        return r == -EBADMSG ? 0 : corral_record_explain(undo->err, r, "the transaction's journal");

    bool running = record->status == CORRAL_JOURNAL(RUNNING);
    if (!running && !(record->attribution && record->attribution->left_running))
        return 0;

    Corral__Liveness liveness = corral_presence_is_kept(record->init)
                                    ? CORRAL_LIVENESS(DEAD)
                                    : corral_owner_liveness(undo->self, record->init);
    if (liveness == CORRAL_LIVENESS(ALIVE))
        return refuse(fence, id, record->program);
    if (liveness != CORRAL_LIVENESS(DEAD) && !fence->force)
        return CORRAL_FAIL(undo->err, BUSY, EPERM, "if you know that it has ended, add --force",
                           "the execution %s (%s) ran in another container or on another machine, "
                           "so it cannot be proven to have ended",
                           id, record->program);

    /* Only for the record's sake, so a full disk need not stop the step. */
    record->status = CORRAL_JOURNAL(INTERRUPTED);
    if (running)
        (void)!corral_record_write(fence->dir_fd, id, &record->base);
    return 0;
}

/* The seats first, since an execution records its end before it gives up its seat. */
static int look(struct fence *fence)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_names names = {0};
    int r;

    if ((r = corral_site_census(fence->site, &arena, &fence->census)) < 0 ||
        (r = check_seats(fence)) < 0)
        return r;
    if ((r = corral_disk_list(fence->dir_fd, &arena, &names)) < 0)
        return corral_record_explain(fence->site->undo->err, r, "the transaction's journal");

    CORRAL_EACH_IN (name, names.items, names.count)
        if (r == 0 && corral_is_id(*name) && !corral_text_is(*name, fence->except ?: ""))
            r = check_record(fence, *name);
    return r;
}

int corral_journal_fence(const struct corral_site *site, int dir_fd, const char *except, bool force)
{
    struct fence fence = {site, dir_fd, except, force};
    uint64_t deadline_us = corral_now_us() + GRACE_US;
    int r;

    while ((r = look(&fence)) == -EBUSY && corral_now_us() < deadline_us)
        usleep(RETRY_US);
    return r;
}
