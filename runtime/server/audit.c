/*
 * The server keeps nothing between pages: a sequence number says where the next one starts.
 */
#include "server/audit.h"

#include <inttypes.h>

#include "audit/filter.h"
#include "audit/trail.h"
#include "base/message.h"
#include "server/job.h"

/* A page ends at whichever it reaches first. Its last record adds no more than one line's worth. */
enum {
    RECORDS_DEFAULT = 100,
    RECORDS_MAX = 1000,
    PAGE_BYTES = CORRAL_FRAME_MAX / 2,
    MEMORY_BYTES = CORRAL_ARENA_MAX / 2,
    SEARCHED_BYTES = 16 << 20,
};

struct page {
    Corral__AuditPage *record;
    size_t bytes, searched;
};

static bool is_full(const struct corral_job *job, const struct page *page)
{
    const Corral__QueryAudit *query = job->request->query_audit;

    /* A page that got no further than the last would have the host ask for ever. */
    return page->record->n_records == (query->limit ?: RECORDS_DEFAULT) ||
           page->bytes >= PAGE_BYTES || job->arena.total >= MEMORY_BYTES ||
           (page->searched >= SEARCHED_BYTES && page->record->next > query->after);
}

/* Returns 0 at the end of the log. */
static int read_one(struct corral_job *job, struct corral_trail *trail, struct page *page)
{
    CORRAL_AUTO_ARENA struct corral_arena scratch = {0};
    Corral__AuditRecord *record;

    if (job->worker.progress.cancelled)
        return CORRAL_FAIL(&job->err, CANCELLED, ECANCELED, NULL, "the query was cancelled");

    int r =
        corral_trail_next(trail, job->request->query_audit->filter, &scratch, &record, &job->err);
    if (r <= 0)
        return r;

    page->searched += corral_trail_line(trail).size + 1;
    if (corral_trail_position(trail) > page->record->next)
        page->record->next = corral_trail_position(trail);
    if (record) {
        page->bytes += corral__audit_record__get_packed_size(record);
        CORRAL_APPEND(&job->arena, page->record->records, page->record->n_records,
                      corral_message_copy(&job->arena, &record->base));
    }
    return corral_arena_check(&job->arena, &job->err) ?: 1;
}

static int query(struct corral_job *job)
{
    struct page page = {corral_schema_new(&job->arena, &corral__audit_page__descriptor)};
    uint64_t after = job->request->query_audit->after;
    struct corral_trail *trail;
    int r;

    if (!page.record)
        return CORRAL_FAIL_MEMORY(&job->err);
    if ((r = corral_trail_open(job->undo.state, after, &trail, &job->err)) < 0)
        return r;

    page.record->next = corral_trail_position(trail);
    while ((r = read_one(job, trail, &page)) > 0 && !is_full(job, &page))
        ;
    if (r > 0)
        r = corral_trail_skim(trail, &job->err);
    corral_trail_free(&trail);

    page.record->more = r > 0;
    job->reply = CORRAL_REPLY(AUDIT_PAGE, audit_page, page.record);
    return r;
}

static int verify(struct corral_job *job)
{
    Corral__AuditVerdict *verdict =
        corral_schema_new(&job->arena, &corral__audit_verdict__descriptor);

    if (!verdict)
        return CORRAL_FAIL_MEMORY(&job->err);
    job->reply = CORRAL_REPLY(AUDIT_VERDICT, audit_verdict, verdict);
    return corral_trail_verify(job->undo.state, job->request->verify_audit->head,
                               &job->worker.progress, &job->arena, verdict, &job->err);
}

int corral_handle_query_audit(struct corral_call *call)
{
    static const struct corral_job_kind kind = {query, .needs_host = true};
    uint32_t limit = call->request->query_audit->limit;

    if (limit > RECORDS_MAX)
        return CORRAL_FAIL(&call->err, LIMIT, ERANGE, "ask for one page after another",
                           "a page of %" PRIu32 " records is over the limit of %d", limit,
                           RECORDS_MAX);
    return corral_filter_check(call->request->query_audit->filter, &call->err)
               ?: corral_job_start(call, &kind);
}

int corral_handle_verify_audit(struct corral_call *call)
{
    static const struct corral_job_kind kind = {verify, .needs_host = true};

    return corral_job_start(call, &kind);
}
