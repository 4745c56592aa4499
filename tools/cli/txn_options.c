/*
 * An exclusion may be typed as a shell completes it. It is stored as a glob from the workspace.
 */
#include "tools/cli/txn_options.h"

#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "launch/resolve.h"
#include "workspace/checkpoint.h"

#define MODE(name) CORRAL__TRANSACTION_MODE__TRANSACTION_MODE_##name

int corral_cli_workspace(struct corral_cli *cli, char **ret_workspace)
{
    const char *given = corral_cli_option(cli, CORRAL_OPTION_WORKSPACE);
    bool all = corral_cli_option(cli, CORRAL_OPTION_ALL_WORKSPACES);

    if (given && all)
        return CORRAL_FAIL(&cli->err, USAGE, EINVAL, "give only one of them",
                           "--workspace and --all-workspaces contradict each other");

    /* Out of memory a path would be "", which chooses everything. */
    char *workspace = all ? "" : corral_cli_path(cli, corral_cli_expand(cli, given ?: "."));
    if (!workspace || corral_arena_check(&cli->arena, &cli->err) < 0)
        return corral_error_code(&cli->err);
    *ret_workspace = workspace;
    return 0;
}

/* Without "." as a component, and without doubled or trailing slashes. */
static char *tidy(struct corral_arena *arena, const char *path)
{
    char *rest = corral_arena_strdup(arena, path), *tidied = path[0] == '/' ? "/" : "";

    for (const char *name; (name = strsep(&rest, "/"));)
        if (*name && !corral_text_is(name, "."))
            tidied = *tidied ? corral_path_join(arena, tidied, name) : (char *)name;
    return tidied;
}

static int add_exclusion(struct corral_cli *cli, const char *workspace, const char *typed,
                         Corral__Coverage *coverage)
{
    struct corral_arena *arena = &cli->arena;
    const char *path = corral_text_after(typed, "${workspace}/") ?: corral_cli_expand(cli, typed);
    char *glob = tidy(arena, path);

    /* The last name is left as it is: if that is a link, the link is meant. */
    if (glob[0] == '/' && glob[1]) {
        const char *root = corral_resolve(arena, workspace).path;
        const char *folder = corral_resolve(arena, corral_path_parent(arena, glob)).path;

        glob = corral_path_join(arena, folder, corral_path_base(glob));
        glob = corral_path_below(glob, root) ? glob + strlen(root) + (root[1] != '\0') : "";
    }
    if (!*glob)
        return CORRAL_FAIL(&cli->err, USAGE, EINVAL,
                           "write it from the workspace, such as build or **/node_modules",
                           "--exclude: %.200s is not inside the workspace", typed);
    CORRAL_APPEND(arena, coverage->exclude, coverage->n_exclude, glob);
    return corral_arena_check(arena, &cli->err);
}

int corral_cli_coverage(struct corral_cli *cli, const char *workspace,
                        Corral__Coverage **ret_coverage)
{
    Corral__Coverage *coverage = corral_schema_new(&cli->arena, &corral__coverage__descriptor);
    int r;

    if (!coverage)
        return CORRAL_FAIL_MEMORY(&cli->err);
    CORRAL_EACH_IN (use, cli->options, cli->n_options)
        if (use->id == CORRAL_OPTION_EXCLUDE &&
            (r = add_exclusion(cli, workspace, use->value, coverage)) < 0)
            return r;
    if ((r = corral_cli_size(cli, CORRAL_OPTION_MAX_SIZE, &coverage->max_bytes)) < 0 ||
        (r = corral_cli_size(cli, CORRAL_OPTION_MAX_FILE_SIZE, &coverage->max_file_bytes)) < 0 ||
        (r = corral_coverage_check(coverage, &cli->err)) < 0)
        return r;

    bool given = coverage->n_exclude || coverage->max_bytes || coverage->max_file_bytes;
    *ret_coverage = given ? coverage : NULL;
    return 0;
}

static int read_mode(struct corral_cli *cli, Corral__TransactionMode *ret_mode)
{
    static const struct {
        const char *name;
        Corral__TransactionMode mode;
    } modes[] = {
        {"keep", MODE(KEEP)},
        {"rollback-on-failure", MODE(ROLLBACK_ON_FAILURE)},
        {"dry-run", MODE(DRY_RUN)},
    };
    const char *given = corral_cli_option(cli, CORRAL_OPTION_TXN);

    if (!given)
        return 0;
    CORRAL_EACH (known, modes) {
        if (corral_text_is(given, known->name)) {
            *ret_mode = known->mode;
            return 0;
        }
    }
    return corral_cli_bad_value(cli, CORRAL_OPTION_TXN, "use keep, rollback-on-failure or dry-run");
}

int corral_cli_txn_of_command(struct corral_cli *cli, const char *workspace,
                              Corral__Command *command)
{
    int r;

    command->changes = corral_cli_option(cli, CORRAL_OPTION_CHANGES) != NULL;
    if ((r = read_mode(cli, &command->txn)) < 0 ||
        (r = corral_cli_coverage(cli, workspace, &command->coverage)) < 0)
        return r;
    if (command->coverage && !command->txn && !command->changes)
        return CORRAL_FAIL(
            &cli->err, USAGE, EINVAL,
            "add --txn MODE or --changes; to keep a path from the command, use --hide",
            "--exclude, --max-size and --max-file-size are about a checkpoint, and "
            "none was asked for");
    return 0;
}
