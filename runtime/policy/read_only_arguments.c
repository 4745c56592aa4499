/*
 * It reads the words as the program would. Each function that returns text returns an objection,
 * or NULL if it has none.
 */
#include "policy/read_only_arguments.h"

#include <string.h>

#include "base/text.h"
#include "policy/read_only_sed.h"

#define DIGITS "0123456789"

struct reading {
    struct corral_arena *arena;
    const struct corral_reader *reader;
    const struct corral_shell_word *next, *end;
    size_t n_operands;
    bool options_ended, listing;
    bool scripted; /* By sed's -e, or a shell's -c. */
};

/* One option, as it was given and as a list has it. */
struct option {
    const char *name;
    size_t length;
    char takes; /* '=', '?' or NUL. */
    const char *only;
    size_t only_length;
};

/* Moves to the next word of a list, and returns its length, which is 0 at the end. */
static size_t next_entry(const char **entry, size_t length)
{
    if (!*entry)
        return 0;
    *entry += length;
    *entry += strspn(*entry, " ");
    return strcspn(*entry, " ");
}

bool corral_reader_lists(const char *list, const char *text, size_t length)
{
    for (size_t n = 0; (n = next_entry(&list, n));)
        if (n == length && memcmp(list, text, n) == 0)
            return true;
    return false;
}

const struct corral_reader *corral_reader_find(const struct corral_readers *readers,
                                               const char *name)
{
    CORRAL_EACH_IN (reader, readers->rows, readers->count)
        if (corral_text_is(reader->name, name))
            return reader;
    return NULL;
}

static bool has_clusters(const struct corral_reader *reader)
{
    return reader->grammar == CORRAL_READER_GETOPT || reader->grammar == CORRAL_READER_GIT;
}

/* Whether some argument could make it do more than read. */
static bool is_delicate(const struct corral_reader *reader)
{
    return reader->mutating || reader->limited || reader->lead != CORRAL_READER_ANYTHING;
}

static bool look_up(const struct corral_reader *reader, const char *list, struct option *option)
{
    bool letter = has_clusters(reader) && option->name[1] != '-';

    for (size_t n = 0; (n = next_entry(&list, n));) {
        size_t length = strcspn(list, "=? ");

        if (letter ? list[1] != '-' && memchr(list + 1, option->name[1], length - 1)
                   : length == option->length && memcmp(list, option->name, length) == 0) {
            option->takes = (char)(length < n ? list[length] : 0);
            option->only = list + length + (length < n);
            option->only_length = (size_t)(list + n - option->only);
            return true;
        }
    }
    return false;
}

static const char *object(const struct reading *r, const char *word, const char *complaint)
{
    return corral_arena_printf(r->arena, "%s is given %s, which %s", r->reader->name,
                               corral_text_quote(r->arena, word), complaint);
}

static bool is_option(const char *text)
{
    return text[0] == '-' && text[1];
}

/* bash's %n assigns to a variable, which may be PATH. */
static bool format_assigns(const char *format)
{
    while ((format = strchr(format, '%'))) {
        format += 1 + strspn(format + 1, DIGITS "#'+-.* Lhjltz");
        if (*format == 'n')
            return true;
        format += *format == '%';
    }
    return false;
}

/* These formats of git's run gpg. */
static bool checks_signatures(const char *format)
{
    for (const char *at = format; (at = strchr(at, '%'));) {
        at += 1 + strspn(at + 1, "+- (*");
        if (*at == 'G' || corral_text_after(at, "signature"))
            return true;
    }
    return false;
}

static const char *judge_script(const struct reading *r, const struct corral_shell_word *word,
                                const char *script)
{
    if (word->glob || word->tilde || !corral_sed_only_prints(script))
        return object(r, script, "is not a script that is known only to print");
    return NULL;
}

/* `attached` is the value in the option's own word, or NULL. */
static const char *read_value(struct reading *r, const struct option *option, const char *attached)
{
    const char *value = attached;

    if (!value && option->takes == '=' && r->next < r->end) {
        value = r->next++->text;
        /* So that no harm follows if some version of the program takes no value here. */
        if (is_delicate(r->reader) && is_option(value) && !strchr(DIGITS, value[1]))
            return object(r, value, "could be a value or an option");
        if (is_delicate(r->reader) && r->next[-1].glob)
            return object(r, value, "could become several words");
    }
    if (!value)
        return NULL;
    if (option->only_length && (strlen(value) != option->only_length ||
                                memcmp(value, option->only, option->only_length) != 0))
        return object(r, value, "is not known to be harmless");
    if (r->reader->grammar == CORRAL_READER_GIT && checks_signatures(value))
        return object(r, value, "runs another program");
    if (r->reader->lead == CORRAL_READER_SED_SCRIPT) {
        r->scripted = true;
        return judge_script(r, &r->next[-1], value);
    }
    return NULL;
}

static const char *admit(struct reading *r, struct option *option)
{
    const struct corral_reader *reader = r->reader;

    if (look_up(reader, reader->listing, option))
        r->listing = true;
    if (reader->lead == CORRAL_READER_SHELL_SCRIPT && option->name[1] == 'c')
        r->scripted = true;
    if (look_up(reader, reader->harmless, option))
        return NULL;
    return object(r, corral_arena_strndup(r->arena, option->name, option->length),
                  look_up(reader, reader->mutating, option)
                      ? "can change something or run another program"
                      : "is not known to be harmless");
}

