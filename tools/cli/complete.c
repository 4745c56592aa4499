#include "tools/cli/complete.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/schema.h"
#include "base/text.h"
#include "corral/records.pb-c.h"
#include "tools/cli/menu.h"

/* The words before the one that is being typed. */
struct line {
    struct corral_cli *cli;
    struct corral_menu menu;
    char **words;
    size_t n_words;
    const char *current;

    const struct corral_option *pending; /* It waits for its value. */
    bool options_ended;
    size_t command_at; /* Once the command has begun. */
};

/* Each of "a|b|c". */
static void offer_choices(const char *choices)
{
    for (; *choices; choices++)
        putchar(*choices == '|' ? '\n' : *choices);
    putchar('\n');
}

static bool is_choice(const char *choices, const char *word)
{
    for (const char *at = choices; at; at = strchr(at, '|'), at += !!at) {
        const char *rest = corral_text_after(at, word);

        if (rest && (!*rest || *rest == '|'))
            return true;
    }
    return false;
}

/* A verb that lists things prints one on each line, with its name first. */
static int offer_list(struct corral_cli *cli, const char *name)
{
    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs)
        if (corral_text_is(verb->name, name)) {
            struct corral_cli lister = {.verb = verb, .cwd = cli->cwd};
            int r = verb->run(&lister);

            cli->err = lister.err;
            corral_arena_free(&lister.arena);
            return r;
        }
    return 0;
}

/* What a placeholder of the help stands for. */
static const char *kind_of(const char *placeholder)
{
    if (corral_text_after(placeholder, "PATH") || corral_text_after(placeholder, "FILE") ||
        corral_text_after(placeholder, "GLOB"))
        return "files";
    if (corral_text_after(placeholder, "DIR"))
        return "folders";
    return corral_text_after(placeholder, "PROGRAM") ? "programs" : "words";
}

static int offer_values(struct corral_cli *cli, const struct corral_option *option)
{
    static const char *const choices[CORRAL_OPTION_COUNT] = {
        [CORRAL_OPTION_PROFILE] = "workspace-write|read-only",
        [CORRAL_OPTION_TXN] = "keep|rollback-on-failure|dry-run",
        [CORRAL_OPTION_DOMAIN] = "file|network|command|secret",
        [CORRAL_OPTION_ACTION] = "allow|deny",
    };
    const ProtobufCEnumDescriptor *outcomes = &corral__outcome__descriptor;
    ptrdiff_t id = option - corral_options;

    puts(kind_of(option->value));
    if (choices[id])
        offer_choices(choices[id]);
    if (id == CORRAL_OPTION_OUTCOME)
        CORRAL_EACH_IN (outcome, outcomes->values + 1, outcomes->n_values - 1)
            puts(corral_schema_word(outcomes, outcome->value).text);
    if (id == CORRAL_OPTION_PRESET)
        return offer_list(cli, "policy presets");
    return corral_text_is(option->name, "--session") ? offer_list(cli, "session list") : 0;
}

static int offer_options(const struct line *line)
{
    struct corral_cli *cli = line->cli;
    const char *equals = strchr(line->current, '=');

    if (equals) {
        const struct corral_option *option = corral_cli_find_option(
            cli->verb,
            corral_arena_strndup(&cli->arena, line->current, (size_t)(equals - line->current)));

        if (option && option->value)
            return offer_values(cli, option);
    }
    puts("words");
    CORRAL_EACH (option, corral_options)
        if (!equals && corral_cli_takes(cli->verb, option))
            printf("%s %s\n", option->name, option->help);
    return 0;
}

static void offer_verbs(const struct line *line)
{
    const char *group = line->menu.group, *previous = "";

    if (*line->current == '-') {
        puts(*group ? "--help" : "--help\n--version");
        return;
    }
    CORRAL_EACH_IN (verb, line->cli->verbs, line->cli->n_verbs) {
        const char *step = corral_menu_step(line->cli, group, verb);

        if (!step || corral_text_is(step, previous))
            continue;
        if (verb->name[strlen(group) + strlen(step)])
            puts(step);
        else
            printf("%s %s\n", step, verb->summary);
        previous = step;
    }
}

