/*
 * srt's file lists as rules. In Corral the longest path wins, and denial among equals. In srt,
 * denyWrite wins at any depth, and allowRead among equals. So each entry that would win only in
 * Corral is left out.
 */
#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "policy/policy.h"
#include "policy/rules.h"
#include "tools/cli/srt_paths.h"

enum { USUAL_SEARCH_DEPTH = 3, SEARCH_DEPTH_MAX = 10 };

struct files {
    struct corral_srt *srt;
    struct corral_srt_paths paths;
};

static size_t depth(const struct files *files, enum corral_srt_list list, const char *path)
{
    return corral_srt_depth(&files->paths, list, path);
}

static bool is_barred(const struct files *files, const char *path)
{
    return depth(files, CORRAL_SRT_DENY_WRITE, path) || depth(files, CORRAL_SRT_CREDENTIAL, path);
}

static bool is_writable(const struct files *files, const char *path)
{
    return !is_barred(files, path) &&
           depth(files, CORRAL_SRT_ALLOW_WRITE, path) > depth(files, CORRAL_SRT_DENY_READ, path);
}

static bool is_hidden(const struct files *files, const char *path)
{
    return depth(files, CORRAL_SRT_CREDENTIAL, path) ||
           (depth(files, CORRAL_SRT_DENY_READ, path) > depth(files, CORRAL_SRT_ALLOW_READ, path) &&
            !is_writable(files, path));
}

/* Whether allowRead takes back a denyRead of this very path. */
static bool is_reopened(const struct files *files, const char *path)
{
    CORRAL_EACH_IN (entry, files->paths.items, files->paths.count)
        if (entry->list == CORRAL_SRT_ALLOW_READ && !entry->pattern &&
            corral_text_is(entry->base, path))
            return true;
    return false;
}

static bool is_granted(const struct files *files, const char *path)
{
    return is_writable(files, path) || (!is_barred(files, path) && is_reopened(files, path) &&
                                        depth(files, CORRAL_SRT_ALLOW_WRITE, path) == strlen(path));
}

/* An `op` of 0 is all of them. */
static int add_rule(struct corral_srt *srt, const struct corral_srt_path *path,
                    Corral__Action action, Corral__FileOp op)
{
    Corral__FileRule *rule = corral_schema_new(srt->arena, &corral__file_rule__descriptor);

    if (!rule)
        return CORRAL_FAIL_MEMORY(srt->err);
    rule->path = path->spelled;
    rule->action = action;
    rule->literal = !path->pattern && corral_policy_is_pattern(path->spelled);
    rule->optional = action == CORRAL_ALLOW;
    if (op)
        CORRAL_APPEND(srt->arena, rule->ops, rule->n_ops, op);
    CORRAL_APPEND(srt->arena, srt->policy.files, srt->policy.n_files, rule);
    if (corral_policy_check_rule(rule, srt->err) < 0)
        return corral_srt_blame(srt, path->place ?: "filesystem");
    return 0;
}

static void pass_over(struct corral_srt *srt, const struct corral_srt_path *path,
                      Corral__ImportEffect effect, const char *reason)
{
    if (path->place)
        corral_srt_gap(srt, path->place, effect, reason);
}

/* A grant of reading alone would make a writable path read-only. */
static int allow_read(struct files *files, const struct corral_srt_path *path)
{
    if (depth(files, CORRAL_SRT_CREDENTIAL, path->base)) {
        pass_over(files->srt, path, CORRAL_SRT_STRICTER, "it lies in one of credentials.files");
        return 0;
    }
    if (!is_granted(files, path->base))
        return add_rule(files->srt, path, CORRAL_ALLOW, CORRAL_READ);
    if (path->pattern)
        pass_over(files->srt, path, CORRAL_SRT_STRICTER,
                  "a pattern in a writable folder opens nothing that is denied; name each path");
    return 0;
}

