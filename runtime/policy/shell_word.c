/*
 * One word of shell: its quotes are removed, and the commands substituted into it become steps.
 */
#include <ctype.h>
#include <string.h>

#include "policy/shell_reader.h"

/* A word in the making. Its text is the end of the reader's `pending`. */
struct draft {
    struct corral_shell_reader *reader;
    size_t start;
    bool dynamic, splits, glob;
    bool subscript;                    /* It has a [ outside its expansions. */
    bool bracket, brace, alternatives; /* An unquoted [, a {, and a comma or ".." after that. */
};

static void read_expansion(struct draft *draft, bool quoted);

static struct draft begin(struct corral_shell_reader *reader)
{
    return (struct draft){reader, reader->pending.end};
}

static void put(struct draft *draft, const char *text, size_t length)
{
    struct corral_shell_reader *reader = draft->reader;

    draft->subscript |= length && memchr(text, '[', length);
    if (length && corral_shell_spend(reader, length, 0) &&
        corral_buffer_append(&reader->pending, text, length) < 0)
        reader->arena->failed = true;
}

static void copy_byte(struct draft *draft)
{
    if (corral_shell_peek(draft->reader))
        put(draft, draft->reader->at++, 1);
}

static void discard(struct draft *draft)
{
    draft->reader->pending.end = draft->start;
}

static struct corral_shell_word finish(struct draft *draft)
{
    struct corral_shell_reader *reader = draft->reader;
    size_t length = reader->pending.end - draft->start;
    const char *text = length ? (char *)reader->pending.data + draft->start : "";
    /* A word that a limit cut short must not pass for a shorter one. */
    bool whole = corral_shell_spend(reader, 0, 1);

    reader->absorbs |= draft->glob || (draft->subscript && length > 2);
    discard(draft);
    return (struct corral_shell_word){
        .text = whole ? corral_arena_strndup(reader->arena, text, length) : "$@",
        .dynamic = draft->dynamic || !whole,
        .single = draft->dynamic && !draft->splits && whole,
        .glob = draft->glob,
        .rehomed = reader->scope.rehomed,
    };
}

static void expect(struct corral_shell_reader *reader, const char *closer)
{
    if (!corral_shell_take(reader, closer))
        corral_shell_syntax_error(reader);
}

static void read_single_quotes(struct draft *draft)
{
    struct corral_shell_reader *reader = draft->reader;
    size_t length = strcspn(reader->at, "'");

    put(draft, reader->at, length);
    reader->at += length;
    expect(reader, "'");
}

static unsigned read_number(struct corral_shell_reader *reader, unsigned base, int most)
{
    static const char digits[] = "0123456789abcdef";
    unsigned value = 0;

    for (const char *digit;
         most-- && (digit = memchr(digits, tolower((unsigned char)*reader->at), base));
         reader->at++)
        value = value * base + (unsigned)(digit - digits);
    return value;
}

/* After a backslash in $' '. Returns the byte, or -1 if the backslash stands for itself. */
static int read_escape(struct corral_shell_reader *reader)
{
    static const char letters[] = "abeEfnrtv\\'\"?", bytes[] = "\a\b\033\033\f\n\r\t\v\\'\"?";
    const char c = *reader->at, *letter = c ? strchr(letters, c) : NULL;

    if (c == '\'' && !reader->scope.bash)
        corral_shell_obscure(reader, "shells differ on where its $'...' ends");
    if (letter) {
        reader->at++;
        return (unsigned char)bytes[letter - letters];
    }
    if (c >= '0' && c <= '7')
        return (int)(read_number(reader, 8, 3) & 0xff);
    if (c && strchr("xuU", c) && isxdigit((unsigned char)reader->at[1])) {
        reader->at++;
        unsigned value = read_number(reader, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8);

        if (c == 'x' || value < 0x80)
            return (int)value;
    }
    if (c && strchr("cxuU", c))
        corral_shell_obscure(reader, "it has an escape in $'...' that is not understood");
    return -1;
}

static void read_escaped_quotes(struct draft *draft)
{
    struct corral_shell_reader *reader = draft->reader;
    bool ended = false; /* A NUL ends the text, though not the quotes. */

    for (char c; (c = corral_shell_peek(reader)) && c != '\'';) {
        reader->at++;
        int byte = c == '\\' ? read_escape(reader) : -1;

        ended |= byte == 0;
        if (!ended)
            put(draft, byte < 0 ? &c : &(char){(char)byte}, 1);
    }
    expect(reader, "'");
}