static const char *read_cluster(struct reading *r, const char *text)
{
    const char *objection;

    if (!text[1 + strspn(text + 1, DIGITS)] && corral_reader_lists(r->reader->harmless, "-#", 2))
        return NULL;
    for (const char *at = text + 1; *at; at++) {
        const char name[] = {'-', *at, 0};
        struct option option = {name, 2};

        if ((objection = admit(r, &option)))
            return objection;
        if (option.takes)
            return read_value(r, &option, at[1] ? at + 1 : NULL);
    }
    return NULL;
}

static const char *read_option(struct reading *r, const struct corral_shell_word *word)
{
    const char *text = word->text, *objection;
    const char *equals = text[1] == '-' ? strchr(text, '=') : NULL;
    struct option option = {text, equals ? (size_t)(equals - text) : strlen(text)};

    /* Whatever --name=* matches is the same option. */
    if (word->glob && !equals && is_delicate(r->reader))
        return object(r, text, "could become another option");
    if (has_clusters(r->reader) && text[1] != '-')
        return read_cluster(r, text);
    if ((objection = admit(r, &option)))
        return objection;
    if (equals && !option.takes)
        return object(r, text, "is not known to be harmless");
    return read_value(r, &option, equals ? equals + 1 : NULL);
}

/* The rest of the words are read by the subcommand's row. Its name is two words, or else one. */
static const char *enter_subcommand(struct reading *r, const char *text)
{
    const char *name = corral_arena_printf(r->arena, "%s %s", r->reader->name, text);
    const struct corral_reader *found = NULL;

    if (r->next < r->end)
        found = corral_reader_find(&corral_readers,
                                   corral_arena_printf(r->arena, "%s %s", name, r->next->text));
    if (found)
        r->next++;
    else
        found = corral_reader_find(&corral_readers, name);
    if (!found || strchr(text, ' '))
        return object(r, text, "is not known only to read");
    *r = (struct reading){r->arena, found, r->next, r->end};
    return NULL;
}

static const char *judge_lead(struct reading *r, const struct corral_shell_word *word)
{
    const char *text = word->text;

    if (r->reader->lead == CORRAL_READER_SED_SCRIPT)
        return r->scripted ? NULL : judge_script(r, word, text);
    if (word->glob || word->tilde)
        return object(r, text, "the shell would expand");

    switch (r->reader->lead) {
    case CORRAL_READER_SUBCOMMAND:
        return enter_subcommand(r, text);
    case CORRAL_READER_PRINTF_FORMAT:
        return format_assigns(text) ? object(r, text, "sets a variable") : NULL;
    case CORRAL_READER_DATE_FORMAT:
        return text[0] == '+' ? NULL : object(r, text, "would set the clock");
    case CORRAL_READER_GIT_KEY:
        return r->listing || strchr(text, '.') ? NULL : object(r, text, "is not a key");
    case CORRAL_READER_SHELL_SCRIPT:
        return r->scripted && !strchr("+-", text[0]) ? NULL
                                                     : object(r, text, "is not a script after -c");
    default: /* To env, "-" is -i. */
        return text[0] == '-' ? object(r, text, "is not known to be harmless") : NULL;
    }
}

static const char *read_operand(struct reading *r, const struct corral_shell_word *word)
{
    const struct corral_reader *reader = r->reader;
    bool shielded = r->options_ended && reader->grammar == CORRAL_READER_GETOPT;
    struct option option = {word->text, strlen(word->text)};

    if (reader->grammar == CORRAL_READER_FREE && look_up(reader, reader->mutating, &option))
        return admit(r, &option);
    if (reader->grammar == CORRAL_READER_GIT && is_option(word->text))
        return object(r, word->text, "could be an operand or an option");
    if (word->glob && is_delicate(reader) && !shielded && strchr("*?[-", word->text[0]))
        return object(r, word->text, "could match a file that is named like an option");

    r->n_operands++;
    r->options_ended |= reader->ordered;
    if (reader->limited && !r->listing) {
        if (r->n_operands > reader->max_operands)
            return object(r, word->text, "is one operand more than it only reads with");
        if (word->glob)
            return object(r, word->text, "could become several words");
    }
    return r->n_operands == 1 && reader->lead != CORRAL_READER_ANYTHING ? judge_lead(r, word)
                                                                        : NULL;
}

const char *corral_reader_objection(struct corral_arena *arena, const struct corral_reader *reader,
                                    const struct corral_shell_word *words, size_t n_words)
{
    struct reading r = {arena, reader, words, words + n_words};
    const char *objection = NULL;

    CORRAL_EACH_IN (word, words, n_words)
        if (word->dynamic && is_delicate(reader))
            return object(&r, word->text, "could become any words at all");

    while (!objection && r.next < r.end) {
        const struct corral_shell_word *word = r.next++;

        if (r.options_ended || r.reader->grammar == CORRAL_READER_FREE || !is_option(word->text))
            objection = read_operand(&r, word);
        else if (has_clusters(r.reader) && corral_text_is(word->text, "--"))
            r.options_ended = true;
        else
            objection = read_option(&r, word);
    }
    if (!objection && r.reader->lead == CORRAL_READER_SHELL_SCRIPT && !r.n_operands)
        return corral_arena_printf(arena, "%s has no script after -c", reader->name);
    return objection;
}
