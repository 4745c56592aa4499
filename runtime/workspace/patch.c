/*
 * A file's part is a header and then the first of these that fits: hunks of text, its whole content
 * deflated, or a line that says only that it differs.
 */
#include "workspace/patch.h"

#include <nettle/base16.h>
#include <nettle/sha1.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/frame.h"
#include "workspace/lines.h"

enum { CONTEXT_LINES = 3, LITERAL_LINE_BYTES = 52 };

/* A page's last change may be of a file and a link, and its record is counted in neither limit. */
_Static_assert(CORRAL_CHANGES_SIZE_MAX + CORRAL_PATCH_PART_MAX + (1 << 20) < CORRAL_FRAME_MAX,
               "a page must fit in a frame");

/* Fixed room to write in. A copy of the struct is a place to go back to. */
struct sheet {
    char *at, *end;
    bool full;
};

/* A file or a link, before or after. */
struct side {
    const struct corral_entry *entry; /* NULL if there is none. */
    const char *prefix, *path;
    struct corral_censor *censor;
    struct corral_buffer content;
    struct corral_buffer masked; /* With a censor. It has the same size and the same lines. */
};

static const struct corral_buffer *shown(const struct side *side)
{
    return side->censor ? &side->masked : &side->content;
}

static void put(struct sheet *sheet, const void *data, size_t size)
{
    sheet->full |= size > (size_t)(sheet->end - sheet->at);
    if (!sheet->full)
        sheet->at = mempcpy(sheet->at, data, size);
}

/* For short pieces only. */
static CORRAL_PRINTF(2, 3) void print(struct sheet *sheet, const char *format, ...)
{
    char text[80];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    put(sheet, text, strlen(text));
}

static bool is_printable(unsigned char c)
{
    return c >= ' ' && c <= '~';
}

static void put_path(struct sheet *sheet, const struct side *side)
{
    const char *quote = "";

    for (const char *c = side->path; *c; c++)
        if (!is_printable(*c) || strchr(" \"\\", *c))
            quote = "\"";

    print(sheet, "%s%s", quote, side->prefix);
    for (const char *c = side->path; *c; c++)
        if (is_printable(*c))
            print(sheet, "%s%c", strchr("\"\\", *c) ? "\\" : "", *c);
        else
            print(sheet, "\\%03o", (unsigned char)*c);
    print(sheet, "%s", quote);
}

static void put_name(struct sheet *sheet, const char *lead, const struct side *side)
{
    print(sheet, "%s%s", lead, side->entry ? "" : "/dev/null");
    if (side->entry)
        put_path(sheet, side);
}

static unsigned git_mode(const struct corral_entry *entry)
{
    if (!entry)
        return 0;
    return S_ISLNK(entry->mode) ? S_IFLNK : S_IFREG | (entry->mode & S_IXUSR ? 0755 : 0644);
}

static void put_header(struct sheet *sheet, const struct side *before, const struct side *after)
{
    unsigned old_mode = git_mode(before->entry), new_mode = git_mode(after->entry);

    print(sheet, "diff --git ");
    put_path(sheet, before);
    print(sheet, " ");
    put_path(sheet, after);
    print(sheet, "\n");
    if (!old_mode)
        print(sheet, "new file mode %o\n", new_mode);
    else if (!new_mode)
        print(sheet, "deleted file mode %o\n", old_mode);
    else if (old_mode != new_mode)
        print(sheet, "old mode %o\nnew mode %o\n", old_mode, new_mode);
}

static void put_blob_id(struct sheet *sheet, const char *lead, const struct side *side)
{
    char text[BASE16_ENCODE_LENGTH(SHA1_DIGEST_SIZE) + 1] = "", header[32];
    int length = snprintf(header, sizeof(header), "blob %zu", side->content.end);
    uint8_t id[SHA1_DIGEST_SIZE] = {0};
    struct sha1_ctx context;

    if (side->entry) {
        sha1_init(&context);
        sha1_update(&context, (size_t)length + 1, (uint8_t *)header);
        sha1_update(&context, side->content.end, shown(side)->data);
        sha1_digest(&context, sizeof(id), id);
    }
    base16_encode_update(text, sizeof(id), id);
    print(sheet, "%s%s", lead, text);
}

static void put_index(struct sheet *sheet, const struct side *before, const struct side *after)
{
    put_blob_id(sheet, "index ", before);
    put_blob_id(sheet, "..", after);
    if (git_mode(before->entry) == git_mode(after->entry))
        print(sheet, " %o", git_mode(after->entry));
    print(sheet, "\n");
}

static void put_line(struct sheet *sheet, char sign, const struct corral_lines *lines, int number)
{
    put(sheet, &sign, 1);
    put(sheet, lines->text + lines->starts[number], corral_line_size(lines, number));
    if (lines->text[lines->starts[number + 1] - 1] != '\n')
        print(sheet, "\n\\ No newline at end of file\n");
}

/* An empty range is named by the line before it. */
static void put_range(struct sheet *sheet, const char *lead, int first, int end)
{
    print(sheet, "%s%d", lead, first + (end > first));
    if (end - first != 1)
        print(sheet, ",%d", end - first);
}

