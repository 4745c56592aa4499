/*
 * Most dangers are rows of a table, which match as a deny rule would.
 */
#include "policy/dangers.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/command_match.h"

#define DOWNLOADERS "curl wget fetch aria2c http https"
#define INTERPRETERS CORRAL_SHELLS " fish eval source . python* perl ruby node php lua deno bun"

#define DISCARDS "it discards changes that git has not stored"
#define REWRITES "it overwrites or deletes history on a git remote"
#define DROPS "it deletes a git branch or stash that may hold the only copy of some work"
#define PURGES "it removes git's means of getting lost work back"
#define OPENS "it lets everyone write to a whole tree"

/* How far up a pipeline a download is looked for. */
enum { PIPELINE_MAX = 16 };

static const struct danger {
    const char *programs;
    char *arguments[3];
    const char *clause;
} dangers[] = {
    {"git", {"reset", "--hard"}, DISCARDS},
    {"git", {"checkout", "."}, DISCARDS},
    {"git", {"checkout", ":/"}, DISCARDS},
    {"git", {"checkout", "HEAD", "."}, DISCARDS},
    {"git", {"checkout", "-f"}, DISCARDS},
    {"git", {"restore", "."}, DISCARDS},
    {"git", {"restore", ":/"}, DISCARDS},
    {"git", {"switch", "--discard-changes"}, DISCARDS},
    {"git", {"clean", "-f"}, "it deletes files that git does not track"},
    {"git", {"push", "-f"}, REWRITES},
    {"git", {"push", "--force-with-lease"}, REWRITES},
    {"git", {"push", "--mirror"}, REWRITES},
    {"git", {"push", "--delete"}, REWRITES},
    {"git", {"branch", "-D"}, DROPS},
    {"git", {"branch", "-d", "-f"}, DROPS},
    {"git", {"stash", "drop"}, DROPS},
    {"git", {"stash", "clear"}, DROPS},
    {"git", {"reflog", "expire"}, PURGES},
    {"git", {"gc", "--prune=now"}, PURGES},
    {"git", {"filter-branch"}, "it rewrites the whole of git's history"},
    {"chmod", {"-R", "777"}, OPENS},
    {"chmod", {"-R", "0777"}, OPENS},
    {"chmod", {"-R", "a+rwx"}, OPENS},
    {"chmod", {"-R", "o+w"}, OPENS},
    {"sudo doas su pkexec", {0}, "it runs a command as another user"},
    {"shred", {0}, "it overwrites files so that they cannot be recovered"},
    {"fdisk sfdisk sgdisk parted", {0}, "it can change a disk's partitions"},
    {"shutdown reboot halt poweroff", {0}, "it stops the machine"},
    {"crontab", {"-r"}, "it deletes the user's scheduled jobs"},
    {"rsync", {"--delete"}, "it deletes what the destination has and the source lacks"},
    {"docker podman", {"system", "prune"}, "it deletes containers and images"},
    {"terraform tofu", {"destroy"}, "it destroys infrastructure"},
    {"kubectl", {"delete"}, "it deletes from a cluster"},
    {"npm pnpm yarn cargo", {"publish"}, "it publishes a package"},
};

static bool matches(const struct danger *danger, const struct corral_shell_step *step)
{
    size_t count = 0;

    if (!corral_shell_listed(danger->programs, corral_shell_program(step)))
        return false;
    while (count < CORRAL_COUNT(danger->arguments) && danger->arguments[count])
        count++;
    return corral_match_loosely(step, danger->arguments, count) == CORRAL_MATCH_YES;
}

static bool runs_one_of(const struct corral_shell_step *step, const char *programs)
{
    while (step && step->wraps && step->runs)
        step = step->runs;
    return step && corral_shell_listed(programs, corral_shell_program(step));
}

/* `python3 -m json.tool` and `node filter.js` take their input as data. */
static bool interprets_input(const struct corral_shell_step *step)
{
    if (!corral_shell_listed(INTERPRETERS, corral_shell_program(step)))
        return false;
    for (size_t i = 1; i < step->n_words; i++) {
        if (corral_shell_listed("- -s /dev/stdin", step->words[i].text))
            return true;
        if (step->words[i].text[0] != '-')
            return false;
    }
    return true;
}

static bool runs_download(const struct corral_shell_step *step)
{
    const struct corral_shell_step *source = interprets_input(step) ? step->piped_from : NULL;

    for (int i = 0; source && i < PIPELINE_MAX; i++, source = source->piped_from)
        if (runs_one_of(source, DOWNLOADERS))
            return true;
    return step->within && runs_one_of(step, DOWNLOADERS) &&
           runs_one_of(step->within, INTERPRETERS);
}

/* A refspec that starts with + forces, and one that starts with : deletes. */
static bool pushes_by_force(const struct corral_shell_step *step)
{
    for (size_t i = 2; i < step->n_words; i++)
        if (corral_shell_listed("+* :*", step->words[i].text))
            return matches(&(struct danger){"git", {"push"}}, step);
    return false;
}

static const char *deletion_danger(const struct corral_shell_paths *paths,
                                   const struct corral_shell_step *step,
                                   const struct corral_shell_word *word)
{
    const char *workspace = paths->terms->workspace;
    char path[PATH_MAX];

    if (word->text[0] == '-' || !word->text[0])
        return NULL;
    if (!corral_shell_path(paths, step->moved, word, path))
        return "it recursively deletes a path that is only known at the time";
    if (!workspace || !corral_path_within(path, workspace))
        return "it recursively deletes outside the workspace";
    return corral_text_is(corral_path_base(path), ".git") ? "it deletes a git repository" : NULL;
}

static void note(struct corral_arena *arena, Corral__Decision *decision, const char *clause)
{
    if (!clause)
        return;
    CORRAL_EACH_IN (noted, decision->dangers, decision->n_dangers)
        if (corral_text_is(*noted, clause))
            return;
    CORRAL_APPEND(arena, decision->dangers, decision->n_dangers, (char *)clause);
}

void corral_dangers_note(struct corral_arena *arena, const struct corral_shell_paths *paths,
                         const struct corral_script *script, Corral__Decision *decision)
{
    CORRAL_EACH_IN (item, script->steps, script->n_steps) {
        const struct corral_shell_step *step = *item;

        CORRAL_EACH (danger, dangers)
            if (matches(danger, step))
                note(arena, decision, danger->clause);
        if (pushes_by_force(step))
            note(arena, decision, REWRITES);
        if (runs_download(step))
            note(arena, decision, "it runs a download as a program");
        if (corral_text_is(corral_shell_program(step), "rm") && corral_match_option(step, "-r"))
            for (size_t i = 1; i < step->n_words; i++)
                note(arena, decision, deletion_danger(paths, step, &step->words[i]));
    }
}
