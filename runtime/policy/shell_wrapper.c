/*
 * Commands that run other commands: shells, `eval`, `find -exec`, and the wrappers of
 * shell_wrappers.def. Also the builtins that change what later words mean.
 */
#include <string.h>

#include "base/text.h"
#include "policy/shell_reader.h"

#define EXPORTS "export declare typeset local readonly"
/* They run a command too, but their arguments do not fit a `struct wrapper`. */
#define LAUNCHERS                                                                                \
    "bwrap capsh csh faketime firejail fish gdb lldb newgrp numactl parallel perf pkexec proot " \
    "run0 runcon screen script setarch sg systemd-run tcsh tmux xvfb-run"

/* Each list is as for corral_shell_listed(). */
struct wrapper {
    const char *names;
    size_t operands; /* Between its options and the command. */
    bool assigns;    /* NAME=VALUE may come before the command. */
    bool builtin;    /* The command runs in this shell, so a `cd` lasts. */
    bool joins;      /* The words are joined and given to a shell. */
    bool appends;    /* The command gets more words, from the input. */
    bool prompts;    /* With no command, it starts a shell. */

    /* Options with no value, unless it follows "=". */
    const char *flags;
    const char *idle;        /* With these, it runs nothing. */
    const char *shell;       /* With no command, it starts a shell. */
    const char *direct;      /* It does not join the words after all. */
    const char *may_replace; /* Like `replaces`, but the default is {}. */

    /* Options with a value. */
    const char *valued;
    const char *moves;    /* The directory in which the command runs. */
    const char *splits;   /* More words for the wrapper itself. */
    const char *writes;   /* A file that it writes. */
    const char *replaces; /* Text that stands for a line of the input. */
    const char *script;   /* Text for a shell. It follows the operands. */
};

static const struct wrapper wrappers[] = {
#include "policy/shell_wrappers.def"
};

/* A step, and those of its words that have not been read. */
struct call {
    struct corral_shell_reader *reader;
    struct corral_shell_step *step;
    struct corral_shell_word *next, *end;

    const struct wrapper *wrapper;
    const char *replaced;
    bool idle, shell, direct, writes;
};

static bool next_is(const struct call *call, const char *list)
{
    return call->next < call->end && corral_shell_listed(list, call->next->text);
}

/* A word before the command. If it can become several, the command may start within it. */
static struct corral_shell_word take(struct call *call)
{
    if (call->next == call->end)
        return (struct corral_shell_word){""};
    if (call->next->glob || (call->next->dynamic && !call->next->single))
        corral_shell_obscure(call->reader, "an unquoted expansion hides where a command starts");
    return *call->next++;
}

/* The step's own words were expanded before its assignments, so only later words are affected. */
static void apply_assignments(struct corral_shell_reader *reader,
                              const struct corral_shell_step *step)
{
    CORRAL_EACH_IN (name, step->assigned, step->n_assigned)
        reader->scope.rehomed |= corral_text_is(*name, "HOME");
}

static void unknown_option(struct call *call, const char *option)
{
    struct corral_shell_reader *reader = call->reader;

    if (!reader->script.opaque)
        corral_shell_obscure(reader, corral_arena_printf(reader->arena,
                                                         "the option %.40s of %.40s is not known",
                                                         option, corral_shell_program(call->step)));
}

static struct corral_shell_word join(struct call *call)
{
    struct corral_shell_word joined = {""};
    size_t size = 1;

    for (const struct corral_shell_word *word = call->next; word < call->end; word++)
        size += strlen(word->text) + 1;

    char *end = corral_shell_spend(call->reader, size, 0)
                    ? corral_arena_alloc(call->reader->arena, size, 1)
                    : NULL;
    for (joined.text = end ?: ""; end && call->next < call->end; call->next++) {
        end = stpcpy(stpcpy(end, call->next->text), " ");
        joined.dynamic |= call->next->dynamic || call->next->glob;
    }
    return joined;
}

/* A copy of the words that are left, with room before and after them. */
static struct corral_shell_word *copy_words(struct call *call, size_t before, size_t after)
{
    size_t count = (size_t)(call->end - call->next);
    struct corral_shell_word *words;

