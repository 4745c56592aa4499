/*
 * Fills an audit log through the real writer: corral-records STATE_FOLDER EXECUTIONS
 *
 * Each execution is a start and an end, made from the last record that the log has, so that they
 * are as long as real ones. Every thousandth has the scope "rare".
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/log.h"
#include "audit/trail.h"

static int read_model(const char *folder, struct corral_arena *arena,
                      Corral__AuditRecord **ret_model, struct corral_error *err)
{
    __attribute__((cleanup(corral_trail_free))) struct corral_trail *trail = NULL;
    int r = corral_trail_open(folder, UINT64_MAX, &trail, err);

    if (r < 0)
        return r;

    uint64_t last = corral_trail_position(trail);
    corral_trail_free(&trail);
    *ret_model = NULL;
    if ((r = corral_trail_open(folder, last - 1, &trail, err)) < 0 ||
        (r = corral_trail_next(trail, NULL, arena, ret_model, err)) < 0)
        return r;
    return *ret_model ? 0 : CORRAL_FAIL(err, USAGE, ENOENT, NULL, "run one command first");
}

static int add_execution(struct corral_log *log, Corral__AuditRecord end, uint64_t number,
                         struct corral_error *err)
{
    struct corral_id id;

    snprintf(id.text, sizeof(id.text), "%016" PRIx64, number);
    end.id = id.text;
    end.scope = number % 1000 ? "" : "rare";
    end.sequence = end.time_us = end.start_sequence = 0;
    end.previous = end.hash = "";

    Corral__AuditRecord start = end;
    start.kind = CORRAL_AUDIT(START);
    start.outcome = CORRAL__OUTCOME__OUTCOME_UNSPECIFIED;
    start.duration_us = 0;
    start.usage = NULL;

    int r = corral_log_append(log, &start, err);
    end.start_sequence = log->last.sequence;
    return r < 0 ? r : corral_log_append(log, &end, err);
}

int main(int argc, char **argv)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__AuditRecord *model;
    struct corral_error err;
    struct corral_log log;

    if (argc != 3) {
        fputs("usage: corral-records STATE_FOLDER EXECUTIONS\n", stderr);
        return 2;
    }

    int r = read_model(argv[1], &arena, &model, &err);
    corral_log_init(&log, argv[1]);
    for (uint64_t left = strtoull(argv[2], NULL, 10); r == 0 && left > 0; left--)
        r = add_execution(&log, *model, left, &err);
    corral_log_close(&log);
    if (r < 0)
        fprintf(stderr, "corral-records: %s\n", err.message);
    return r < 0;
}
