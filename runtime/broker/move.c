/*
 * Calls that remove or move a name: unlink, rmdir, rename and link.
 *
 * They are done in the host's tree, where the sandbox's mounts do not hold anything in place. So we
 * do: a path that a rule names, or that leads to one, gives EBUSY here as it would there.
 */
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "broker/granted.h"

/* A name in a folder of the writable copy, with its trailing slash, for the kernel to judge. */
struct entry {
    int dir_fd;
    char name[NAME_MAX + 2];
};

static void close_entry(struct entry *entry)
{
    corral_fd_close(&entry->dir_fd);
}

#define AUTO_ENTRY __attribute__((cleanup(close_entry)))

static struct entry open_entry(struct corral_broker *broker, const struct corral_operand *operand)
{
    struct entry entry = {corral_broker_open_parent(broker, operand->path), ""};

    snprintf(entry.name, sizeof(entry.name), "%.255s%s", corral_path_base(operand->path),
             operand->slash ? "/" : "");
    return entry;
}

static bool has(unsigned modifiers, Corral__Modifier modifier)
{
    return modifiers & CORRAL_BIT(modifier);
}

/* rename() would move anything, so it is told first what unlink() and rmdir() would refuse. */
static int recycle(const struct corral_file_call *call, const struct entry *entry)
{
    const char *name = corral_path_base(call->first.path);
    bool wants_folder = call->flags & AT_REMOVEDIR;
    struct stat status;

    if (fstatat(entry->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!wants_folder && call->first.slash)
        return S_ISDIR(status.st_mode) ? -EISDIR : -ENOTDIR;
    if (faccessat(entry->dir_fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return -errno;
    if (wants_folder != S_ISDIR(status.st_mode))
        return wants_folder ? -ENOTDIR : -EISDIR;
    return corral_trash(call->broker, entry->dir_fd, name, call->first.path);
}

/* The mount that guards a file goes with its name, and the folder would let in a new one. */
static bool would_lose_guard(struct corral_broker *broker, const char *path)
{
    const struct corral_rules *rules = corral_broker_lock_rules(broker);
    struct corral_rules own = corral_rules_at(rules, path);
    char parent[PATH_MAX];
    bool guarded = false;

    corral_path_copy_parent(path, parent);
    CORRAL_EACH_IN (rule, own.items, own.count)
        guarded |= rule->origin == CORRAL_ORIGIN_POLICY && corral_rule_narrows(rule);
    guarded = guarded && corral_rules_survey(rules, parent).native;
    corral_broker_unlock_rules(broker);
    return guarded;
}

int corral_remove_name(struct corral_file_call *call)
{
    AUTO_ENTRY struct entry entry = open_entry(call->broker, &call->first);
    unsigned modifiers = call->judgement.modifiers;
    struct stat status;

    if (entry.dir_fd < 0)
        return entry.dir_fd;
    if (fstatat(entry.dir_fd, corral_path_base(call->first.path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (has(modifiers, CORRAL_CREATE_ONLY))
        return corral_call_overrule(call, -EACCES);
    if (corral_is_held(call->broker, call->first.path) ||
        would_lose_guard(call->broker, call->first.path))
        return -EBUSY;

    call->effect =
        has(modifiers, CORRAL_RECYCLE) ? CORRAL_EFFECT(RECYCLED) : CORRAL_EFFECT(DELETED);
    if (has(modifiers, CORRAL_RECYCLE))
        return recycle(call, &entry);
    return corral_check(unlinkat(entry.dir_fd, entry.name, call->flags));
}

/* Each granted folder is a mount of its own, which the kernel would not remove or move across. */
static int judge_name(struct corral_file_call *call, const struct corral_operand *operand,
                      Corral__FileOp op, enum corral_need need)
{
    return corral_serve_if_granted(call, corral_judge(call, operand, op, need));
}

int corral_serve_unlink(struct corral_file_call *call)
{
    int r = call->flags & ~AT_REMOVEDIR ? CORRAL_PASS : corral_locate(call, &call->first, false);

    if (r != 0 || call->first.dots)
        return r != 0 ? r : CORRAL_PASS;
    if ((r = judge_name(call, &call->first, CORRAL_DELETE, CORRAL_NEED_EXISTING)) != CORRAL_SERVE)
        return r;

    r = corral_remove_name(call);
    corral_journal_decision(call, call->first.path, r, NULL);
    return r;
}

/* What several judgements on one call add up to. */
struct verdicts {
    int stop; /* Not 0 once one of them ends the call. */
    bool must_serve, cannot_serve;
    unsigned modifiers;
};

static void judge_end(struct corral_file_call *call, const struct corral_operand *operand,
                      Corral__FileOp op, enum corral_need need, struct verdicts *verdicts)
{
    int r = verdicts->stop ? verdicts->stop : judge_name(call, operand, op, need);

    verdicts->modifiers = call->judgement.modifiers;
    verdicts->must_serve |= r == CORRAL_SERVE;
    /* Passed and not allowed: it is denied by a mount, or is in a private folder. */
    verdicts->cannot_serve |= r == CORRAL_PASS && call->judgement.action != CORRAL_ALLOW;
    if (r != CORRAL_SERVE && r != CORRAL_PASS)
        verdicts->stop = r;
}

static int sum_up(const struct verdicts *verdicts)
{
    if (verdicts->stop)
        return verdicts->stop;
    return verdicts->must_serve && !verdicts->cannot_serve ? CORRAL_SERVE : CORRAL_PASS;
}

/* The launch marks a glob's matches only in what it mounts. Those elsewhere must stay put too. */
static bool has_matches(struct corral_broker *broker, const char *path)
{
    bool found = broker->config.hooks->has_matches(corral_broker_lock_rules(broker), path);

    corral_broker_unlock_rules(broker);
    return found;
}

static int rename_name(struct corral_file_call *call, unsigned from_modifiers,
                       unsigned to_modifiers, unsigned flags)
{
    AUTO_ENTRY struct entry from = open_entry(call->broker, &call->first);
    AUTO_ENTRY struct entry to = open_entry(call->broker, &call->second);
    struct stat status;

    if (from.dir_fd < 0 || to.dir_fd < 0)
        return from.dir_fd < 0 ? from.dir_fd : to.dir_fd;
    if (fstatat(from.dir_fd, corral_path_base(call->first.path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (has(from_modifiers, CORRAL_CREATE_ONLY) ||
        (has(to_modifiers, CORRAL_CREATE_ONLY) && flags & RENAME_EXCHANGE))
        return corral_call_overrule(call, -EACCES);
    if (corral_is_held(call->broker, call->first.path) ||
        corral_is_held(call->broker, call->second.path) ||
        would_lose_guard(call->broker, call->first.path) ||
        has_matches(call->broker, call->first.path) ||
        (flags & RENAME_EXCHANGE && has_matches(call->broker, call->second.path)))
        return -EBUSY;

    /* Moving a file out from under `recycle` would be a way to delete it for good. `mv` copies. */
    if (has(from_modifiers & ~to_modifiers, CORRAL_RECYCLE) ||
        (flags & RENAME_EXCHANGE && has(to_modifiers & ~from_modifiers, CORRAL_RECYCLE)))
        return -EXDEV;
    if (has(to_modifiers, CORRAL_CREATE_ONLY))
        flags |= RENAME_NOREPLACE;

    call->effect = CORRAL_EFFECT(RENAMED);
    return corral_check(renameat2(from.dir_fd, from.name, to.dir_fd, to.name, flags));
}

int corral_serve_rename(struct corral_file_call *call)
{
    struct corral_operand *from = &call->first, *to = &call->second;
    unsigned flags = (unsigned)call->flags, from_modifiers;
    struct verdicts verdicts = {0};
    int r;

    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return CORRAL_PASS;
    if ((r = corral_locate(call, from, false)) != 0 || (r = corral_locate(call, to, false)) != 0 ||
        from->dots || to->dots)
        return r != 0 ? r : CORRAL_PASS;

    judge_end(call, from, CORRAL_RENAME, CORRAL_NEED_EXISTING, &verdicts);
    from_modifiers = verdicts.modifiers;
    if (flags == RENAME_EXCHANGE) {
        judge_end(call, from, CORRAL_WRITE, CORRAL_NEED_EXISTING, &verdicts);
        judge_end(call, to, CORRAL_RENAME, CORRAL_NEED_EXISTING, &verdicts);
    }
    /* To replace a file is to write over it, which is how programs save, and not to delete it. */
    judge_end(call, to, CORRAL_WRITE, CORRAL_NEED_EITHER, &verdicts);
    if ((r = sum_up(&verdicts)) != CORRAL_SERVE)
        return r;

    r = rename_name(call, from_modifiers, verdicts.modifiers, flags);
    call->judgement.op = CORRAL_RENAME;
    call->destination = to->path;
    corral_journal_decision(call, from->path, r, NULL);
    return r;
}

/* A file from O_TMPFILE has no name yet, and so no rule. The kernel links it only within its mount.
 */
static int open_nameless(const struct corral_file_call *call)
{
    CORRAL_AUTO_CLOSE int fd =
        call->first.by_descriptor ? corral_caller_open(call, call->first.dir_fd) : -1;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 0 ? CORRAL_TAKE_FD(fd)
                                                                      : -ENOENT;
}

/* Whether one `ask` covers both paths, whatever has been granted below it since. */
static bool are_asked_as_one(struct corral_broker *broker, const char *first, const char *second)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const struct corral_rules *all = corral_broker_lock_rules(broker);
    struct corral_rules rules = {.globs = all->globs, .n_globs = all->n_globs};

    CORRAL_EACH_IN (rule, all->items, all->count)
        if (rule->origin != CORRAL_ORIGIN_GRANT)
            CORRAL_APPEND(&arena, rules.items, rules.count, *rule);

    struct corral_ruling ruling = corral_rules_decide(&rules, CORRAL_WRITE, first);
    bool same = !arena.failed && ruling.action == CORRAL_ASK &&
                ruling.rule == corral_rules_decide(&rules, CORRAL_WRITE, second).rule;
    corral_broker_unlock_rules(broker);
    return same;
}

int corral_serve_link(struct corral_file_call *call)
{
    struct corral_operand *from = &call->first, *to = &call->second;
    bool follow = call->flags & AT_SYMLINK_FOLLOW || corral_operand_ends_in_slash(from);
    char from_rule[PATH_MAX] = "";
    unsigned from_modifiers = 0;
    struct verdicts verdicts = {0};

    int r = corral_locate(call, from, follow);
    CORRAL_AUTO_CLOSE int fd = open_nameless(call);
    if (call->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) || (r != 0 && fd < 0) ||
        corral_locate(call, to, false) != 0 || to->dots)
        return CORRAL_PASS;

    if (fd < 0 && from->slash && from->is_inside && !S_ISDIR(from->inside.st_mode))
        return CORRAL_PASS;

    /* A second name can be written through, so it takes the right to write the first. */
    if (fd < 0) {
        judge_end(call, from, CORRAL_WRITE, CORRAL_NEED_EXISTING, &verdicts);
        stpcpy(from_rule, call->judgement.rule);
        from_modifiers = verdicts.modifiers;
    }
    judge_end(call, to, CORRAL_WRITE, CORRAL_NEED_NEW, &verdicts);
    if ((r = sum_up(&verdicts)) != CORRAL_SERVE)
        return r;

    /* Under another rule it would be a way around this one's modifiers, or its questions. */
    AUTO_ENTRY struct entry entry = open_entry(call->broker, to);
    if (fd < 0)
        fd = from_modifiers == verdicts.modifiers &&
                     (corral_text_is(from_rule, call->judgement.rule) ||
                      are_asked_as_one(call->broker, from->path, to->path))
                 ? corral_broker_open_operand(call->broker, true, from)
                 : -EXDEV;
    r = fd < 0 ? fd : corral_is_reserved(call->broker, to->path) ? -EBUSY : entry.dir_fd;
    if (r >= 0)
        r = corral_check(
            linkat(AT_FDCWD, corral_fd_name(fd).text, entry.dir_fd, entry.name, AT_SYMLINK_FOLLOW));

    call->effect = CORRAL_EFFECT(CREATED);
    corral_journal_decision(call, to->path, r, NULL);
    return r;
}
