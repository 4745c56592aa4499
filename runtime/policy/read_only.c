/*
 * What the shell itself does for each step is judged here, and what the program does in
 * read_only_arguments.c. It trusts PATH to lead to the usual programs.
 */
#include "policy/read_only.h"

#include <string.h>

#include "base/text.h"
#include "policy/read_only_arguments.h"

static const char *say(struct corral_arena *arena, const char *before, const char *text,
                       const char *after)
{
    return corral_arena_printf(arena, "%s%s%s", before, corral_text_quote(arena, text), after);
}

static const char *judge_redirection(struct corral_arena *arena,
                                     const struct corral_shell_redirection *redirection)
{
    const struct corral_shell_word *target = &redirection->target;
    const char *text = target->text;

    if (redirection->kind == CORRAL_SHELL_FEEDS)
        return NULL;
    if (target->dynamic || target->glob || (target->tilde && text[1] != '/'))
        return say(arena, "the redirection to ", text, " could open anything");
    if (corral_text_after(text, "/dev/tcp/") || corral_text_after(text, "/dev/udp/"))
        return say(arena, "", text, " reaches the network");
    if (redirection->kind == CORRAL_SHELL_READS)
        return NULL;

    /* Not /dev/stdout: after 1<file, it opens that file again for writing. */
    if (corral_reader_lists(redirection->kind == CORRAL_SHELL_COPIES ? "1 2 -" : "/dev/null", text,
                            strlen(text)))
        return NULL;
    return say(arena, "it writes to ", text, "");
}

static const struct corral_reader *find_program(const struct corral_shell_step *step)
{
    const struct corral_shell_word *word = &step->words[0];
    const char *slash = strrchr(word->text, '/');

    /* A row with a space is a subcommand's. No row's name is a pattern that matches others. */
    if (word->dynamic || strchr(word->text, ' '))
        return NULL;
    if (slash &&
        !corral_reader_lists(corral_reader_folders, word->text, (size_t)(slash - word->text)))
        return NULL;
    return corral_reader_find(step->wraps ? &corral_reader_wrappers : &corral_readers,
                              slash ? slash + 1 : word->text);
}

static const char *judge_program(struct corral_arena *arena, const struct corral_shell_step *step,
                                 bool confined)
{
    const struct corral_reader *reader = find_program(step);

    if (!reader)
        return say(arena, "", step->words[0].text,
                   step->wraps ? " runs another program" : " is not known only to read");
    if (reader->grammar == CORRAL_READER_GIT && !confined)
        return "git's configuration can run programs, and there is no sandbox";
    return corral_reader_objection(arena, reader, step->words + 1, step->n_words - 1);
}

static const char *judge_step(struct corral_arena *arena, const struct corral_shell_step *step,
                              bool confined)
{
    const char *objection;

    if (step->function)
        return say(arena, "it defines the function ", step->function, "");
    CORRAL_EACH_IN (name, step->assigned, step->n_assigned)
        if (!corral_reader_lists(corral_reader_variables, *name, strlen(*name)))
            return say(arena, "it sets ", *name, ", which could change what a program does");
    CORRAL_EACH_IN (redirection, step->redirections, step->n_redirections)
        if ((objection = judge_redirection(arena, redirection)))
            return objection;
    return step->n_words ? judge_program(arena, step, confined) : NULL;
}

const char *corral_read_only_objection(struct corral_arena *arena,
                                       const struct corral_script *script, bool confined)
{
    const char *objection = script->opaque;

    if (!objection && script->computes)
        return "its arithmetic, array or ${...} could set a variable or run a command";
    if (!objection && script->ambiguous)
        return "its quotes, redirections or continued lines could be read in two ways";
    for (size_t i = 0; !objection && i < script->n_steps; i++)
        objection = judge_step(arena, script->steps[i], confined);
    return objection;
}