/* How many lines from these on are the same in both. */
static int count_shared(const struct corral_lines *before, const struct corral_lines *after, int x,
                        int y)
{
    int count = 0;

    while (x + count < before->count && !before->differs[x + count] && !after->differs[y + count])
        count++;
    return count;
}

/* Takes in every change that is near enough for the contexts to touch, and moves *x and *y past. */
static void put_hunk(struct sheet *sheet, const struct corral_lines *before,
                     const struct corral_lines *after, int *x, int *y)
{
    int x_end = *x, y_end = *y, shared = count_shared(before, after, *x, *y);

    for (bool goes_on = true; goes_on;) {
        for (x_end += shared; before->differs[x_end];)
            x_end++;
        for (y_end += shared; after->differs[y_end];)
            y_end++;
        shared = count_shared(before, after, x_end, y_end);
        goes_on = shared <= 2 * CONTEXT_LINES &&
                  (before->differs[x_end + shared] || after->differs[y_end + shared]);
    }
    x_end += CORRAL_MIN(shared, CONTEXT_LINES);
    y_end += CORRAL_MIN(shared, CONTEXT_LINES);

    put_range(sheet, "@@ -", *x, x_end);
    put_range(sheet, " +", *y, y_end);
    print(sheet, " @@\n");
    while (*x < x_end || *y < y_end) {
        if (before->differs[*x]) {
            put_line(sheet, '-', before, (*x)++);
        } else if (after->differs[*y]) {
            put_line(sheet, '+', after, (*y)++);
        } else {
            put_line(sheet, ' ', before, (*x)++);
            (*y)++;
        }
    }
}

static void put_hunks(struct sheet *sheet, const struct corral_lines *before,
                      const struct corral_lines *after)
{
    for (int x = 0, y = 0;;) {
        int shared = count_shared(before, after, x, y);
        int unseen = shared - CORRAL_MIN(shared, CONTEXT_LINES);

        if (!before->differs[x + shared] && !after->differs[y + shared])
            return;
        x += unseen;
        y += unseen;
        put_hunk(sheet, before, after, &x, &y);
    }
}

static bool is_binary(const struct side *side)
{
    return side->content.end > 0 && memchr(side->content.data, 0, side->content.end);
}

/* This and the other forms return -E2BIG, and write nothing, if the change does not suit them. */
static int put_text(struct sheet *sheet, const struct side *before, const struct side *after)
{
    CORRAL_AUTO_LINES struct corral_lines old_lines = {0}, new_lines = {0};
    struct sheet draft = *sheet;
    int r;

    if (is_binary(before) || is_binary(after))
        return -E2BIG;
    if ((r = corral_lines_split(&before->content, &old_lines)) < 0 ||
        (r = corral_lines_split(&after->content, &new_lines)) < 0 ||
        old_lines.count + new_lines.count == 0)
        return r;

    /* A secret that was replaced still shows as a change. */
    corral_lines_compare(&old_lines, &new_lines);
    old_lines.text = shown(before)->data;
    new_lines.text = shown(after)->data;
    put_name(&draft, "--- ", before);
    put_name(&draft, "\n+++ ", after);
    print(&draft, "\n");
    put_hunks(&draft, &old_lines, &new_lines);
    if (draft.full)
        return -E2BIG;
    *sheet = draft;
    return 0;
}

/* A letter for the number of bytes, and five digits for every four of them. */
static void put_base85_line(struct sheet *sheet, const uint8_t *data, size_t size)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";

    put(sheet, strchr(digits, 'A') + size - 1, 1);
    for (size_t at = 0; at < size; at += 4) {
        uint32_t value = 0;
        char group[5];

        for (size_t i = at; i < at + 4; i++)
            value = value << 8 | (i < size ? data[i] : 0);
        for (size_t i = sizeof(group); i-- > 0; value /= 85)
            group[i] = digits[value % 85];
        put(sheet, group, sizeof(group));
    }
    put(sheet, "\n", 1);
}

static int put_literal(struct sheet *sheet, const char *lead, const struct corral_buffer *content)
{
    uLongf size = CORRAL_MIN(compressBound(content->end), CORRAL_PATCH_PART_MAX);
    CORRAL_AUTO_BUFFER struct corral_buffer room = {0};
    uint8_t *deflated = corral_buffer_reserve(&room, size);
    int status = deflated ? compress2(deflated, &size, content->data, content->end, Z_BEST_SPEED)
                          : Z_MEM_ERROR;
    struct sheet draft = *sheet;

    if (status != Z_OK)
        return status == Z_BUF_ERROR ? -E2BIG : -ENOMEM;

    print(&draft, "%sliteral %zu\n", lead, content->end);
    for (size_t at = 0; at < size; at += LITERAL_LINE_BYTES)
        put_base85_line(&draft, deflated + at, CORRAL_MIN(size - at, LITERAL_LINE_BYTES));
    print(&draft, "\n");
    if (draft.full)
        return -E2BIG;
    *sheet = draft;
    return 0;
}