static int allow_write(struct files *files, const struct corral_srt_path *path)
{
    if (is_barred(files, path->base))
        pass_over(files->srt, path, CORRAL_SRT_UNUSED, "a denial covers it, and wins");
    else if (!is_granted(files, path->base))
        pass_over(files->srt, path, CORRAL_SRT_STRICTER,
                  "denyRead names it too, and wins unless allowRead does as well");
    else if (corral_text_is(path->spelled, CORRAL_WORKSPACE_VARIABLE))
        files->srt->policy.profile = "workspace-write";
    else
        return add_rule(files->srt, path, CORRAL_ALLOW, 0);
    return 0;
}

static int deny_read(struct files *files, const struct corral_srt_path *path)
{
    if (!path->pattern && path->list == CORRAL_SRT_DENY_READ && is_reopened(files, path->base))
        pass_over(files->srt, path, CORRAL_SRT_UNUSED, "allowRead names it too, and wins");
    else if (path->pattern || !corral_text_is(path->base, files->srt->workspace))
        return add_rule(files->srt, path, CORRAL_DENY, 0);
    return 0; /* See translate_workspace(). */
}

/* A rule for /etc brings the host's resolv.conf, with which no allowed name would be found. */
static bool hides_resolver(const struct files *files, const struct corral_srt_path *path)
{
    const Corral__NetworkPolicy *network = &files->srt->network;

    if (path->list < CORRAL_SRT_DENY_READ && !path->pattern && corral_text_is(path->base, "/etc"))
        CORRAL_EACH_IN (rule, network->rules, network->n_rules)
            if ((*rule)->action == CORRAL_ALLOW)
                return true;
    return false;
}

static int translate(struct files *files, const struct corral_srt_path *path)
{
    if (hides_resolver(files, path)) {
        corral_srt_gap(files->srt, path->place ?: "filesystem", CORRAL_SRT_STRICTER,
                       "since hosts are allowed, /etc holds only what the profile shows; list "
                       "other paths in it one by one");
        return 0;
    }
    switch (path->list) {
    case CORRAL_SRT_ALLOW_READ:
        return allow_read(files, path);
    case CORRAL_SRT_ALLOW_WRITE:
        return allow_write(files, path);
    case CORRAL_SRT_DENY_WRITE:
        return add_rule(files->srt, path, CORRAL_DENY, CORRAL_WRITE);
    default:
        return deny_read(files, path);
    }
}

/* A profile shows the workspace whatever the rules above it say, so it needs rules of its own. */
static int translate_workspace(struct files *files)
{
    struct corral_srt *srt = files->srt;

    if (is_hidden(files, srt->workspace)) {
        corral_srt_gap(srt, "filesystem.denyRead", CORRAL_SRT_WEAKER,
                       "it covers the workspace, where only the files can be hidden and not the "
                       "names at the top; add \".\" to allowRead, or name another with -w");
        return add_rule(
            srt,
            &(struct corral_srt_path){.spelled = CORRAL_WORKSPACE_VARIABLE "/*", .pattern = "*"},
            CORRAL_DENY, 0);
    }
    /* By its full path, so that no other workspace is writable because this one is. */
    if (is_granted(files, srt->workspace) && corral_text_is(srt->policy.profile, "read-only"))
        return add_rule(srt, &(struct corral_srt_path){.spelled = (char *)srt->workspace},
                        CORRAL_ALLOW, 0);
    return 0;
}

/* All of the machine, less what is denied, what is writable and what the profile has anyway. */
static int allow_the_rest(struct files *files)
{
    struct corral_srt *srt = files->srt;
    struct corral_srt_paths rest = {0};

    corral_srt_add_path(srt, &rest, CORRAL_SRT_ALLOW_READ, NULL, "/", true);
    corral_srt_add_path(srt, &rest, CORRAL_SRT_ALLOW_READ, NULL, "~", true);
    CORRAL_EACH_IN (path, rest.items, rest.count)
        if (!corral_text_is(path->base, "/tmp") && !corral_text_is(path->base, "/usr") &&
            !is_hidden(files, path->base) && translate(files, path) < 0)
            return corral_error_code(srt->err);
    return 0;
}

