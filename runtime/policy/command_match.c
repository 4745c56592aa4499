/*
 * A loose match knows little about each program, so it leans towards matching: a word after an
 * option that it does not know is tried both as that option's value and as an operand.
 */
#include "policy/command_match.h"

#include <stdint.h>
#include <string.h>

#include "base/text.h"

/* Programs whose options are whole words after one dash. */
#define UNCLUSTERED "find java go gcc g++ cc c++ clang clang++ terraform tofu openssl ffmpeg"
/* Programs with no subcommand, which treat all operands alike. */
#define UNORDERED "rm rmdir shred chmod chown chgrp cat tee touch kill dd curl wget"
/* The options before git's subcommand that take the next word. No other there does. */
#define GIT_VALUED \
    "-C -c --git-dir --work-tree --namespace --super-prefix --config-env --attr-source"

static const struct synonym {
    const char *programs, *letters, *name;
} synonyms[] = {
    {"rm cp", "rR", "--recursive"},
    {"chmod chown chgrp", "R", "--recursive"},
    {"rm cp mv ln git docker podman npm", "f", "--force"},
    {"rm", "d", "--dir"},
    {"rm cp mv", "v", "--verbose"},
    {"git", "d", "--delete"},
    {"git", "a", "--all"},
    {"sed", "i", "--in-place"},
    {"curl", "X", "--request"},
    {"curl", "k", "--insecure"},
    {"npm pnpm", "g", "--global"},
    {"kubectl helm", "n", "--namespace"},
};

static bool is_literal(const struct corral_shell_word *word)
{
    return !word->dynamic && !word->glob;
}

static bool is_option(const char *text)
{
    return text[0] == '-' && text[1];
}

static bool may_be_several(const struct corral_shell_word *word)
{
    return word->dynamic && !word->single;
}

/* Whether a word can expand to `text`, going by what it starts with and a glob's end. */
static bool may_be(const struct corral_shell_word *word, const char *text)
{
    if (is_literal(word) || may_be_several(word))
        return !is_literal(word);

    size_t fixed = strcspn(word->text, "$`<>{*?[%@"), length = strlen(text);
    const char *star = word->dynamic ? NULL : strrchr(word->text, '*');
    const char *tail = star && !strpbrk(star, "?]") ? star + 1 : "";

    /* With none of those bytes, it holds the text that `xargs -I` replaces. */
    if (!word->text[fixed])
        return true;
    return strncmp(word->text, text, fixed) == 0 && strlen(tail) <= length &&
           corral_text_is(text + length - strlen(tail), tail);
}

/* --name, --name=value, or an abbreviation that does not end between two words of the name. */
static bool spells_name(const char *text, const char *name)
{
    size_t length = strcspn(text, "=");

    return length > 2 && strncmp(text, name, length) == 0 && name[length] != '-';
}

static bool spells_whole(const char *text, const char *option)
{
    const char *rest = corral_text_after(text, option);

    return rest && (!*rest || *rest == '=');
}

static bool spells_letter(const char *text, const char *letters)
{
    return text[1] != '-' && strcspn(text + 1, letters) < strcspn(text + 1, "=");
}

/* `option` is one letter after a dash, or a name after two. */
static bool spells(const char *program, const char *text, const char *option)
{
    bool named = option[1] == '-';

    if (!is_option(text))
        return false;
    if (named ? spells_name(text, option) : spells_letter(text, option + 1))
        return true;
    CORRAL_EACH (synonym, synonyms)
        if ((named ? corral_text_is(option, synonym->name)
                   : !!strchr(synonym->letters, option[1])) &&
            corral_shell_listed(synonym->programs, program))
            return spells_name(text, synonym->name) || spells_letter(text, synonym->letters);
    return false;
}

/* Whether the option in word `i` has this value: "-X POST", "-XPOST" or "--request=POST". */
static bool has_value(const struct corral_shell_step *step, size_t i, const char *value)
{
    const char *text = step->words[i].text, *equals = strchr(text, '=');

    return (equals && corral_text_is(equals + 1, value)) || corral_text_is(text + 2, value) ||
           (i + 1 < step->n_words && corral_text_is(step->words[i + 1].text, value));
}

/* `value` may be NULL. */
static enum corral_match find_option(const struct corral_shell_step *step, const char *option,
                                     const char *value)
{
    const char *program = corral_shell_program(step);
    bool whole = corral_shell_listed(UNCLUSTERED, program);
    enum corral_match match = CORRAL_MATCH_NO;

    for (size_t i = 1; i < step->n_words; i++) {
        const struct corral_shell_word *word = &step->words[i];
        const char *text = word->text;
        /* The letters of a variable's name are not options. */
        bool legible = is_literal(word) || (text[0] == '-' && text[1] == '-');

        /* After an option that may take it as a value, "--" ends nothing. */
        if (corral_text_is(text, "--") &&
            (!is_option(step->words[i - 1].text) || corral_text_is(program, "rm")))
            break;
        if (legible && (whole ? spells_whole(text, option) : spells(program, text, option))) {
            if (!value || has_value(step, i, value))
                return CORRAL_MATCH_YES;
            if (i + 1 < step->n_words && may_be(word + 1, value))
                match = CORRAL_MATCH_MAYBE;
        }
        if (may_be(word, option) || (!legible && text[0] == '-'))
            match = CORRAL_MATCH_MAYBE;
    }
    return match;
}

