/*
 * See report.h for why the file is not simply opened and written.
 */
#include "tools/cli/report.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/cli/summary.h"

/* What is known about where a target can write. */
struct scene {
    struct corral_cli *cli;
    const struct corral_plan *plan;
    const char *workspace;
};

static int cannot_write(struct corral_cli *cli, enum corral_option_id option, int code)
{
    return CORRAL_FAIL_SYSTEM(&cli->err, -code, "cannot write the %s %s",
                              option == CORRAL_OPTION_REPORT ? "report" : "policy",
                              corral_cli_option(cli, option));
}

static bool is_in_named(struct corral_cli *cli, const char *folder, const char *path)
{
    folder =
        corral_path_join(&cli->arena, cli->cwd ? cli->cwd : "/", corral_cli_expand(cli, folder));
    folder = corral_resolve(&cli->arena, folder).path;
    return !corral_text_is(folder, "/") && corral_path_below(path, folder);
}

/* A target can get the next run refused. There is then no plan, and the options have to say. */
static bool is_hostile(const struct scene *scene, const char *path)
{
    const struct corral_plan *plan = scene->plan;
    struct corral_cli *cli = scene->cli;

    if (plan)
        return corral_path_below(path, plan->workspace) ||
               corral_rules_allow(&plan->rules, CORRAL_WRITE, path);

    CORRAL_EACH_IN (use, cli->options, cli->n_options)
        if (use->id == CORRAL_OPTION_WRITE && is_in_named(cli, use->value, path))
            return true;
    return is_in_named(cli, scene->workspace ?: corral_cli_option(cli, CORRAL_OPTION_WORKSPACE) ?: ".", path);
}

