#include "tools/cli/menu.h"

#include <string.h>

#include "base/text.h"

/* What follows the word in the name: "" or a space and more. NULL if the name has another word. */
static const char *after_word(const char *name, const char *word)
{
    const char *rest = name && *word && !strchr(word, ' ') ? corral_text_after(name, word) : NULL;

    return rest && (!*rest || *rest == ' ') ? rest : NULL;
}

struct corral_menu corral_menu_follow(struct corral_cli *cli, char **words)
{
    struct corral_menu menu = {.group = "", .rest = words};

    while (*menu.rest) {
        const char *more = NULL;

        CORRAL_EACH_IN (verb, cli->verbs, cli->n_verbs) {
            more = after_word(corral_text_after(verb->name, menu.group), *menu.rest);
            if (more && !*more)
                return (struct corral_menu){verb, menu.group, menu.rest + 1};
            if (more)
                break;
        }
        if (!more)
            break;
        menu.group = corral_arena_printf(&cli->arena, "%s%s ", menu.group, *menu.rest++);
    }
    return menu;
}

const char *corral_menu_step(struct corral_cli *cli, const char *group,
                             const struct corral_verb *verb)
{
    const char *rest = corral_text_after(verb->name, group);

    return rest ? corral_arena_strndup(&cli->arena, rest, strcspn(rest, " ")) : NULL;
}
