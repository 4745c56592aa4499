/*
 * libvterm's encoder is not used: it sends C-i, C-m and C-[ as "CSI u" sequences, which a program
 * that believes TERM does not understand.
 */
#include "terminal/keys.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "terminal/screen.h"

/* One more than their sum is the number that xterm puts in a sequence. */
enum { SHIFT = 1, META = 2, CONTROL = 4 };

enum { ENCODING_MAX = 16 };

enum form {
    PLAIN,    /* The byte `code`. */
    CURSOR,   /* CSI `code`, or SS3 `code` if the program has asked for that. */
    FUNCTION, /* SS3 `code`. */
    NUMBERED, /* CSI `code` ~. */
    KEYPAD,   /* The byte `code`, or SS3 and a letter if the program has asked for that. */
};

static const struct key {
    const char *names[4];
    enum form form;
    char code;
    unsigned implied;
} keys[] = {
    {{"Enter", "Return"}, PLAIN, '\r'},
    {{"Tab"}, PLAIN, '\t'},
    {{"BackTab", "BTab"}, PLAIN, '\t', SHIFT},
    {{"Escape", "Esc"}, PLAIN, '\033'},
    {{"Backspace", "BSpace"}, PLAIN, '\177'},
    {{"Space"}, PLAIN, ' '},
    {{"Up", "ArrowUp"}, CURSOR, 'A'},
    {{"Down", "ArrowDown"}, CURSOR, 'B'},
    {{"Right", "ArrowRight"}, CURSOR, 'C'},
    {{"Left", "ArrowLeft"}, CURSOR, 'D'},
    {{"Home"}, CURSOR, 'H'},
    {{"End"}, CURSOR, 'F'},
    {{"Insert", "Ins", "IC"}, NUMBERED, 2},
    {{"Delete", "Del", "DC"}, NUMBERED, 3},
    {{"PageUp", "PgUp", "PPage"}, NUMBERED, 5},
    {{"PageDown", "PgDn", "NPage"}, NUMBERED, 6},
    {{"F1"}, FUNCTION, 'P'},
    {{"F2"}, FUNCTION, 'Q'},
    {{"F3"}, FUNCTION, 'R'},
    {{"F4"}, FUNCTION, 'S'},
    {{"F5"}, NUMBERED, 15},
    {{"F6"}, NUMBERED, 17},
    {{"F7"}, NUMBERED, 18},
    {{"F8"}, NUMBERED, 19},
    {{"F9"}, NUMBERED, 20},
    {{"F10"}, NUMBERED, 21},
    {{"F11"}, NUMBERED, 23},
    {{"F12"}, NUMBERED, 24},
    {{"KPEnter"}, KEYPAD, '\r'},
};

static const struct modifier {
    const char *name;
    unsigned bit;
} modifiers[] = {
    {"C", CONTROL}, {"Ctrl", CONTROL}, {"Control", CONTROL}, {"M", META},
    {"Meta", META}, {"Alt", META},     {"S", SHIFT},         {"Shift", SHIFT},
};

static int append(struct corral_buffer *out, const void *data, size_t size,
                  struct corral_error *err)
{
    return corral_buffer_append(out, data, size) < 0 ? CORRAL_FAIL_MEMORY(err) : 0;
}

/* Returns the rest of the name. */
static const char *read_modifiers(const char *name, unsigned *held)
{
    size_t length = strcspn(name, "-+");

    if (name[0] == '^' && name[1]) {
        *held |= CONTROL;
        return name + 1;
    }
    CORRAL_EACH (modifier, modifiers) {
        if (name[length] && name[length + 1] && !(*held & modifier->bit) &&
            strlen(modifier->name) == length && strncasecmp(name, modifier->name, length) == 0) {
            *held |= modifier->bit;
            return read_modifiers(name + length + 1, held);
        }
    }
    return name;
}

static bool is_one_character(const char *name)
{
    size_t starts = 0;

    for (const char *c = name; *c; c++)
        starts += (*c & 0xc0) != 0x80;
    return starts == 1 && strlen(name) <= CORRAL_UTF8_MAX;
}

static int find_key(const char *name, struct key *ret_key, struct corral_error *err)
{
    struct corral_guess guess = {.word = name};

    if (strlen(name) == 3 && strncasecmp(name, "KP", 2) == 0 && name[2] >= '*' && name[2] <= '9') {
        *ret_key = (struct key){.form = KEYPAD, .code = name[2]};
        return 0;
    }
    CORRAL_EACH (key, keys) {
        for (const char *const *known = key->names; *known; known++) {
            if (strcasecmp(name, *known) == 0) {
                *ret_key = *key;
                return 0;
            }
            corral_guess_offer(&guess, *known);
        }
    }

    corral_error_fill(err, CORRAL_ERROR_USAGE, EINVAL, NULL, "unknown key \"%.64s\"", name);
    corral_error_advise(err, "the nearest known key is \"%s\"; to type the word, send it as text",
                        guess.nearest);
    return corral_error_code(err);
}

/* The byte that Control makes of a character, or -1. */
static int control_code(char character)
{
    static const char digits[] = "\000\033\034\035\036\037\177";

    if (character == ' ' || (character >= '@' && character <= '~'))
        return character & 0x1f;
    if (character >= '2' && character <= '8')
        return digits[character - '2'];
    if (character == '/' || character == '-')
        return 0x1f;
    return character == '?' ? 0x7f : -1;
}

