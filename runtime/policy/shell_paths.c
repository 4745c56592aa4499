/*
 * Of all variables, only HOME and PWD are known. Each `cd` is taken to succeed.
 */
#include "policy/shell_paths.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"

/* Later ones lead somewhere unknown, which bounds the memory for their paths. */
enum { MOVES_MAX = 1024 };

const char *corral_shell_after_variable(const char *text, const char *name)
{
    const char *rest = text[0] == '$' ? corral_text_after(text + 1 + (text[1] == '{'), name) : NULL;

    if (!rest || text[1] != '{')
        return rest;
    if (*rest != '}' && rest[*rest == ':'] != '?' && rest[*rest == ':'] != '-')
        return NULL;
    rest = strchr(rest, '}');
    return rest ? rest + 1 : NULL;
}

/* What follows an expansion at the word's start that is the home folder, or NULL. */
static const char *after_home(const struct corral_shell_word *word, const char *home)
{
    if (!home || word->rehomed)
        return NULL;
    if (word->tilde)
        return corral_text_after(word->text + 1, corral_path_base(home)) ?: word->text + 1;
    return corral_shell_after_variable(word->text, "HOME");
}

static const char *after_cwd(const char *text)
{
    return corral_text_after(text, "~+") ?: corral_shell_after_variable(text, "PWD") ?: corral_text_after(text, "$(pwd)") ?: corral_text_after(text, "`pwd`");
}

/* The folder in which a word starts, or NULL. It moves `text` to the rest. */
static const char *start_of(const char *home, const char *cwd, const struct corral_shell_word *word,
                            const char **text)
{
    if (!word->tilde && !word->dynamic)
        return **text == '/' ? "/" : cwd;

    const char *in_cwd = after_cwd(*text), *rest = in_cwd ?: after_home(word, home);
    if (!rest || (*rest && *rest != '/') || (word->dynamic && strpbrk(rest, "$`{(")))
        return NULL;
    *text = rest;
    return in_cwd ? cwd : home;
}

bool corral_shell_path(const struct corral_shell_paths *paths,
                       const struct corral_shell_move *moved, const struct corral_shell_word *word,
                       char ret_path[static PATH_MAX])
{
    const char *cwd = moved ? paths->folders[moved->index] : paths->terms->cwd, *text = word->text;
    const char *folder = *text ? start_of(paths->terms->home, cwd, word, &text) : NULL;

    if (!folder || folder[0] != '/' || strlen(folder) >= PATH_MAX)
        return false;

    char *end = stpcpy(ret_path, folder[1] ? folder : "");
    for (size_t length; *(text += strspn(text, "/")); text += length) {
        length = strcspn(text, "/");
        if (length == 2 && strncmp(text, "..", 2) == 0) {
            end = memrchr(ret_path, '/', (size_t)(end - ret_path)) ?: ret_path;
        } else if (length > 1 || text[0] != '.') {
            if (length + 2 > (size_t)(ret_path + PATH_MAX - end))
                return false;
            *end++ = '/';
            end = mempcpy(end, text, length);
        }
    }
    if (end == ret_path)
        *end++ = '/';
    *end = '\0';
    return true;
}

int corral_shell_paths_make(struct corral_arena *arena, const struct corral_command_terms *terms,
                            const struct corral_script *script,
                            struct corral_shell_paths *ret_paths)
{
    struct corral_shell_paths paths = {terms};
    char path[PATH_MAX];
    size_t last = 0; /* The index of the last move that goes anywhere. */

    for (size_t i = 0; i < script->n_moves; i++)
        last = script->moves[i]->until ? last : i;
    if (!(paths.folders = corral_arena_alloc(arena, script->n_moves + 1, sizeof(*paths.folders))))
        return -ENOMEM;
    for (size_t i = 0; i < script->n_moves && i < MOVES_MAX; i++) {
        const struct corral_shell_move *move = script->moves[i];

        if (move->until && move->until <= last)
            continue;
        if (!move->to.glob && corral_shell_path(&paths, move->previous, &move->to, path))
            paths.folders[i] = corral_arena_strdup(arena, path);
    }
    if (arena->failed)
        return -ENOMEM;
    *ret_paths = paths;
    return 0;
}
