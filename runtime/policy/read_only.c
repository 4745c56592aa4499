/*
 * What the shell itself does for each step is judged here, and what the program does in
 * read_only_arguments.c. It trusts PATH to lead to the usual programs.
 */
#include "policy/read_only.h"

#include <string.h>

#include "base/text.h"
#include "policy/read_only_arguments.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static const char *say(struct corral_arena *arena, const char *before, const char *text,
                       const char *after)
{
    return corral_arena_printf(arena, "%s%s%s", before, corral_text_quote(arena, text), after);
}

/* What follows "${": a name, with a default or a pattern to remove at most. */
static bool is_plain_parameter(const char *text)
{
    const char *name = text + (text[0] == '#'), *rest = name + strspn(name, NAME_LETTERS);

    if (rest == name)
        return false;
    if (rest[0] == ':')
        return rest[1] == '-' || rest[1] == '+';
    return rest[0] && strchr("}#%/-+", rest[0]);
}

/* What follows "$". A continued line could stand before "[" or within "((". */
static bool is_plain_expansion(const char *text)
{
    if (text[0] == '{')
        return is_plain_parameter(text + 1);
    return text[0] != '[' && !corral_text_after(text, "((") &&
           !corral_text_after(text + (text[0] == '('), "\\\n");
}

/* Arithmetic, subscripts and indirection can assign, and run commands that a value holds. */
static const char *judge_expansions(struct corral_arena *arena,
                                    const struct corral_shell_word *word)
{
    for (const char *at = word->text; word->dynamic && (at = strchr(at, '$'));) {
        at++;
        if (!is_plain_expansion(at))
            return say(arena, "expanding ", word->text, " could set a variable or run a command");
    }
    return NULL;
}

static const char *judge_redirection(struct corral_arena *arena,
                                     const struct corral_shell_redirection *redirection)
{
    const struct corral_shell_word *target = &redirection->target;
    const char *text = target->text;

    if (redirection->kind == CORRAL_SHELL_FEEDS)
        return judge_expansions(arena, target);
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
    CORRAL_EACH_IN (word, step->words, step->n_words)
        if ((objection = judge_expansions(arena, word)))
            return objection;
    return step->n_words ? judge_program(arena, step, confined) : NULL;
}

const char *corral_read_only_objection(struct corral_arena *arena,
                                       const struct corral_script *script, bool confined)
{
    const char *objection = script->opaque;

    for (size_t i = 0; !objection && i < script->n_steps; i++)
        objection = judge_step(arena, script->steps[i], confined);
    return objection;
}
