/*
 * A refused fork or a full folder is the target's to cope with, so it fails only if the target did.
 */
#include "session/excess.h"

#include <signal.h>
#include <stdlib.h>

#include "base/text.h"

static const char *private_folder(const struct corral_blueprint *blueprint, uint32_t number)
{
    CORRAL_EACH_IN (entry, blueprint->entries, blueprint->count)
        if (corral_entry_is_private(entry) && --number == 0)
            return corral_blueprint_text(blueprint, entry->path);
    return "";
}

void corral_excess_explain(const struct corral_plan *plan, Corral__Limit limit, uint32_t folder,
                           struct corral_error *ret_why)
{
    const Corral__Limits *limits = &plan->limits;
    const struct corral_blueprint *blueprint = plan->blueprint;

    switch (limit) {
    case CORRAL_LIMIT(MEMORY):
        corral_error_fill(ret_why, CORRAL_ERROR_LIMIT, ENOMEM, "allow it more with --memory",
                          "the sandbox went over its memory limit of %s",
                          corral_text_size(limits->memory_bytes).text);
        break;
    case CORRAL_LIMIT(PIDS):
        corral_error_fill(ret_why, CORRAL_ERROR_LIMIT, EAGAIN, "allow it more with --pids",
                          "the sandbox reached its limit of %u processes and threads",
                          limits->pids);
        break;
    case CORRAL_LIMIT(CPU_TIME):
        corral_error_fill(ret_why, CORRAL_ERROR_LIMIT, ETIME, "allow it more with --cpu-time",
                          "the sandbox has used up its %g s of CPU time",
                          (double)limits->cpu_time_ms / 1000);
        break;
    case CORRAL_LIMIT(PRIVATE_SIZE):
        corral_error_fill(ret_why, CORRAL_ERROR_LIMIT, ENOSPC,
                          "allow it more with --private-size, or write to the workspace",
                          "the private folder %s is full, at its limit of %s or %s files",
                          private_folder(blueprint, folder),
                          corral_text_size(strtoull(blueprint->quota.bytes, NULL, 10)).text,
                          blueprint->quota.files);
        break;
    default:
        corral_error_fill(ret_why, CORRAL_ERROR_LIMIT, EFBIG,
                          "allow it more with --max-output, or write to a file",
                          "the command printed more than its limit of %s",
                          corral_text_size(limits->output_bytes).text);
    }
}

void corral_excess_record(const struct corral_plan *plan, struct corral_excess excess,
                          struct corral_result *result)
{
    Corral__Result *record = &result->record;
    struct corral_error why;

    record->output_truncated |= excess.limit == CORRAL_LIMIT(OUTPUT);
    if (!record->limit || !record->error)
        record->limit = excess.limit;
    if (record->error || (!excess.fatal && record->exit_code == 0))
        return;

    record->outcome = CORRAL__OUTCOME__OUTCOME_LIMIT_EXCEEDED;
    if (excess.fatal)
        record->exit_code = CORRAL_EXIT_SIGNALED + SIGKILL;
    corral_excess_explain(plan, excess.limit, excess.folder, &why);
    corral_result_set_error(result, &why);
}
