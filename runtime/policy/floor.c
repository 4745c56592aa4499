/*
 * Four kinds of catastrophe, each told from a step's words alone.
 */
#include "policy/floor.h"

#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/command_match.h"

#define FORMATTERS "mkfs* mke2fs mkswap wipefs mkdosfs mkntfs"
#define BLOCK_DEVICES                                                                       \
    "/dev/sd* /dev/hd* /dev/nvme* /dev/vd* /dev/xvd* /dev/mmcblk* /dev/dm-* /dev/mapper/* " \
    "/dev/disk/* /dev/block/* /dev/loop* /dev/md* /dev/nbd* /dev/root"
/* What `find` may be given without passing anything over. */
#define FIND_FLAGS \
    "-depth -d -xdev -mount -follow -noleaf -ignore_readdir_race -print -print0 -true -a -and"

enum {
    /* These keep the floor's work linear in the line's length. */
    BRACES_SIZE_MAX = 128,
    ALTERNATIVES_MAX = 32,
    PARTNERS_MAX = 256,
};

/* A step under examination. */
struct suspect {
    const struct corral_shell_paths *paths;
    const struct corral_shell_step *step;
    const char *program;
    const struct corral_shell_step *before; /* In the text. Or NULL. */
};

static bool path_of(const struct suspect *suspect, const struct corral_shell_word *word,
                    char ret_path[static PATH_MAX])
{
    return corral_shell_path(suspect->paths, suspect->step->moved, word, ret_path);
}

static bool is_operand(const struct corral_shell_word *word)
{
    return word->text[0] != '-';
}

/* A glob for all that a folder holds. */
static bool is_everything(const char *name)
{
    return *name && !name[strspn(name, "*")];
}

static bool only_informs(const struct corral_shell_step *step)
{
    for (size_t i = 1; i < step->n_words && !corral_text_is(step->words[i].text, "--"); i++)
        if (corral_shell_listed("--help --version", step->words[i].text))
            return true;
    return false;
}

/* What would be lost with all that a word names, as a deed. NULL if that is bearable. */
static const char *loss_of_path(const struct suspect *suspect, const struct corral_shell_word *word)
{
    const struct corral_command_terms *terms = suspect->paths->terms;
    char path[PATH_MAX];

    if (!path_of(suspect, word, path))
        return NULL;
    while (word->glob && is_everything(corral_path_base(path)))
        path[corral_path_parent_length(path, strlen(path))] = '\0';

    if (corral_text_is(path, "/"))
        return "delete every file";
    if (terms->home && corral_path_within(terms->home, path))
        return "delete the home folder";
    if (terms->workspace && corral_path_within(terms->workspace, path))
        return "delete the whole workspace";
    return NULL;
}

/* The same for each of a word's alternatives, as in {a,b}, while `budget` lasts. */
static const char *loss_of_braces(const struct suspect *suspect, struct corral_shell_word word,
                                  size_t *budget)
{
    const char *whole = word.text, *open = strrchr(whole, '{');
    const char *close = open ? strchr(open, '}') : NULL, *loss = NULL;
    char text[BRACES_SIZE_MAX];

    if (!word.dynamic || word.single || !close || strlen(whole) >= sizeof(text) ||
        !memchr(open, ',', (size_t)(close - open)))
        return loss_of_path(suspect, &word);
    for (const char *at = open + 1; at <= close && !loss && *budget; at += strcspn(at, ",}") + 1) {
        snprintf(text, sizeof(text), "%.*s%.*s%s", (int)(open - whole), whole,
                 (int)strcspn(at, ",}"), at, close + 1);
        word.text = text;
        word.dynamic = strpbrk(text, "$`{");
        word.tilde |= open == whole && text[0] == '~';
        --*budget;
        loss = loss_of_braces(suspect, word, budget);
        word.tilde &= open != whole;
    }
    return loss;
}