static bool is_stream(const struct scene *scene, const char *path)
{
    struct stat status;

    if (corral_path_below(path, "/proc") ||
        (corral_path_below(path, "/dev") && !corral_path_below(path, "/dev/shm")))
        return true;
    if (lstat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
        return false;

    struct corral_resolved where = corral_resolve(&scene->cli->arena, path);
    CORRAL_EACH_IN (link, where.links, where.n_links)
        if (is_hostile(scene, link->path))
            return false;
    return !is_hostile(scene, where.path);
}

/* Opening /dev/stdout anew would fail on a socket, and would not share a file's offset. */
static int open_stream(const char *path)
{
    const char *number = corral_text_after(path, "/dev/fd/");

    if (corral_text_is(path, "/dev/stdout") || corral_text_is(path, "/dev/stderr"))
        return corral_fd_copy(corral_text_is(path, "/dev/stdout") ? STDOUT_FILENO : STDERR_FILENO);
    if (number && *number && !number[strspn(number, "0123456789")] && strlen(number) < 8)
        return corral_fd_copy((int)strtol(number, NULL, 10));
    return corral_check(open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
}

int corral_report_open(struct corral_cli *cli, enum corral_option_id option,
                       const struct corral_plan *plan, const char *workspace,
                       struct corral_report *ret_report)
{
    struct scene scene = {cli, plan, workspace};
    const char *path = corral_cli_option(cli, option);
    struct corral_report report = {.option = option, .stream_fd = -1};
    struct stat status;

    if (path && path[0] != '/' && cli->cwd)
        path = corral_path_join(&cli->arena, cli->cwd, path);

    if (path && is_stream(&scene, path)) {
        report.stream_fd = open_stream(path);
        if (report.stream_fd < 0)
            return cannot_write(cli, option, report.stream_fd);
    } else if (path) {
        struct corral_resolved folder =
            corral_resolve(&cli->arena, corral_path_parent(&cli->arena, path));

        CORRAL_EACH_IN (link, folder.links, folder.n_links)
            if (is_hostile(&scene, link->path))
                return CORRAL_FAIL(
                    &cli->err, USAGE, ELOOP, "give the report's real path",
                    "--report: %s is a symbolic link in a folder that commands can write",
                    link->path);
        if (path[0] != '/' || access(folder.path, W_OK | X_OK) < 0)
            return cannot_write(cli, option, path[0] == '/' ? -errno : -ENOENT);
        if (!S_ISDIR(folder.inode.mode) || (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)))
            return cannot_write(cli, option, S_ISDIR(folder.inode.mode) ? -EISDIR : -ENOTDIR);
        report.folder = folder.path;
        report.name = corral_path_base(path);
    }
    *ret_report = report;
    return 0;
}

static int replace_file(const struct corral_report *report, const char *draft, const char *text)
{
    CORRAL_AUTO_CLOSE int dir_fd =
        corral_fd_open(AT_FDCWD, report->folder, O_PATH, RESOLVE_NO_SYMLINKS);
    if (dir_fd < 0)
        return dir_fd;

    /* The folder was writable before the run. A target that closed it would keep its forgery. */
    struct stat status;
    if (faccessat(dir_fd, ".", W_OK | X_OK, 0) < 0 && fstat(dir_fd, &status) == 0)
        corral_fd_chmod(dir_fd, status.st_mode | S_IWUSR | S_IXUSR);

    CORRAL_AUTO_CLOSE int fd =
        corral_check(openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd < 0)
        return fd;

    int r = corral_fd_write_all(fd, text, strlen(text));
    if (r == 0)
        r = corral_check(renameat(dir_fd, draft, dir_fd, report->name));
    if (r < 0)
        unlinkat(dir_fd, draft, 0);
    return r;
}

int corral_report_write(struct corral_cli *cli, struct corral_report *report, const char *text)
{
    CORRAL_AUTO_CLOSE int stream_fd = CORRAL_TAKE_FD(report->stream_fd);
    struct corral_id id;
    int r = text ? corral_id_new(&id, &cli->err) : -ENOMEM;

    if (r == 0 && stream_fd >= 0)
        r = corral_fd_write_all(stream_fd, text, strlen(text));
    else if (r == 0 && report->folder)
        r = replace_file(report, corral_arena_printf(&cli->arena, ".corral-report-%s", id.text),
                         text);
    return r < 0 ? cannot_write(cli, report->option, r) : 0;
}

enum { UNSAVED_SAID_MAX = 5 };

static bool is_failed_backup(const Corral__Decision *denial)
{
    return denial->decided_by == CORRAL__DECIDER__DECIDER_MODIFIER && *denial->reason;
}

static const char *describe_denial(struct corral_cli *cli, const Corral__Decision *denial)
{
    const char *link = *denial->remedy ? "; to allow it: " : "";

    if (denial->decided_by == CORRAL__DECIDER__DECIDER_MODIFIER)
        link = "; create_only keeps what exists";
    return corral_arena_printf(&cli->arena, "denied: %s %s%s%s", denial->op, denial->target, link,
                               denial->remedy);
}

/* A failed backup, and a question that nobody could be asked, get a word even without --explain. */
static void explain_denials(struct corral_cli *cli, const Corral__Result *result)
{
    bool explain = corral_cli_option(cli, CORRAL_OPTION_EXPLAIN), unasked = false;
    size_t unsaved = 0;

    CORRAL_EACH_IN (item, result->denials, result->n_denials) {
        const Corral__Decision *denial = *item;

        unasked |= denial->decided_by == CORRAL__DECIDER__DECIDER_NOBODY;
        if (is_failed_backup(denial) && (explain || unsaved++ < UNSAVED_SAID_MAX))
            corral_cli_say(denial->reason, denial->remedy);
        else if (explain)
            corral_cli_say(describe_denial(cli, denial), NULL);
    }
    if (unsaved > UNSAVED_SAID_MAX)
        corral_cli_say("more changes failed for want of a backup", "--explain lists them");
    if (unasked && result->outcome == CORRAL__OUTCOME__OUTCOME_EXITED && result->exit_code != 0)
        corral_cli_say("the policy asks about a file, and nobody answered",
                       "run on a terminal, or give --approver PROGRAM or --auto-grant");
}

int corral_report_finish(struct corral_cli *cli, struct corral_report *report,
                         const Corral__Result *result)
{
    /* A protected name that is merely created, as by `git init`, is part of a run that went well.
     */
    CORRAL_EACH_IN (notice, result->notices, result->n_notices)
        if ((*notice)->kind != CORRAL__NOTICE_KIND__NOTICE_KIND_PROTECTED_NAME_CREATED)
            corral_cli_say((*notice)->message, NULL);
    explain_denials(cli, result);
    corral_summary_say_result(cli, result);
    if (result->error)
        corral_cli_say(result->error->message, result->error->remedy);

    if (!corral_cli_option(cli, report->option))
        return result->exit_code;

    /* An empty list would say that nothing changed, when nobody looked. */
    const char *text = corral_json_write_except(&cli->arena, &result->base, CORRAL_JSON_PRETTY,
                                                result->attribution ? NULL : "changes");
    int r = corral_report_write(cli, report, text);
    return r < 0 ? r : result->exit_code;
}
