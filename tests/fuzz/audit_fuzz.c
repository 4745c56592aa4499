/*
 * Takes each input for the current segment of a log. Whatever it holds, it can be read and
 * verified, a record can be added and read back, and adding one neither damages the log nor mends
 * it.
 */
#include <stdlib.h>
#include <string.h>

#include "audit/gaps.h"
#include "audit/log.h"
#include "audit/trail.h"
#include "base/fd.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_intact(const char *folder)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__AuditVerdict verdict;
    struct corral_error err;

    REQUIRE(corral_trail_verify(folder, "", NULL, &arena, &verdict, &err) == 0);
    REQUIRE(verdict.intact == !*verdict.problem);
    return verdict.intact;
}

/* Returns whether the last record has that origin. */
static bool ends_with(const char *folder, uint64_t after, const char *origin)
{
    struct corral_trail *trail;
    struct corral_error err;
    bool found = false;

    REQUIRE(corral_trail_open(folder, after, &trail, &err) == 0);
    for (int r = 1; r > 0;) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__AuditRecord *record = NULL;

        REQUIRE((r = corral_trail_next(trail, NULL, &arena, &record, &err)) >= 0);
        if (r > 0)
            found = record && strcmp(record->origin, origin) == 0;
    }
    corral_trail_free(&trail);
    return found;
}

static void check(struct corral_log *log, const char *folder, size_t size)
{
    Corral__AuditRecord record = CORRAL__AUDIT_RECORD__INIT;
    struct corral_gaps gaps = {folder};
    struct corral_error err;
    bool was_intact = is_intact(folder);

    ends_with(folder, size % 4, "");
    REQUIRE(corral_gaps_has_end(&gaps, 1, &err) >= 0);
    corral_gaps_free(&gaps);

    record.kind = CORRAL_AUDIT(REFUSAL);
    record.origin = "added";
    REQUIRE(corral_log_append(log, &record, &err) == 0);
    REQUIRE(is_intact(folder) == was_intact);
    REQUIRE(!was_intact || ends_with(folder, 0, "added"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char folder[] = "/tmp/corral-fuzz-XXXXXX";
    struct corral_error err;
    struct corral_log log;

    REQUIRE(mkdtemp(folder));
    corral_log_init(&log, folder);
    REQUIRE(corral_log_open(&log, &err) == 0 && corral_fd_write_all(log.fd, data, size) == 0);
    check(&log, folder, size);
    REQUIRE(unlink(log.current) == 0 && rmdir(log.folder) == 0 && rmdir(folder) == 0);
    corral_log_close(&log);
    return 0;
}