    if (!corral_shell_spend(call->reader, 0, before + count + after) ||
        !(words = corral_arena_alloc(call->reader->arena, before + count + after, sizeof(*words))))
        return NULL;
    memcpy(words + before, call->next, count * sizeof(*words));
    call->next = words;
    call->end = words + before + count + after;
    return words;
}

/* The words that are left are a command, with something unknown in place of `replaced`. */
static void run_rest(struct call *call)
{
    struct corral_shell_reader *reader = call->reader;

    if (call->replaced && !copy_words(call, 0, 0))
        return;
    for (struct corral_shell_word *word = call->next; call->replaced && word < call->end; word++) {
        if (strstr(word->text, call->replaced)) {
            word->single |= !word->dynamic;
            word->dynamic = true;
        }
    }

    struct corral_shell_step *inner = corral_shell_add_step(reader);
    if (!inner || !corral_shell_descend(reader))
        return;
    inner->words = call->next;
    inner->n_words = (size_t)(call->end - call->next);
    call->step->runs = reader->last = inner;
    corral_shell_look_into(reader, inner);
    reader->depth--;
}

/* env -S has quoting of its own, so only plain words are understood. */
static void split(struct call *call, const struct corral_shell_word *value)
{
    struct corral_shell_word *words = NULL;
    size_t count = 0, length;

    if (value->dynamic || strpbrk(value->text, "\\'\"$#\v\f\r"))
        corral_shell_obscure(call->reader, "the text of env -S has quotes or variables");
    for (const char *at = value->text; *(at += strspn(at, " \t\n")); at += length) {
        length = strcspn(at, " \t\n");
        if (!corral_shell_spend(call->reader, length, 1))
            return;

        char *text = corral_arena_strndup(call->reader->arena, at, length);
        CORRAL_APPEND(call->reader->arena, words, count,
                      (struct corral_shell_word){text, .dynamic = strchr(text, '$')});
    }
    if (count && copy_words(call, count, 0))
        memcpy(call->next, words, count * sizeof(*words));
}

/* `value` is what follows the option in its word, or NULL. Returns whether it takes a value. */
static bool apply_option(struct call *call, const char *option, struct corral_shell_word value)
{
    const struct wrapper *wrapper = call->wrapper;
    const char *const valued[] = {wrapper->valued, wrapper->moves, wrapper->splits, wrapper->writes,
                                  wrapper->replaces};
    bool takes = false;

    CORRAL_EACH (list, valued)
        takes |= corral_shell_listed(*list, option);
    if (takes && !value.text)
        value = take(call);

    if (corral_shell_listed(wrapper->moves, option))
        corral_shell_move(call->reader, &value);
    else if (value.text && corral_shell_listed(wrapper->splits, option))
        split(call, &value);
    else if (corral_shell_listed(wrapper->writes, option))
        call->writes = true;
    else if (corral_shell_listed(wrapper->replaces, option) ||
             corral_shell_listed(wrapper->may_replace, option))
        call->replaced = value.text ?: "{}";
    else if (corral_shell_listed(wrapper->idle, option) ||
             corral_shell_listed("--help --version", option))
        call->idle = true;
    else if (corral_shell_listed(wrapper->shell, option))
        call->shell = true;
    else if (corral_shell_listed(wrapper->direct, option))
        call->direct = true;
    else if (!takes && !corral_shell_listed(wrapper->flags, option))
        unknown_option(call, option);
    return takes || corral_shell_listed(wrapper->may_replace, option);
}

static void read_option(struct call *call)
{
    struct corral_shell_word word = take(call), value = word;
    char option[32] = "-";

    if (word.text[1] == '-' || !word.text[1]) {
        size_t length = strcspn(word.text, "=");

        memcpy(option, word.text, CORRAL_MIN(length, sizeof(option) - 1));
        value.text = word.text[length] ? word.text + length + 1 : NULL;
        apply_option(call, option, value);
        return;
    }
    for (const char *letter = word.text + 1; *letter; letter++) {
        option[1] = *letter;
        value.text = letter[1] ? letter + 1 : NULL;
        if (apply_option(call, option, value))
            return;
    }
}

