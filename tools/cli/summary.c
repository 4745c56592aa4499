/*
 * What goes to standard error is cut short, since nobody asked for it by name and it cannot be
 * paged. `corral txn diff` has all of it.
 */
#include "tools/cli/summary.h"

#include <inttypes.h>
#include <nettle/base64.h>
#include <string.h>
#include <unistd.h>

#include "base/schema.h"
#include "base/text.h"

enum { SAID_MAX = 200 };

static const char *exact_path(struct corral_arena *arena, const Corral__Change *change)
{
    size_t length = strlen(change->path_base64), size = length;
    char *path = length ? corral_arena_alloc(arena, length + 1, 1) : NULL;
    struct base64_decode_ctx context;

    base64_decode_init(&context);
    if (path && base64_decode_update(&context, &size, (uint8_t *)path, length, change->path_base64))
        return path;
    return change->path;
}

static const char *remark(struct corral_arena *arena, const Corral__Change *change)
{
    const Corral__Version *before = change->before, *after = change->after;

    if (!before || !after)
        return "";
    if (!corral_text_is(before->type, after->type))
        return corral_arena_printf(arena, "  (%s -> %s)", before->type, after->type);
    if (before->mode != after->mode)
        return corral_arena_printf(arena, "  (mode %o -> %o)", before->mode, after->mode);
    return "";
}

void corral_summary_print(FILE *out, const char *lead, const Corral__Change *change, bool colour)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const Corral__Version *latest = change->after ?: change->before;
    const char *tint = !change->before ? CORRAL_GREEN : change->after ? CORRAL_YELLOW : CORRAL_RED;

    fprintf(out, "%s%s%-8s%s  ", lead, colour ? tint : "",
            corral_schema_word(&corral__change_kind__descriptor, change->kind).text,
            colour ? CORRAL_PLAIN : "");
    corral_text_print(out, exact_path(&arena, change));
    fputs(latest && corral_text_is(latest->type, "folder") ? "/" : "", out);
    corral_text_print(out, remark(&arena, change));
    fputc('\n', out);
}

size_t corral_summary_say(const char *lead, Corral__Change *const *changes, size_t count)
{
    bool colour = corral_cli_wants_colour(STDERR_FILENO);
    size_t said = CORRAL_MIN(count, SAID_MAX);

    CORRAL_EACH_IN (change, changes, said)
        corral_summary_print(stderr, lead, *change, colour);
    fflush(stderr);
    return count - said;
}

void corral_summary_say_doubts(struct corral_cli *cli, const Corral__Attribution *attribution)
{
    const char *others = "";

    if (!attribution)
        return;
    CORRAL_EACH_IN (id, attribution->overlapped, attribution->n_overlapped)
        others = corral_arena_printf(&cli->arena, "%s%s %s", others, *others ? "," : ":", *id);

    if (*others || (attribution->uncertain && !attribution->left_running))
        corral_cli_sayf("it is uncertain whose changes these are, since other executions could "
                        "write there at the same time%s",
                        others);
    if (attribution->left_running)
        corral_cli_sayf("it is uncertain that these are all its changes, since the command left "
                        "processes running");
}

static void say_changes(const Corral__Result *result, const char *id)
{
    uint64_t unsaid = corral_summary_say("corral: ", result->changes, result->n_changes) +
                      result->changes_omitted;

    if (unsaid > 0)
        corral_cli_sayf("and %" PRIu64 " more, which `corral txn diff %s` lists", unsaid, id);
    /* After a failure, the changes may just not be known. */
    if (result->n_changes == 0 && !result->error)
        corral_cli_sayf("the command changed nothing");
}

void corral_summary_say_result(struct corral_cli *cli, const Corral__Result *result)
{
    const char *mode = corral_cli_option(cli, CORRAL_OPTION_TXN);
    bool dry_run = mode && corral_text_is(mode, "dry-run");
    bool listed = dry_run || corral_cli_option(cli, CORRAL_OPTION_CHANGES);
    const char *id = mode && result->n_transactions ? result->transactions[0] : result->id;

    if (!result->attribution)
        return;
    if (listed)
        say_changes(result, id);
    if (listed || result->rolled_back)
        corral_summary_say_doubts(cli, result->attribution);
    if (!result->rolled_back || result->n_changes == 0)
        return;

    if (dry_run) {
        corral_cli_sayf("this was a dry run, so the changes were rolled back");
        corral_cli_sayf("to see them: corral txn diff %s --patch%s", id,
                        corral_cli_option(cli, CORRAL_OPTION_REDACT) ? " --redact" : "");
        corral_cli_sayf("to get them back: corral txn undo-restore %s", id);
    } else {
        corral_cli_sayf("the command failed, so its changes were rolled back; to get them back: "
                        "corral txn undo-restore %s",
                        id);
    }
}
