/*
 * Wherever git could read a file in more than one way, it is refused.
 */
#include "policy/git_content.h"

#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "base/endian.h"
#include "base/text.h"

#define BLANKS " \t\n\v\f\r"

/* Any other is the name of a program. */
static const char *const strategies[] = {"ort\n",     "recursive\n", "resolve\n",
                                         "octopus\n", "ours\n",      "subtree\n"};

static const char *const apply_options[] = {
    "'--whitespace=", "'--ignore-", "'--reject'", "'-C", "'-p", "'-q'"};

/* What follows the strategy that the text starts with, or NULL. */
static const char *after_strategy(const char *text)
{
    CORRAL_EACH (strategy, strategies)
        if (corral_text_after(text, *strategy))
            return text + strlen(*strategy);
    return NULL;
}

static bool is_strategy(const char *text)
{
    const char *rest = after_strategy(text);

    return rest && !*rest;
}

/* git would write through it, to any name in its folder. */
static bool leaves_refs(const char *text)
{
    return corral_text_after(text, "ref:") && !corral_text_after(text, "ref: refs/");
}

static bool starts_with_hash(const char *text, size_t hash_size)
{
    return strspn(text, "0123456789abcdef") == 2 * hash_size;
}

static bool is_head(const char *text, size_t hash_size)
{
    return corral_text_after(text, "ref: refs/") || starts_with_hash(text, hash_size);
}

static bool is_ref_list(const char *line, size_t hash_size)
{
    for (; *(line += strspn(line, "\n")); line = strchrnul(line, '\n'))
        if (!corral_text_after(line, "refs/") && !starts_with_hash(line, hash_size))
            return false;
    return true;
}

static const char *todo_fault(const char *line)
{
    for (; *(line += strspn(line, BLANKS)); line = strchrnul(line, '\n')) {
        const char *argument = line + strcspn(line, BLANKS);

        if (*line == 'x' || corral_text_after(line, "exec"))
            return "it has an exec line";
        if (*line == 'u' && !corral_text_after(argument + strspn(argument, " \t"), "refs/"))
            return "it updates a name outside refs/";
    }
    return NULL;
}

/* A key cannot be quoted or split, so it is enough to look wherever its letters stand. */
static bool are_pick_options(const char *text)
{
    for (const char *key = text; (key = strcasestr(key, "strategy")); key++) {
        const char *value = corral_text_after(key, "strategy = ");

        if (value ? !after_strategy(value) : !corral_text_after(key, "strategy-option"))
            return false;
    }
    return !strcasestr(text, "gpg-sign");
}

static bool are_apply_options(const char *word)
{
    for (; *(word += strspn(word, BLANKS)); word += strcspn(word, BLANKS)) {
        bool known = false;

        CORRAL_EACH (option, apply_options)
            known |= corral_text_after(word, *option) != NULL;
        if (!known)
            return false;
    }
    return true;
}

const char *corral_git_text_fault(enum corral_git_format format, size_t hash_size, const char *text,
                                  size_t size)
{
    if (strlen(text) != size)
        return "it is not text";

    switch (format) {
    case CORRAL_GIT_HEAD:
        return is_head(text, hash_size) ? NULL : "it names neither a branch nor a commit";
    case CORRAL_GIT_REF:
        return leaves_refs(text) ? "it points to a name outside refs/" : NULL;
    case CORRAL_GIT_REF_LIST:
        return is_ref_list(text, hash_size) ? NULL : "it lists a name outside refs/";
    case CORRAL_GIT_TODO:
        return todo_fault(text);
    case CORRAL_GIT_STRATEGY:
        return is_strategy(text) ? NULL : "it names a merge strategy that is not git's own";
    case CORRAL_GIT_PICK_OPTIONS:
        return are_pick_options(text) ? NULL
                                      : "it signs, or names a merge strategy that is not git's own";
    case CORRAL_GIT_APPLY_OPTIONS:
        return are_apply_options(text) ? NULL : "it has an option that is not known to be safe";
    default:
        return "its format is unknown";
    }
}