static void read_preamble(struct call *call)
{
    while (next_is(call, "-*") && !next_is(call, "--") && !call->reader->stopped)
        read_option(call);
    call->next += next_is(call, "--");
    for (size_t i = 0; i < call->wrapper->operands; i++)
        take(call);
    while (call->wrapper->assigns && call->next < call->end && !call->reader->stopped &&
           call->next->text[strcspn(call->next->text, "=$`")] == '=')
        corral_shell_assign(call->reader, call->step, take(call).text);
}

static void run_wrapped(struct call *call)
{
    const struct wrapper *wrapper = call->wrapper;
    struct corral_shell_reader *reader = call->reader;
    bool scripted = next_is(call, wrapper->script);

    if (call->shell)
        corral_shell_move(reader, NULL);
    if (call->next == call->end) {
        corral_shell_read_input(reader);
    } else if (scripted || (wrapper->joins && !call->direct)) {
        call->next += scripted;
        reader->scope.bash = false;
        corral_shell_read_script(reader, (struct corral_shell_word[]){join(call)});
    } else {
        if (wrapper->appends && !call->replaced && copy_words(call, 0, 1))
            call->end[-1] = (struct corral_shell_word){"$@", .dynamic = true};
        if (!reader->stopped)
            run_rest(call);
    }
}

static void look_into_wrapper(struct call *call)
{
    struct corral_shell_scope outer = call->reader->scope;

    read_preamble(call);
    apply_assignments(call->reader, call->step);
    if (!call->idle && (call->next < call->end || call->shell || call->wrapper->prompts)) {
        call->step->wraps = !call->writes;
        run_wrapped(call);
    }
    if (!call->wrapper->builtin)
        call->reader->scope = outer;
}

/* Returns whether the first operand is the script, and sets whether the input is. */
static bool read_shell_options(struct call *call, bool *ret_reads_input)
{
    bool inline_script = false;

    while (next_is(call, "-* +*") && !next_is(call, "- --")) {
        struct corral_shell_word word = take(call);

        if (word.dynamic)
            unknown_option(call, word.text);
        if (corral_shell_listed("--help --version", word.text))
            call->idle = true;
        else if (word.text[1] == '-' &&
                 !corral_shell_listed("--login --noprofile --norc --posix --noediting --verbose "
                                      "--restricted --no-rcs",
                                      word.text))
            unknown_option(call, word.text);
        if (corral_shell_listed("--rcfile --init-file", word.text))
            take(call);
        for (const char *letter = word.text + 1; word.text[1] != '-' && *letter; letter++) {
            inline_script |= *letter == 'c';
            *ret_reads_input |= *letter == 's';
            if (*letter == 'o' || *letter == 'O')
                take(call);
        }
    }
    call->next += next_is(call, "- --");
    return inline_script;
}

/* A script in a file is a program like any other. */
static void look_into_shell(struct call *call)
{
    struct corral_shell_reader *reader = call->reader;
    struct corral_shell_scope outer = reader->scope;
    bool reads_input = false, inline_script = read_shell_options(call, &reads_input);
    bool has_operand = call->next < call->end;

    if (call->idle || (inline_script && !has_operand))
        return;
    reader->scope.bash = !corral_shell_listed("sh dash ash", corral_shell_program(call->step));
    if (inline_script) {
        call->step->wraps = true;
        corral_shell_read_script(reader, call->next);
    } else if (reads_input || !has_operand || next_is(call, "/dev/stdin")) {
        call->step->wraps = true;
        corral_shell_read_input(reader);
    } else if (call->next->dynamic || call->next->glob || next_is(call, "/dev/* /proc/*")) {
        corral_shell_obscure(reader, "a shell runs a script that is only known at the time");
    }
    reader->scope = outer;
}

static void look_into_eval(struct call *call)
{
    call->next += next_is(call, "--");
    call->step->wraps = true;
    corral_shell_read_script(call->reader, (struct corral_shell_word[]){join(call)});
}

static void look_into_trap(struct call *call)
{
    struct corral_shell_scope outer = call->reader->scope;

    call->next += next_is(call, "--");
    if (call->next == call->end || next_is(call, "- -l -p"))
        return;
    call->step->wraps = true;

    const struct corral_shell_move *entry = corral_shell_defer(call->reader);
    corral_shell_read_script(call->reader, call->next);
    corral_shell_end_deferred(call->reader, entry);
    call->reader->scope = outer;
}

