/*
 * Planning, third stage: the names in a workspace that tools outside the sandbox act on. A hook in
 * .git or a server in .mcp.json would run with the user's full rights the next time they do.
 *
 * Trusts nothing in the workspace, and reads it without running git.
 */
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "launch/draft.h"

static const struct protected_name {
    const char *name;
    bool hidden;
} protected_names[] = {
    {".git", false},    {".agents", false},   {".codex", false}, {".hermes", false},
    {".claude", false}, {".mcp.json", false}, {".agent", true},
};

static const char *const repository_parts[] = {
    "HEAD",        "config", "hooks",    "info",    "logs",      "objects",
    "packed-refs", "refs",   "reftable", "shallow", "worktrees",
};

static void offer(struct corral_draft *draft, const char *path)
{
    struct corral_resolved where = corral_draft_resolve(draft, path);

    corral_draft_offer(draft, &where, CORRAL_ORIGIN_GIT);
}

/* Reads a file in which git keeps one path, after a prefix and relative to the file's folder. */
static bool read_pointer(struct corral_draft *draft, const char *file, const char *prefix,
                         struct corral_resolved *ret_target)
{
    char text[PATH_MAX];

    if (corral_fd_read_text(AT_FDCWD, file, text, sizeof(text)) <= 0)
        return false;
    text[strcspn(text, "\r\n")] = '\0';

    const char *path = corral_text_after(text, prefix);
    if (!path)
        return false;
    path = corral_path_join(draft->arena, corral_path_parent(draft->arena, file), path);
    *ret_target = corral_draft_resolve(draft, path);
    return ret_target->errnum == 0;
}

/* The hooks are where .git points. This only narrows, so a forged pointer gains nothing by it. */
static void protect_repository(struct corral_draft *draft, const char *git_file)
{
    struct corral_resolved where;

    if (!read_pointer(draft, git_file, "gitdir: ", &where))
        return;

    /* A link on the way that the target could replace is pinned. The others stay out of sight. */
    CORRAL_EACH_IN (link, where.links, where.n_links)
        if (corral_rules_allow(&draft->stated, CORRAL_WRITE, link->path))
            CORRAL_APPEND(draft->arena, draft->plan->links, draft->plan->n_links, *link);

    const char *parent = corral_path_parent(draft->arena, where.path);
    if (corral_text_is(corral_path_base(parent), "worktrees"))
        where = corral_draft_resolve(draft, corral_path_parent(draft->arena, parent));
    if (S_ISDIR(where.inode.mode) && !corral_text_is(where.path, draft->plan->workspace) &&
        corral_rules_allow(&draft->stated, CORRAL_WRITE, where.path)) {
        where.n_links = 0;
        corral_draft_add(draft, &where, CORRAL_DENY, CORRAL_BIT(CORRAL_WRITE), CORRAL_ORIGIN_GIT);
    }
}

/*
 * In a linked worktree .git is a file that names REPOSITORY/worktrees/NAME. Anyone can write such a
 * file, so it counts only if that folder, which no target could write, points back at it.
 */
static void offer_repository(struct corral_draft *draft, const char *git_file)
{
    struct corral_resolved own, back;

    if (!read_pointer(draft, git_file, "gitdir: ", &own) || corral_draft_planted_link(draft, &own))
        return;

    const char *worktrees = corral_path_parent(draft->arena, own.path);
    const char *back_file = corral_path_join(draft->arena, own.path, "gitdir");
    if (!corral_text_is(corral_path_base(worktrees), "worktrees") ||
        corral_draft_is_stated(draft, back_file) || !read_pointer(draft, back_file, "", &back) ||
        !corral_text_is(back.path, git_file))
        return;

    const char *repository = corral_path_parent(draft->arena, worktrees);
    corral_draft_add_links(draft, &own);
    if (!corral_path_below(draft->plan->workspace, repository)) {
        offer(draft, repository);
        return;
    }

    /* A bare repository may hold its checkouts, and the other ones are not ours to show. */
    CORRAL_EACH (part, repository_parts)
        offer(draft, corral_path_join(draft->arena, repository, *part));
}

/* A link is accepted once the policy has a rule for where it leads. It is then pinned. */
static int check_link(struct corral_draft *draft, const struct protected_name *protected,
                      const char *path, const struct corral_resolved *where)
{
    struct corral_rules rules = corral_rules_at(&draft->stated, where->path);

    CORRAL_EACH_IN (rule, rules.items, rules.count)
        if (rule->origin == CORRAL_ORIGIN_POLICY)
            return 0;

    corral_error_fill(draft->err, CORRAL_ERROR_POLICY, ELOOP, NULL,
                      "the protected path %s is a symbolic link to %s", path, where->path);
    corral_error_advise(draft->err, "if you trust the link, allow it with %s %s; or remove it",
                        protected->hidden || where->errnum ? "--hide" : "--read",
                        corral_text_quote(draft->arena, where->path));
    return corral_error_code(draft->err);
}

bool corral_draft_protects_between(struct corral_draft *draft, const char *folder, const char *path)
{
    CORRAL_EACH (protected, protected_names) {
        const char *top = corral_path_join(draft->arena, draft->plan->workspace, protected->name);

        if (corral_path_below(top, folder) && corral_path_below(path, top))
            return corral_draft_resolve(draft, top).errnum == 0;
    }
    return false;
}

int corral_draft_protected(struct corral_draft *draft)
{
    CORRAL_EACH (protected, protected_names) {
        const char *path = corral_path_join(draft->arena, draft->plan->workspace, protected->name);
        struct corral_resolved where = corral_draft_resolve(draft, path);

        if (where.n_links > 0) {
            if (check_link(draft, protected, path, &where) < 0)
                return corral_error_code(draft->err);
            corral_draft_add_links(draft, &where);
            continue;
        }
        if (where.errnum && !corral_resolved_missing(&where))
            return CORRAL_FAIL_SYSTEM(draft->err, where.errnum, "cannot look at %s", path);

        corral_draft_add(draft, &where, CORRAL_DENY,
                         protected->hidden ? CORRAL_OPS_ALL : CORRAL_BIT(CORRAL_WRITE),
                         CORRAL_ORIGIN_PROTECTED);
        if (corral_text_is(protected->name, ".git") && S_ISREG(where.inode.mode)) {
            offer_repository(draft, path);
            protect_repository(draft, path);
        }
    }
    return 0;
}
