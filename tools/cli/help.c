#include "tools/cli/help.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "tools/cli/menu.h"

static void list_options(const char *heading, corral_option_set set)
{
    printf("\n%s:\n", heading);
    CORRAL_EACH (option, corral_options) {
        if (!(set >> (option - corral_options) & 1))
            continue;

        int width = printf("  %s%s%s %s", option->letter ?: "  ", option->letter ? ", " : "  ",
                           option->name, option->value ?: "");
        printf("%*s%s%s\n", CORRAL_MAX(32 - width, 2), "", option->help,
               option->repeats ? " (repeatable)" : "");
    }
}

void corral_cli_describe(const struct corral_verb *verb)
{
    static const struct {
        const char *heading;
        corral_option_set set;
    } families[] = {{"Policy options", CORRAL_TAKES_POLICY}, {"Run options", CORRAL_TAKES_RUN}};
    corral_option_set left = verb->options | CORRAL_TAKES(HELP);

    printf("Usage: corral %s %s\n\n%s\n", verb->name, verb->synopsis, verb->summary);
    CORRAL_EACH (family, families)
        if ((left & family->set) == family->set) {
            list_options(family->heading, family->set);
            left &= ~family->set;
        }
    list_options("Options", left);
    printf("\nExample:\n  %s\n", verb->example);
}

static void describe_group(const struct corral_cli *cli, const char *group)
{
    const char *example = NULL;

    printf("Usage: corral %sCOMMAND [OPTIONS]\n\nCommands:\n", group);
    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs) {
        const char *name = corral_text_after(verb->name, group);

        if (name) {
            printf("  %-18s %s\n", name, verb->summary);
            example = example ?: verb->example;
        }
    }
    printf("\nExample:\n  %s\n\nSee `corral %sCOMMAND --help` for its options%s.\n", example, group,
           *group ? "" : ", `man corral`, and `corral --version`");
}

/* The words of the group's item that is nearest to the word. */
static const char *nearest_item(struct corral_cli *cli, const char *group, const char *word)
{
    struct corral_guess guess = {.word = word};

    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs) {
        const char *step = corral_menu_step(cli, group, verb);

        if (step)
            corral_guess_offer(&guess, step);
    }
    if (!*group && *word == '-') {
        corral_guess_offer(&guess, "--help");
        corral_guess_offer(&guess, "--version");
    }
    return corral_arena_printf(&cli->arena, "%s%s", group, guess.nearest);
}

static const char *guess_meaning(struct corral_cli *cli, const struct corral_menu *menu)
{
    /* The group may have been left out, as in `corral rollback`. */
    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs) {
        const char *last = strrchr(verb->name, ' ');

        if (!*menu->group && last && corral_text_is(last + 1, menu->rest[0]))
            return verb->name;
    }

    const char *item = nearest_item(cli, menu->group, menu->rest[0]);
    const char *group = corral_arena_printf(&cli->arena, "%s ", item);
    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs)
        if (menu->rest[1] && menu->rest[1][0] != '-' && corral_text_after(verb->name, group))
            return nearest_item(cli, group, menu->rest[1]);
    return item;
}

static int unknown_verb(struct corral_cli *cli, const struct corral_menu *menu)
{
    corral_error_fill(&cli->err, CORRAL_ERROR_USAGE, EINVAL, NULL,
                      "this version of Corral has no command \"%s%.64s\"", menu->group,
                      menu->rest[0]);
    corral_error_advise(&cli->err, "the nearest is `corral %s`; `corral %s--help` lists them all",
                        guess_meaning(cli, menu), menu->group);
    return -EINVAL;
}

static int missing_verb(struct corral_cli *cli, const char *group)
{
    const char *names = "";

    CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs) {
        const char *name = corral_text_after(verb->name, group);

        if (name)
            names = corral_arena_printf(&cli->arena, "%s%s%s", names, *names ? ", " : "", name);
    }
    corral_error_fill(&cli->err, CORRAL_ERROR_USAGE, EINVAL, NULL,
                      "corral %sneeds a command, which comes before any option", group);
    corral_error_advise(&cli->err, "use one of: %s; see `corral %s--help`", names, group);
    return -EINVAL;
}

static bool asks_for_help(const char *word)
{
    return word && (corral_text_is(word, "--help") || corral_text_is(word, "-h") ||
                    corral_text_is(word, "help"));
}

int corral_cli_help(struct corral_cli *cli, char **words)
{
    bool asked_first = asks_for_help(words[0]);
    struct corral_menu menu = corral_menu_follow(cli, words + asked_first);
    const char *next = menu.rest[0];

    if (menu.verb) {
        corral_cli_describe(menu.verb);
    } else if (asks_for_help(next) || (asked_first && !next)) {
        describe_group(cli, menu.group);
    } else if (asked_first && corral_text_is(next, "--all")) {
        CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs)
            if (corral_text_after(verb->name, menu.group)) {
                corral_cli_describe(verb);
                putchar('\n');
            }
    } else if (!next || (*menu.group && *next == '-')) {
        return missing_verb(cli, menu.group);
    } else {
        return unknown_verb(cli, &menu);
    }
    return 0;
}