static void look_into_su(struct call *call)
{
    struct corral_shell_scope outer = call->reader->scope;

    corral_shell_obscure(call->reader, "it starts another user's shell, which may be any program");
    while (call->next < call->end && !next_is(call, "-c -lc --command"))
        call->next++;
    corral_shell_move(call->reader, NULL);
    if (call->end - call->next > 1)
        corral_shell_read_script(call->reader, call->next + 1);
    call->reader->scope = outer;
}

static void look_into_find(struct call *call)
{
    struct corral_shell_scope outer = call->reader->scope;

    while (call->next < call->end && !call->reader->stopped) {
        bool runs = next_is(call, "-exec -ok"), moves = next_is(call, "-execdir -okdir");
        struct call action = {call->reader, call->step, ++call->next, .replaced = "{}"};

        if (!runs && !moves)
            continue;
        while (call->next < call->end && !next_is(call, ";") &&
               !(next_is(call, "+") && corral_text_is(call->next[-1].text, "{}")))
            call->next++;
        action.end = call->next;
        if (moves)
            corral_shell_move(call->reader, NULL);
        if (action.next < action.end)
            run_rest(&action);
        call->reader->scope = outer;
    }
}

static void look_into_cd(struct call *call)
{
    struct corral_shell_word home = {"~", .tilde = true, .rehomed = call->reader->scope.rehomed};
    bool is_cd = corral_text_is(corral_shell_program(call->step), "cd");

    while (next_is(call, "-L -P -e --"))
        call->next++;
    if (call->next == call->end)
        corral_shell_move(call->reader, is_cd ? &home : NULL);
    else
        corral_shell_move(call->reader, next_is(call, "-* +*") ? NULL : call->next);
}

static void look_into_source(struct call *call)
{
    corral_shell_obscure(call->reader, "it reads commands from a file");
}

static void look_into_launcher(struct call *call)
{
    if (!next_is(call, "--help --version"))
        corral_shell_obscure(call->reader, "it runs a command in a way that is not understood");
}

static void look_into_let(struct call *call)
{
    call->reader->evaluates = true;
}

static void look_into_read(struct call *call)
{
    call->reader->absorbs = true;
}

static void look_into_alias(struct call *call)
{
    for (; call->next < call->end; call->next++)
        if (call->next->dynamic || strchr(call->next->text, '=') || next_is(call, "-p -f"))
            corral_shell_obscure(call->reader, "it gives a command another name");
}

static void look_into_export(struct call *call)
{
    call->reader->evaluates |= next_is(call, "-i* -n*");
    for (; call->next < call->end; call->next++)
        if (strchr(call->next->text, '='))
            corral_shell_assign(call->reader, call->step, call->next->text);
    apply_assignments(call->reader, call->step);
}

void corral_shell_look_into(struct corral_shell_reader *reader, struct corral_shell_step *step)
{
    static const struct {
        const char *names;
        void (*look_into)(struct call *call);
    } specials[] = {
        {CORRAL_SHELLS, look_into_shell}, {"eval", look_into_eval},
        {"trap", look_into_trap},         {"su runuser", look_into_su},
        {"find", look_into_find},         {"cd pushd popd", look_into_cd},
        {". source", look_into_source},   {"alias hash enable", look_into_alias},
        {EXPORTS, look_into_export},      {LAUNCHERS, look_into_launcher},
        {"let", look_into_let},           {"read readarray mapfile", look_into_read},
    };
    const char *program = corral_shell_program(step);
    bool was_rehomed = reader->scope.rehomed;

    apply_assignments(reader, step);
    if (!step->n_words)
        return;
    if (step->words[0].dynamic || step->words[0].glob)
        corral_shell_obscure(reader, "a program's name is only known once it is expanded");

    struct call call = {reader, step, step->words + 1, step->words + step->n_words};
    CORRAL_EACH (special, specials)
        if (corral_shell_listed(special->names, program))
            special->look_into(&call);
    CORRAL_EACH (wrapper, wrappers) {
        if (corral_shell_listed(wrapper->names, program)) {
            call.wrapper = wrapper;
            look_into_wrapper(&call);
        }
    }
    if (!corral_shell_listed(EXPORTS, program))
        reader->scope.rehomed = was_rehomed;
}
