/*
 * Of all variables, only HOME and PWD are known. Each `cd` is taken to succeed.
 */
#include "policy/shell_paths.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"

/* Later ones lead somewhere unknown, which bounds the memory for their paths. */
enum { MOVES_MAX = 1024 };

/* What follows a variable at the start of `text`, in any of its usual spellings, or NULL. */
static const char *after_variable(const char *text, const char *name)
{
    const char *rest = text[0] == '$' ? corral_text_after(text + 1 + (text[1] == '{'), name) : NULL;

    if (!rest || text[1] != '{')
        return rest;
    if (*rest != '}' && rest[*rest == ':'] != '?' && rest[*rest == ':'] != '-')
        return NULL;
    rest = strchr(rest, '}');
    return rest ? rest + 1 : NULL;
}

/* The folder in which a word starts, or NULL. It moves `text` to the rest. */
static const char *start_of(const struct corral_shell_paths *paths, const char *cwd,
                            const struct corral_shell_word *word, const char **text)
{
    const char *rest = NULL, *folder = paths->home;

    if (word->tilde && (*text)[1] == '+')
        rest = *text + 2, folder = cwd;
    else if (word->tilde && folder)
        rest = corral_text_after(*text + 1, corral_path_base(folder)) ?: *text + 1;
    else if (word->tilde)
        return NULL;
    else if (!word->dynamic)
        return **text == '/' ? "/" : cwd;
    else if (!(rest = after_variable(*text, "HOME")))
        rest = after_variable(*text, "PWD")
                   ?: corral_text_after(*text, "$(pwd)") ?: corral_text_after(*text, "`pwd`"),
        folder = cwd;

    if (!rest || (*rest && *rest != '/') || (word->dynamic && strpbrk(rest, "$`{(")))
        return NULL;
    *text = rest;
    return folder;
}

bool corral_shell_path(const struct corral_shell_paths *paths, const struct corral_shell_move *moved,
                       const struct corral_shell_word *word, char ret_path[static PATH_MAX])
{
    const char *cwd = moved ? paths->folders[moved->index] : paths->terms->cwd, *text = word->text;
    const char *folder = *text ? start_of(paths, cwd, word, &text) : NULL;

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

/* An assignment before a program's name does not change how that command's words expand. */
static bool sets_home(const struct corral_script *script)
{
    CORRAL_EACH_IN (item, script->steps, script->n_steps) {
        const struct corral_shell_step *step = *item;
        bool lasts = !step->n_words || step->wraps ||
                     corral_shell_listed("export declare typeset local readonly",
                                         corral_shell_program(step));

        CORRAL_EACH_IN (name, step->assigned, step->n_assigned)
            if (lasts && corral_text_is(*name, "HOME"))
                return true;
    }
    return false;
}

int corral_shell_paths_make(struct corral_arena *arena, const struct corral_command_terms *terms,
                            const struct corral_script *script,
                            struct corral_shell_paths *ret_paths)
{
    struct corral_shell_paths paths = {terms, sets_home(script) ? NULL : terms->home};
    char path[PATH_MAX];

    if (!(paths.folders = corral_arena_alloc(arena, script->n_moves + 1, sizeof(*paths.folders))))
        return -ENOMEM;
    for (size_t i = 0; i < script->n_moves && i < MOVES_MAX; i++) {
        const struct corral_shell_move *move = script->moves[i];

        if (!move->to.glob && corral_shell_path(&paths, move->previous, &move->to, path))
            paths.folders[i] = corral_arena_strdup(arena, path);
    }
    if (arena->failed)
        return -ENOMEM;
    *ret_paths = paths;
    return 0;
}