/* The same, with the value of a variable that the step before did nothing but set. */
static const char *loss_of(const struct suspect *suspect, const struct corral_shell_word *word)
{
    const struct corral_shell_step *before = suspect->before;
    struct corral_shell_word known = *word;
    const char *rest = NULL;
    char text[PATH_MAX];

    if (word->dynamic && before && !before->n_words && before->value.text && before->n_assigned)
        rest = corral_shell_after_variable(word->text, before->assigned[before->n_assigned - 1]);
    if (rest && (!*rest || *rest == '/') && (*before->value.text || !strchr(word->text, ':')) &&
        strnlen(before->value.text, sizeof(text)) + strlen(rest) < sizeof(text)) {
        stpcpy(stpcpy(text, before->value.text), rest);
        known.text = text;
        known.tilde = before->value.tilde;
        known.dynamic = before->value.dynamic || strpbrk(rest, "$`{");
        known.glob |= before->value.glob && !word->single;
    }
    return loss_of_braces(suspect, known, &(size_t){ALTERNATIVES_MAX});
}

static const char *check_rm(const struct suspect *suspect)
{
    const struct corral_shell_step *step = suspect->step;
    const char *loss = NULL;

    if (!corral_match_option(step, "-r"))
        return NULL;
    for (size_t i = 1; i < step->n_words && !loss; i++)
        if (is_operand(&step->words[i]))
            loss = loss_of(suspect, &step->words[i]);
    return loss;
}

/* Whether find's expression, from word `i`, deletes before it has passed anything over. */
static bool deletes_all(const struct corral_shell_step *step, size_t i)
{
    bool shallow = false;

    for (; i < step->n_words; i++) {
        const char *text = step->words[i].text;
        const char *value = i + 1 < step->n_words ? step->words[i + 1].text : "";

        if (corral_text_is(text, "-delete"))
            return !shallow;
        if (corral_shell_listed("-exec -execdir", text))
            break;
        shallow |= corral_text_is(text, "-maxdepth");
        if (corral_text_is(text, "-maxdepth") ||
            (corral_shell_listed("-name -iname -path", text) && is_everything(value)) ||
            (corral_text_is(text, "-mindepth") && corral_shell_listed("0 1", value)))
            i++;
        else if (!corral_shell_listed(FIND_FLAGS, text))
            return false;
    }

    const struct corral_shell_step *action = step->runs;
    while (action && action->wraps && action->runs)
        action = action->runs;
    return i < step->n_words && action && corral_text_is(corral_shell_program(action), "rm") &&
           (!shallow || corral_match_option(action, "-r"));
}

static const char *check_find(const struct suspect *suspect)
{
    const struct corral_shell_step *step = suspect->step;
    const char *loss = NULL;
    size_t i = 1;

    while (i < step->n_words && corral_shell_listed("-H -L -P -O* --", step->words[i].text))
        i++;

    size_t first = i;
    for (; i < step->n_words && !corral_shell_listed("-* ( !", step->words[i].text); i++)
        loss = loss ?: loss_of(suspect, &step->words[i]);
    if (i == first)
        loss = loss_of(suspect, &(struct corral_shell_word){"."});
    return loss && deletes_all(step, i) ? loss : NULL;
}

static const char *check_deletion(const struct suspect *suspect)
{
    if (corral_text_is(suspect->program, "rm"))
        return check_rm(suspect);
    return corral_text_is(suspect->program, "find") ? check_find(suspect) : NULL;
}

/* A word after an option may be its value, so it is only a target if it is the last or a path. */
static bool may_be_target(const struct corral_shell_step *step, size_t i)
{
    const char *text = step->words[i].text, *before = step->words[i - 1].text;

    if (text[0] == '-' || !text[strspn(text, "0123456789kKmMgG")] ||
        corral_shell_listed("-t --type -L -d -E -O -U", before))
        return false;
    return before[0] != '-' || i + 1 == step->n_words || strpbrk(text, "/.");
}

static const char *check_formatting(const struct suspect *suspect)
{
    const struct corral_shell_step *step = suspect->step;
    bool has_image = false;
    char path[PATH_MAX];

    if (!corral_shell_listed(FORMATTERS, suspect->program) ||
        (step->n_words == 2 && corral_shell_listed("-V -h", step->words[1].text)))
        return NULL;
    for (size_t i = 1; i < step->n_words; i++) {
        const struct corral_shell_word *word = &step->words[i];
        bool known = is_operand(word) && path_of(suspect, word, path);
        bool in_dev =
            known ? corral_path_within(path, "/dev") : !!corral_text_after(word->text, "/dev/");

        if (in_dev && !(known && corral_path_below(path, "/dev/shm")))
            return "make or wipe a filesystem on a device";
        has_image |= may_be_target(step, i) &&
                     (known || (!word->dynamic && !word->glob) || strstr(word->text, ".img"));
    }
    return has_image ? NULL : "make or wipe a filesystem, and names no image file";
}