/* See gitformat-index(5). */
enum {
    HEADER_SIZE = 12,
    MODE_OFFSET = 24,
    HASH_OFFSET = 40,
    EXTENDED = 0x4000,
    LENGTH_MASK = 0xfff,
    GITLINK = 0160000,
    TAIL_SIZE = 128, /* Holds the EOIE extension, if there is one. */
};

struct index {
    const uint8_t *next, *end;
    size_t hash_size;
    uint32_t version;

    uint32_t mode; /* Of the latest entry. */
    char name[PATH_MAX];
    size_t length;
};

/* From version 4, a name begins by saying how much to drop from the end of the one before. */
static bool shorten_name(struct index *index)
{
    for (size_t dropped = 0; index->next < index->end && dropped <= index->length; dropped++) {
        dropped = dropped << 7 | (*index->next & 0x7f);
        if (!(*index->next++ & 0x80) && dropped <= index->length) {
            index->length -= dropped;
            return true;
        }
    }
    return false;
}

static bool read_entry(struct index *index)
{
    const uint8_t *start = index->next;
    size_t fixed = HASH_OFFSET + index->hash_size + 2, left = (size_t)(index->end - start);

    if (left < fixed + 2)
        return false;

    uint32_t flags = corral_big_endian(start + fixed - 2, 2);
    index->mode = corral_big_endian(start + MODE_OFFSET, 4);
    index->next += fixed + (flags & EXTENDED ? 2 : 0);
    if (index->version < 4)
        index->length = 0;
    else if (!shorten_name(index))
        return false;

    size_t added = strnlen((const char *)index->next, (size_t)(index->end - index->next));
    size_t size = (size_t)(index->next - start) + added + 1;
    if (index->version < 4)
        size = (size + 7) & ~(size_t)7;
    if (size > left || index->length + added >= sizeof(index->name))
        return false;

    memcpy(index->name + index->length, index->next, added + 1);
    index->length += added;
    index->next = start + size;
    return index->length == (flags & LENGTH_MASK);
}

/* git checks a path on its way into the index, and writes to it unchecked on the way out. */
static bool stays_in_checkout(const char *name)
{
    for (size_t length;; name += length + 1) {
        length = strcspn(name, "/");
        if ((length <= 2 && strspn(name, ".") == length) ||
            (length == 4 && strncasecmp(name, ".git", 4) == 0))
            return false;
        if (!name[length])
            return true;
    }
}

const char *corral_git_index_fault(size_t hash_size, const void *data, size_t size,
                                   struct corral_arena *arena, struct corral_git_links *ret_links)
{
    static const char malformed[] = "it is not an index of version 2, 3 or 4";
    const uint8_t *bytes = data;
    size_t tail = CORRAL_MIN(size, (size_t)TAIL_SIZE);

    *ret_links = (struct corral_git_links){0};
    if (size < HEADER_SIZE || memcmp(bytes, "DIRC", 4) != 0)
        return malformed;

    struct index index = {bytes + HEADER_SIZE, bytes + size, hash_size,
                          corral_big_endian(bytes + 4, 4)};
    if (index.version < 2 || index.version > 4)
        return malformed;
    for (uint32_t count = corral_big_endian(bytes + 8, 4); count > 0; count--) {
        if (!read_entry(&index))
            return malformed;

        if ((index.mode & S_IFMT) == GITLINK && ret_links->count < CORRAL_GIT_LINKS_MAX)
            CORRAL_APPEND(arena, ret_links->items, ret_links->count,
                          corral_arena_strdup(arena, index.name));
        else if (!S_ISREG(index.mode) && !S_ISLNK(index.mode))
            return "it is sparse, or has more than 4096 submodules";
        if (!stays_in_checkout(index.name))
            return "it has a path that leaves the checkout or enters .git";
    }
    if (memmem(index.end - tail, tail, "EOIE\0\0\0", 7))
        return "it has a table of offsets, by which git would find other entries";
    return arena->failed ? "there is not enough memory to check it" : NULL;
}