/* What srt lets every command write, unless it is hidden. Its /tmp/claude is Corral's own /tmp. */
static void add_conveniences(struct files *files)
{
    static const char *const folders[] = {"~/.npm/_logs", "~/.claude/debug"};
    struct corral_srt_paths found = {0};

    CORRAL_EACH (folder, folders)
        corral_srt_add_path(files->srt, &found, CORRAL_SRT_ALLOW_WRITE, NULL, *folder, true);
    CORRAL_EACH_IN (path, found.items, found.count)
        if (!is_hidden(files, path->base))
            CORRAL_APPEND(files->srt->arena, files->paths.items, files->paths.count, *path);
}

/* What srt lets no command write, in the working directory and a few levels below. */
static void add_mandatory(struct files *files, json_int_t levels)
{
    static const struct {
        const char *name;
        int levels; /* Of the search. A folder is found by a file in it. */
    } guarded[] = {
        {".bashrc", 1},        {".bash_profile", 1}, {".zshrc", 1},      {".zprofile", 1},
        {".profile", 1},       {".gitconfig", 1},    {".gitmodules", 1}, {".ripgreprc", 1},
        {".mcp.json", 1},      {".vscode", 2},       {".idea", 2},       {".claude/commands", 2},
        {".claude/agents", 2}, {".git/hooks", 2},    {".git/config", 2},
    };
    struct corral_srt *srt = files->srt;

    CORRAL_EACH (entry, guarded) {
        const char *text = entry->name;
        json_int_t level = entry->levels;

        do {
            corral_srt_add_path(srt, &files->paths, CORRAL_SRT_DENY_WRITE, NULL, text, false);
            text = corral_arena_printf(srt->arena, "*/%s", text);
        } while (++level <= levels);
    }
}

static bool writes_in_workspace(const struct files *files)
{
    CORRAL_EACH_IN (path, files->paths.items, files->paths.count)
        if (path->list == CORRAL_SRT_ALLOW_WRITE &&
            corral_path_within(path->base, files->srt->workspace))
            return true;
    return is_granted(files, files->srt->workspace);
}

/* The policy says ${workspace}, but which entry wins was worked out for this one. */
static void note_other_workspaces(struct files *files)
{
    CORRAL_EACH_IN (path, files->paths.items, files->paths.count)
        if (path->list == CORRAL_SRT_DENY_WRITE && !corral_srt_is_relative(path) &&
            corral_text_is(files->srt->policy.profile, "workspace-write"))
            corral_srt_gap(files->srt, path->place, CORRAL_SRT_DIFFERENT,
                           "for a workspace inside this path, import the settings again with -w");
}

int corral_srt_files(struct corral_srt *srt)
{
    struct files files = {.srt = srt};
    json_t *given = corral_srt_get(srt, "mandatoryDenySearchDepth");
    json_int_t levels = given ? json_integer_value(given) : USUAL_SEARCH_DEPTH;

    if (levels < 1 || levels > SEARCH_DEPTH_MAX)
        return corral_srt_invalid(srt, "mandatoryDenySearchDepth", "it is out of range",
                                  "use a number from 1 to 10");
    srt->policy.profile = "read-only";
    if (corral_srt_read_paths(srt, &files.paths) < 0)
        return corral_error_code(srt->err);
    if (writes_in_workspace(&files)) {
        add_mandatory(&files, levels);
        corral_srt_gap(srt, "filesystem.allowWrite", CORRAL_SRT_DIFFERENT,
                       "a denied path that does not exist yet can be created, and is moved aside "
                       "when the command ends");
        corral_srt_gap(srt, "filesystem.allowWrite", CORRAL_SRT_STRICTER,
                       "the profile's protected names, such as .claude, stay so unless listed; in "
                       ".git only git's data can be written");
    }
    add_conveniences(&files);

    if (allow_the_rest(&files) < 0)
        return corral_error_code(srt->err);
    CORRAL_EACH_IN (path, files.paths.items, files.paths.count)
        if (translate(&files, path) < 0)
            return corral_error_code(srt->err);
    note_other_workspaces(&files);
    srt->policy.allow_git_commit =
        is_granted(&files, corral_path_join(srt->arena, srt->workspace, ".git"));
    return translate_workspace(&files);
}