/* Up to `closer`, which is a double quote, or NUL for a here-document. */
static void read_interpolated(struct draft *draft, char closer)
{
    struct corral_shell_reader *reader = draft->reader;

    for (char c; (c = corral_shell_peek(reader)) && c != closer;) {
        char next = reader->at[1];

        if (c == '$' || c == '`') {
            read_expansion(draft, true);
        } else if (!corral_shell_take(reader, "\\\n")) {
            reader->at += c == '\\' && next && (next == closer || strchr("$`\\", next));
            copy_byte(draft);
        }
    }
}

/* Reads a quoted part, an expansion or an escaped byte, if one comes next. */
static bool read_special(struct draft *draft)
{
    struct corral_shell_reader *reader = draft->reader;
    const char *start = reader->at;

    if (corral_shell_take(reader, "\\\n"))
        return true;
    if (corral_shell_take(reader, "\\")) {
        copy_byte(draft);
    } else if (corral_shell_take(reader, "'")) {
        read_single_quotes(draft);
    } else if (corral_shell_take(reader, "$'")) {
        reader->script.ambiguous |= !reader->scope.bash;
        read_escaped_quotes(draft);
    } else if (corral_shell_take(reader, "\"") || corral_shell_take(reader, "$\"")) {
        reader->script.ambiguous |= !reader->scope.bash && reader->at - start == 2;
        read_interpolated(draft, '"');
        expect(reader, "\"");
    } else if (*reader->at == '$' || *reader->at == '`') {
        read_expansion(draft, false);
    } else {
        return false;
    }
    return true;
}

static void read_backquotes(struct corral_shell_reader *reader, bool quoted)
{
    struct corral_shell_scope outer = reader->scope;
    struct draft inner = begin(reader);

    for (char c; (c = corral_shell_peek(reader)) && c != '`'; copy_byte(&inner))
        if (c == '\\' && reader->at[1] && strchr(quoted ? "$`\\\"" : "$`\\", reader->at[1]))
            reader->at++;
    expect(reader, "`");

    reader->absorbs = true;
    reader->scope.within = reader->step;
    corral_shell_read_text(reader, finish(&inner).text);
    reader->scope = outer;
}

/* After "${": a name or a number, with at most a default, or a pattern to remove or replace. */
static bool is_plain_parameter(const char *text)
{
    const char *name = text + (*text == '#');
    const char *after = name + (corral_shell_name_length(name) ?: strspn(name, "0123456789"));

    if (after == name || !*after)
        return false;
    return *after == ':' ? after[1] == '-' || after[1] == '+' : strchr("}#%/-+", *after) != NULL;
}

/* After "${": indirection, or a subscript or an offset that is more than digits. */
static bool evaluates_parameter(const char *text)
{
    const char *name = text + (*text == '#' || *text == '!');
    const char *after = name + (corral_shell_name_length(name) ?: strspn(name, "0123456789@*"));

    if (*after == '[') {
        after += 1 + strspn(after + 1, "0123456789@*-");
        if (*after++ != ']')
            return true;
    } else if (*text == '!' && after > name) {
        return true;
    }
    return *after == ':' && !strchr("-+?=", after[1]) &&
           after[strspn(after, "0123456789:- ")] != '}';
}

/* After "${". */
static void read_parameter(struct corral_shell_reader *reader, bool quoted)
{
    const char *after = reader->at + corral_shell_name_length(reader->at);
    struct draft inner = begin(reader);

    reader->script.computes |= !is_plain_parameter(reader->at);
    reader->evaluates |= evaluates_parameter(reader->at);
    if (after[*after == ':'] == '=' && reader->step)
        corral_shell_assign(reader, reader->step, reader->at);
    if (strchr(" \t\n|(", *reader->at) || strncmp(after, "@P", 2) == 0)
        corral_shell_obscure(reader, "it has an expansion that can run commands");

    for (char c; (c = corral_shell_peek(reader)) && c != '}';) {
        /* Within double quotes, a single quote stops no substitution, but may hide the brace. */
        if (quoted && c == '\'' && reader->at[1 + strcspn(reader->at + 1, "'}\"")] != '\'' &&
            reader->at[1] != '}')
            corral_shell_obscure(reader, "shells differ on where its ${...} ends");
        if (quoted && (c == '$' || c == '`'))
            read_expansion(&inner, true);
        else if (!quoted && (corral_shell_take(reader, "<(") || corral_shell_take(reader, ">(")))
            corral_shell_read_substitution(reader);
        else if ((quoted && c == '\'') || !read_special(&inner))
            reader->at++;
    }
    reader->absorbs |= inner.subscript;
    discard(&inner);
    expect(reader, "}");
}