/* An option as a rule has it, which may be a cluster of letters or hold its value. */
static enum corral_match find_options(const struct corral_shell_step *step, const char *text)
{
    enum corral_match match = CORRAL_MATCH_YES;
    size_t length = strcspn(text, "=");
    char option[64] = "-";

    if (text[1] == '-' || text[length] ||
        corral_shell_listed(UNCLUSTERED, corral_shell_program(step))) {
        memcpy(option, text, CORRAL_MIN(length, sizeof(option) - 1));
        return find_option(step, option, text[length] ? text + length + 1 : NULL);
    }
    for (const char *letter = text + 1; *letter && match; letter++) {
        option[1] = *letter;

        enum corral_match found = find_option(step, option, NULL);
        match = CORRAL_MIN(match, found);
    }
    return match;
}

bool corral_match_option(const struct corral_shell_step *step, const char *option)
{
    return find_option(step, option, NULL) == CORRAL_MATCH_YES;
}

/* Bit N of a set stands for a reading of the words so far in which N operands have matched. */
struct readings {
    const char *operands[64];
    size_t count;
    uint64_t sure, possible;
};

static void read_operand(struct readings *readings, const struct corral_shell_word *word,
                         bool may_be_skipped)
{
    uint64_t sure = 0, possible = 0;

    for (size_t i = 0; i < readings->count; i++) {
        bool same = corral_text_is(word->text, readings->operands[i]);

        sure |= (uint64_t)same << i;
        possible |= (uint64_t)(same || may_be(word, readings->operands[i])) << i;
    }
    /* What is not literal may turn out to be an option. */
    bool may_vanish = may_be_skipped || may_be(word, "-");
    readings->sure = (readings->sure & sure) << 1 | (may_be_skipped ? readings->sure : 0);
    readings->possible =
        (readings->possible & possible) << 1 | (may_vanish ? readings->possible : 0);
}

static enum corral_match find_operands(const struct corral_shell_step *step,
                                       struct readings *readings)
{
    const char *program = corral_shell_program(step);
    bool unordered = corral_shell_listed(UNORDERED, program);
    bool before_subcommand = corral_text_is(program, "git");
    bool options_ended = false, may_be_value = false, is_value = false, maybe = false;

    readings->sure = readings->possible = 1;
    for (size_t i = 1;
         i < step->n_words && readings->possible && !(readings->sure >> readings->count); i++) {
        const struct corral_shell_word *word = &step->words[i];

        maybe |= may_be_several(word);
        if (is_value) {
            maybe |= corral_text_after(word->text, "alias.") != NULL;
            is_value = false;
        } else if (!options_ended && is_option(word->text)) {
            options_ended = corral_text_is(word->text, "--") && !may_be_value;
            is_value = before_subcommand && corral_shell_listed(GIT_VALUED, word->text);
            may_be_value = !before_subcommand && !options_ended && !strchr(word->text, '=');
        } else {
            /* The first of `cargo +nightly publish` is as good as an option. */
            read_operand(readings, word, may_be_value || unordered || word->text[0] == '+');
            before_subcommand = may_be_value = false;
            maybe |= readings->possible >> readings->count;
        }
    }
    if (readings->sure >> readings->count)
        return CORRAL_MATCH_YES;
    return maybe ? CORRAL_MATCH_MAYBE : CORRAL_MATCH_NO;
}

/* Whether the word after an option in a rule is found as that option's value. */
static bool is_found_as_value(const struct corral_shell_step *step, const char *option,
                              const char *value)
{
    return is_option(option) && (option[1] == '-' || !option[2]) &&
           find_option(step, option, value) == CORRAL_MATCH_YES;
}

enum corral_match corral_match_loosely(const struct corral_shell_step *step, char *const *arguments,
                                       size_t count)
{
    enum corral_match match = CORRAL_MATCH_YES, found;
    struct readings readings = {0};
    bool options_ended = false;

    if (corral_match_strictly(step, arguments, count))
        return CORRAL_MATCH_YES;
    for (size_t i = 0; i < count && match; i++) {
        if (corral_text_is(arguments[i], "--")) {
            options_ended = true;
        } else if (!options_ended && is_option(arguments[i])) {
            found = find_options(step, arguments[i]);
            match = CORRAL_MIN(match, found);
        } else if (!i || options_ended ||
                   !is_found_as_value(step, arguments[i - 1], arguments[i])) {
            readings.operands[readings.count++] = arguments[i];
        }
    }
    found = match ? find_operands(step, &readings) : match;
    return CORRAL_MIN(match, found);
}

bool corral_match_strictly(const struct corral_shell_step *step, char *const *arguments,
                           size_t count)
{
    if (step->n_words <= count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!is_literal(&step->words[i + 1]) ||
            !corral_text_is(step->words[i + 1].text, arguments[i]))
            return false;
    return true;
}