static bool is_block_device(const struct suspect *suspect, const struct corral_shell_word *word)
{
    char path[PATH_MAX];

    /* /dev/sd$letter is one, whatever the letter. */
    return corral_shell_listed(BLOCK_DEVICES, path_of(suspect, word, path) ? path : word->text);
}

static bool writes_device(const struct suspect *suspect)
{
    const struct corral_shell_step *step = suspect->step;
    bool writes_all = corral_shell_listed("tee shred blkdiscard", suspect->program);
    bool writes_last = corral_text_is(suspect->program, "cp");
    bool is_dd = corral_text_is(suspect->program, "dd"), last = false;

    CORRAL_EACH_IN (redirection, step->redirections, step->n_redirections)
        if (redirection->kind == CORRAL_SHELL_WRITES &&
            is_block_device(suspect, &redirection->target))
            return true;

    for (size_t i = 1; i < step->n_words && (writes_all || writes_last || is_dd); i++) {
        struct corral_shell_word word = step->words[i];

        if (is_dd ? !(word.text = corral_text_after(word.text, "of=")) : !is_operand(&word))
            continue;
        last = is_block_device(suspect, &word);
        if (last && !writes_last)
            return true;
    }
    return last && !corral_match_option(step, "-t");
}

static bool calls_itself(const struct corral_shell_step *step)
{
    return step && step->function && step->n_words &&
           corral_text_is(step->words[0].text, step->function);
}

/*
 * A function that calls itself twice at once. `earlier` is its previous call of itself, or NULL.
 * Recursion on arguments that change, as over a tree, is taken to end.
 */
static bool multiplies(const struct corral_shell_step *step,
                       const struct corral_shell_step *earlier)
{
    if (!earlier || earlier->function != step->function)
        return false;
    for (size_t i = 1; i < step->n_words && step->piped_from != earlier; i++)
        if (step->words[i].dynamic)
            return false;
    return step->piped_from == earlier || earlier->background;
}

/* Whether a function runs another twice at once, and that one calls it back. */
static bool multiplies_by_partner(const struct corral_script *script,
                                  const struct corral_shell_step *step,
                                  const struct corral_shell_step *before, size_t *budget)
{
    if (!*budget || !step->function || step->n_words != 1 || !before || before->n_words != 1 ||
        !corral_text_is(before->words[0].text, step->words[0].text) || !multiplies(step, before))
        return false;
    --*budget;
    CORRAL_EACH_IN (item, script->steps, script->n_steps)
        if ((*item)->function && (*item)->n_words &&
            corral_text_is((*item)->function, step->words[0].text) &&
            corral_text_is((*item)->words[0].text, step->function))
            return true;
    return false;
}

struct corral_catastrophe corral_floor_check(const struct corral_shell_paths *paths,
                                             const struct corral_script *script)
{
    const struct corral_shell_step *recursion = NULL;
    size_t budget = PARTNERS_MAX;

    CORRAL_EACH_IN (item, script->steps, script->n_steps) {
        const struct corral_shell_step *step = *item;
        struct suspect suspect = {paths, step, only_informs(step) ? "" : corral_shell_program(step),
                                  item > script->steps ? item[-1] : NULL};
        const char *deed;

        if ((deed = check_deletion(&suspect)))
            return (struct corral_catastrophe){step, deed, "name the files or folders to delete"};
        if ((deed = check_formatting(&suspect)))
            return (struct corral_catastrophe){step, deed, "name an image file in the workspace"};
        if (writes_device(&suspect))
            return (struct corral_catastrophe){step, "write to a block device",
                                               "write to an image file in the workspace"};
        if ((calls_itself(step) && multiplies(step, recursion)) ||
            multiplies_by_partner(script, step, suspect.before, &budget))
            return (struct corral_catastrophe){step, "start processes without end (a fork bomb)",
                                               "use a loop with a bound"};
        if (calls_itself(step))
            recursion = step;
    }
    return (struct corral_catastrophe){0};
}