/*
 * The placeholder for the next operand in one form of a synopsis, such as "file read|write PATH".
 * NULL if the operands so far do not fit that form, or if it has no more.
 */
static const char *next_placeholder(const struct corral_cli *cli, char *form)
{
    size_t seen = 0;

    for (char *word; (word = strsep(&form, " "));) {
        word += *word == '[';
        if (*word == '-') {
            const struct corral_option *option = corral_cli_find_option(cli->verb, word);

            if (option && option->value)
                strsep(&form, " ");
        } else if (corral_text_after(word, "OPTIONS")) {
            continue;
        } else if (seen == cli->n_operands || strstr(word, "...")) {
            return word;
        } else if (islower((unsigned char)*word) && !is_choice(word, cli->operands[seen])) {
            return NULL;
        } else {
            seen++;
        }
    }
    return NULL;
}

/* The placeholder for the next operand, with the choices of all the forms that fit. */
static const char *expected(struct corral_cli *cli)
{
    const char *all = "";

    for (const char *form = cli->verb->synopsis; *form;) {
        const char *bar = strstr(form, " | ");
        size_t length = bar ? (size_t)(bar - form) : strlen(form);
        const char *one = next_placeholder(cli, corral_arena_strndup(&cli->arena, form, length));

        if (one)
            all = corral_arena_printf(&cli->arena, "%s%s%s", all, *all ? "|" : "", one);
        form += length + (bar ? strlen(" | ") : 0);
    }
    return all;
}

static bool expects_command(struct corral_cli *cli)
{
    return corral_text_after(expected(cli), "COMMAND") != NULL;
}

static void read_arguments(struct line *line)
{
    struct corral_cli *cli = line->cli;

    for (char **word = line->menu.rest; *word && !line->command_at; word++) {
        if (line->pending) {
            line->pending = NULL;
        } else if (!line->options_ended && corral_text_is(*word, "--")) {
            line->options_ended = true;
        } else if (!line->options_ended && (*word)[0] == '-' && (*word)[1]) {
            const struct corral_option *option = corral_cli_find_option(cli->verb, *word);

            if (option && option->value && !corral_text_is(option->value, "[N]"))
                line->pending = option;
        } else if (expects_command(cli)) {
            line->command_at = (size_t)(word - line->words);
        } else {
            CORRAL_APPEND(&cli->arena, cli->operands, cli->n_operands, *word);
        }
    }
}

static int offer_argument(struct line *line)
{
    struct corral_cli *cli = line->cli;

    read_arguments(line);
    if (line->pending)
        return offer_values(cli, line->pending);
    if (!line->command_at && !line->options_ended && *line->current == '-')
        return offer_options(line);
    if (line->command_at || expects_command(cli)) {
        printf("command %zu\n", line->command_at ?: line->n_words);
        return 0;
    }

    const char *placeholder = expected(cli);
    if (!*placeholder && !line->options_ended)
        return offer_options(line);
    puts(kind_of(placeholder));
    if (islower((unsigned char)*placeholder))
        offer_choices(placeholder);
    if (corral_text_is(placeholder, "ID"))
        return offer_list(cli, corral_arena_printf(&cli->arena, "%slist", line->menu.group));
    return cli->verb->run == corral_cli_policy_presets ? offer_list(cli, cli->verb->name) : 0;
}

int corral_cli_complete(struct corral_cli *cli, char **words)
{
    struct line line = {.cli = cli, .words = words};

    if (!words[0])
        return CORRAL_FAIL(&cli->err, USAGE, EINVAL, "end with the word that is being typed, or ''",
                           "there is no word to complete");
    while (words[line.n_words + 1])
        line.n_words++;
    line.current = words[line.n_words];
    words[line.n_words] = NULL;

    bool is_help = line.n_words && corral_text_is(words[0], "help");
    line.menu = corral_menu_follow(cli, words + is_help);
    cli->verb = line.menu.verb;
    if (cli->verb && !is_help)
        return offer_argument(&line);

    puts("words");
    if (!cli->verb && !*line.menu.rest)
        offer_verbs(&line);
    return 0;
}