/* Only `git apply --reverse` needs the earlier content, so that may be left out. */
static int put_binary(struct sheet *sheet, const struct side *before, const struct side *after)
{
    int r = put_literal(sheet, "GIT binary patch\n", shown(after));

    return r == 0 && put_literal(sheet, "", shown(before)) == -ENOMEM ? -ENOMEM : r;
}

/* The stored data lacks the holes, so each stretch of it moves up to its place, the last first. */
static int load(struct corral_codec *codec, struct side *side, struct corral_error *err)
{
    const struct corral_entry *entry = side->entry;
    struct corral_buffer *content = &side->content;

    if (!entry)
        return 0;
    if (!corral_buffer_reserve(content, entry->size))
        return CORRAL_FAIL_MEMORY(err);
    if (corral_object_load(codec, &entry->content, entry->size, content, err) < 0)
        return corral_error_code(err);

    uint64_t stored = content->end, end = entry->size;
    for (size_t i = entry->n_holes; i-- > 0;) {
        const struct corral_hole *hole = &corral_entry_holes(entry)[i];
        uint64_t stretch = end - hole->offset - hole->size;

        if (hole->offset > end || hole->size > end - hole->offset || stretch > stored)
            break;
        stored -= stretch;
        memmove(content->data + end - stretch, content->data + stored, stretch);
        memset(content->data + hole->offset, 0, hole->size);
        end = hole->offset;
    }
    if (stored != end)
        return CORRAL_FAIL(err, DAMAGED, EBADMSG, "leave --patch out to see the summary",
                           "the stored content of %s is not of the recorded size", side->path);
    content->end = entry->size;
    if (!side->censor)
        return 0;
    if (side->censor->pass(side->censor, content->data, content->end, CORRAL_SEQUEL_END) < 0)
        return CORRAL_FAIL_MEMORY(err);
    side->masked = side->censor->cleared;
    side->censor->cleared = (struct corral_buffer){0};
    return 0;
}

static bool is_too_large(const struct side *side)
{
    return side->entry && side->entry->size > CORRAL_PATCH_FILE_MAX;
}

static int put_content(struct sheet *sheet, struct corral_codec *codec, struct side *before,
                       struct side *after, struct corral_error *err)
{
    int r = -E2BIG;

    if (!is_too_large(before) && !is_too_large(after)) {
        if ((r = load(codec, before, err)) < 0 || (r = load(codec, after, err)) < 0)
            return r;
        put_index(sheet, before, after);
        if ((r = put_text(sheet, before, after)) == -E2BIG)
            r = put_binary(sheet, before, after);
    }
    if (r == -E2BIG) {
        put_name(sheet, "Binary files ", before);
        put_name(sheet, " and ", after);
        print(sheet, " differ\n");
    }
    return r == -ENOMEM ? CORRAL_FAIL_MEMORY(err) : 0;
}

/* The entries are of one kind, unless one is NULL. */
static int append_part(const struct corral_change *change, struct corral_censor *censor,
                       const struct corral_entry *old_entry, const struct corral_entry *new_entry,
                       struct corral_buffer *patch, struct corral_error *err)
{
    struct side before = {old_entry, "a/", change->path, censor},
                after = {new_entry, "b/", change->path, censor};
    bool same = old_entry && new_entry && corral_entry_same_content(old_entry, new_entry);

    if ((same || !old_entry) && git_mode(old_entry) == git_mode(new_entry))
        return 0;

    char *room = (char *)corral_buffer_reserve(patch, CORRAL_PATCH_PART_MAX);
    if (!room)
        return CORRAL_FAIL_MEMORY(err);

    struct sheet sheet = {room, room + CORRAL_PATCH_PART_MAX};
    put_header(&sheet, &before, &after);

    int r = same ? 0 : put_content(&sheet, change->codec, &before, &after, err);
    corral_buffer_free(&before.content);
    corral_buffer_free(&after.content);
    corral_buffer_free(&before.masked);
    corral_buffer_free(&after.masked);
    if (r == 0 && sheet.full)
        return CORRAL_FAIL(err, LIMIT, ENAMETOOLONG, "leave --patch out to see the summary",
                           "the path %.200s... is too long for a patch", change->path);
    if (r == 0)
        patch->end += (size_t)(sheet.at - room);
    return r;
}

static bool belongs_to_git(const char *path)
{
    for (const char *at = path; (at = strstr(at, ".git")); at++)
        if ((at == path || at[-1] == '/') && (at[4] == '/' || !at[4]))
            return true;
    return false;
}

int corral_patch_append(const struct corral_change *change, struct corral_censor *censor,
                        struct corral_buffer *patch, struct corral_error *err)
{
    const struct corral_entry *before =
        corral_entry_has_content(change->before) ? change->before : NULL;
    const struct corral_entry *after =
        corral_entry_has_content(change->after) ? change->after : NULL;

    if (belongs_to_git(change->path))
        return 0;
    if (!before || !after || S_ISLNK(before->mode) == S_ISLNK(after->mode))
        return append_part(change, censor, before, after, patch, err);

    int r = append_part(change, censor, before, NULL, patch, err);
    return r < 0 ? r : append_part(change, censor, NULL, after, patch, err);
}