static int encode_character(const char *character, unsigned held, struct corral_buffer *out,
                            struct corral_error *err)
{
    char text[ENCODING_MAX] = "\033", *start = text + 1;
    size_t size = (size_t)(stpcpy(start, character) - start);
    int control = control_code(*start);

    if ((held & CONTROL) && control < 0)
        return CORRAL_FAIL(err, USAGE, EINVAL, "use C- with a letter, or one of @[\\]^_?/",
                           "a terminal has no code for Control with \"%s\"", character);
    if ((held & (SHIFT | CONTROL)) == SHIFT && !isalpha((unsigned char)*start))
        return CORRAL_FAIL(err, USAGE, EINVAL, "name the character that Shift would give",
                           "Shift with \"%s\" depends on the keyboard", character);

    if (held & CONTROL)
        *start = (char)control;
    else if (held & SHIFT)
        *start = (char)toupper((unsigned char)*start);
    return held & META ? append(out, text, size + 1, err) : append(out, start, size, err);
}

static size_t spell_plain(char code, unsigned held, unsigned modes, char *text)
{
    char *end = stpcpy(text, held & META ? "\033" : "");

    if (code == '\t' && (held & SHIFT))
        end = stpcpy(end, "\033[Z");
    else if (code == '\r' && (modes & CORRAL_MODE_NEWLINE))
        end = stpcpy(end, "\r\n");
    else if (code == '\177' && (held & CONTROL))
        *end++ = '\b';
    else if (code == ' ' && (held & CONTROL))
        *end++ = '\0';
    else
        *end++ = code;
    return (size_t)(end - text);
}

static size_t spell(struct key key, unsigned held, unsigned modes, char text[ENCODING_MAX])
{
    if (key.form == PLAIN || (key.form == KEYPAD && (held || !(modes & CORRAL_MODE_KEYPAD))))
        return spell_plain(key.code, held, modes, text);

    if (key.form == KEYPAD)
        snprintf(text, ENCODING_MAX, "\033O%c", key.code + 0x40);
    else if (key.form == NUMBERED && held)
        snprintf(text, ENCODING_MAX, "\033[%d;%c~", key.code, '1' + held);
    else if (key.form == NUMBERED)
        snprintf(text, ENCODING_MAX, "\033[%d~", key.code);
    else if (held)
        snprintf(text, ENCODING_MAX, "\033[1;%c%c", '1' + held, key.code);
    else if (key.form == FUNCTION || (modes & CORRAL_MODE_CURSOR_KEYS))
        snprintf(text, ENCODING_MAX, "\033O%c", key.code);
    else
        snprintf(text, ENCODING_MAX, "\033[%c", key.code);
    return strlen(text);
}

static int encode_key(const char *name, unsigned modes, struct corral_buffer *out,
                      struct corral_error *err)
{
    char text[ENCODING_MAX];
    unsigned held = 0;
    struct key key;

    name = read_modifiers(name, &held);
    if (is_one_character(name))
        return encode_character(name, held, out, err);

    int r = find_key(name, &key, err);
    return r < 0 ? r : append(out, text, spell(key, held | key.implied, modes, text), err);
}

/* Taking one closing bracket out can join the halves of another, so look after every byte. */
static size_t without_closing_bracket(const uint8_t *text, size_t size)
{
    static const char *const brackets[] = {"\033[201~", "\302\233201~"};

    CORRAL_EACH (bracket, brackets) {
        size_t length = strlen(*bracket);

        if (size >= length && memcmp(text + size - length, *bracket, length) == 0)
            return size - length;
    }
    return size;
}

static int encode_paste(const char *text, bool bracketed, struct corral_buffer *out,
                        struct corral_error *err)
{
    int r = bracketed ? append(out, "\033[200~", 6, err) : 0;
    if (r < 0)
        return r;

    uint8_t *room = corral_buffer_reserve(out, strlen(text));
    size_t size = 0;
    if (!room)
        return CORRAL_FAIL_MEMORY(err);

    for (; *text; text++) {
        if (text[0] != '\r' || text[1] != '\n')
            room[size++] = *text == '\n' ? '\r' : (uint8_t)*text;
        if (bracketed && *text == '~')
            size = without_closing_bracket(room, size);
    }
    out->end += size;
    return bracketed ? append(out, "\033[201~", 6, err) : 0;
}

int corral_keys_encode(const Corral__Keystroke *keystroke, unsigned modes,
                       struct corral_buffer *out, struct corral_error *err)
{
    switch (keystroke->kind_case) {
    case CORRAL__KEYSTROKE__KIND_TEXT:
        return append(out, keystroke->text.data, keystroke->text.len, err);
    case CORRAL__KEYSTROKE__KIND_PASTE:
        return encode_paste(keystroke->paste, modes & CORRAL_MODE_PASTE_BRACKETS, out, err);
    case CORRAL__KEYSTROKE__KIND_KEY:
        return encode_key(keystroke->key, modes, out, err);
    default:
        return CORRAL_FAIL(err, USAGE, EINVAL, "give it text, a paste or a key",
                           "a keystroke is empty");
    }
}