bool corral_shell_read_arithmetic(struct corral_shell_reader *reader)
{
    const char *start = reader->at;
    struct draft inner = begin(reader);
    size_t open = 0;
    bool has_value = false;

    if (!corral_shell_take(reader, "(("))
        return false;
    reader->script.computes = true;
    for (char c; (c = corral_shell_peek(reader)) && (c != ')' || open);) {
        size_t name = corral_shell_name_length(reader->at);
        const char *after = reader->at + name + (name ? strspn(reader->at + name, " ") : 0);

        if (name && after[0] == '=' && after[1] != '=' && reader->step &&
            corral_shell_spend(reader, name, 1))
            corral_shell_assign(reader, reader->step, reader->at);
        has_value |= name || c == '$' || c == '`';
        open = open + (c == '(') - (c == ')');
        if (c == '$' || c == '`')
            read_expansion(&inner, true);
        else
            reader->at += name ?: 1;
    }
    discard(&inner);
    if (corral_shell_take(reader, "))")) {
        reader->evaluates |= has_value;
        return true;
    }

    /* What is read twice is paid for twice, which keeps the whole linear. */
    corral_shell_spend(reader, (size_t)(reader->at - start), 0);
    reader->at = start;
    return false;
}

/* After "$". Returns false if that stands for itself. */
static bool read_dollar(struct corral_shell_reader *reader, bool quoted)
{
    while (corral_shell_take(reader, "\\\n"))
        continue;

    size_t name = corral_shell_name_length(reader->at);
    if (corral_shell_read_arithmetic(reader))
        return true;
    if (corral_shell_take(reader, "("))
        corral_shell_read_substitution(reader);
    else if (corral_shell_take(reader, "{"))
        read_parameter(reader, quoted);
    else if (*reader->at == '[')
        corral_shell_syntax_error(reader);
    else if (name || (*reader->at && strchr("0123456789@*#?-$!", *reader->at)))
        reader->at += name ?: 1;
    else
        return false;
    return true;
}

/* At "$" or a backquote. The text is kept as it was written. */
static void read_expansion(struct draft *draft, bool quoted)
{
    struct corral_shell_reader *reader = draft->reader;
    const char *start = reader->at;
    bool expands = true, subscript = draft->subscript;

    if (!corral_shell_descend(reader))
        return;
    if (*reader->at++ == '`')
        read_backquotes(reader, quoted);
    else
        expands = read_dollar(reader, quoted);
    reader->depth--;

    size_t length = expands ? (size_t)(reader->at - start) : 1;
    put(draft, start, length);
    draft->subscript = subscript;
    draft->dynamic |= expands;
    draft->splits |= expands && (!quoted || (start[1] != '(' && memchr(start, '@', length)));
}

static void read_plain(struct draft *draft)
{
    const char *at = draft->reader->at;

    draft->glob |= *at == '*' || *at == '?' || (*at == ']' && draft->bracket);
    draft->bracket |= *at == '[';
    draft->brace |= *at == '{';
    draft->alternatives |= draft->brace && (*at == ',' || (at[0] == '.' && at[1] == '.'));
    if (*at == '}' && draft->alternatives)
        draft->dynamic = draft->splits = true;
    copy_byte(draft);
}

static bool at_process(const struct corral_shell_reader *reader)
{
    return (reader->at[0] == '<' || reader->at[0] == '>') && reader->at[1] == '(';
}

bool corral_shell_at_word(const struct corral_shell_reader *reader)
{
    char c = corral_shell_peek(reader);

    return c && (!strchr(" \t\n;&|()<>", c) || at_process(reader));
}

struct corral_shell_word corral_shell_read_word(struct corral_shell_reader *reader)
{
    struct draft draft = begin(reader);
    bool tilde = *reader->at == '~';

    while (corral_shell_at_word(reader)) {
        const char *start = reader->at;

        if (at_process(reader)) {
            reader->at += 2;
            corral_shell_read_substitution(reader);
            put(&draft, start, (size_t)(reader->at - start));
            draft.dynamic = true;
        } else if (!read_special(&draft)) {
            read_plain(&draft);
        }
    }

    struct corral_shell_word word = finish(&draft);
    word.tilde = tilde && word.text[0] == '~';
    return word;
}

struct corral_shell_word corral_shell_expand(struct corral_shell_reader *reader, const char *text)
{
    struct draft draft = begin(reader);
    const char *outer = reader->at;

    reader->at = text;
    read_interpolated(&draft, '\0');
    reader->at = outer;
    return finish(&draft);
}
