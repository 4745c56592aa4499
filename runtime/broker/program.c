/*
 * Follows an exec from the file that it names to the one that would run, as the kernel and the
 * loader do.
 */
#include "broker/program.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "broker/call.h"

enum {
    WORD_SIZE = 128 << 10, /* The kernel's limits: on one argument, on a #! line, on nesting. */
    LINE_SIZE = 256,
    DEPTH_MAX = 6,
    READINGS_MAX = 32,
    PIECE = 512, /* A read of this size from its multiple crosses no page. */
};

struct reader {
    struct corral_file_call *call;
    struct corral_arena *arena;
    struct corral_program program;
};

static void follow(struct reader *reader, const char *path, struct corral_words argv, int depth);

static int read_argv(struct reader *reader, uint64_t address)
{
    struct corral_words *argv = &reader->program.argv;
    uint64_t pointers[PIECE / sizeof(uint64_t)];
    char word[WORD_SIZE];
    size_t bytes = 0;

    for (size_t count; address; address += count * sizeof(*pointers)) {
        count = (PIECE - address % PIECE) / sizeof(*pointers) ?: 1;

        int r = corral_caller_read(reader->call, address, pointers, count * sizeof(*pointers));
        for (size_t i = 0; r == 0 && i < count; i++) {
            if (!pointers[i])
                return 0;
            if ((r = corral_caller_read_text(reader->call, pointers[i], word, sizeof(word))) < 0)
                break;
            if ((bytes += strlen(word) + 1) > CORRAL_EXEC_BYTES_MAX ||
                argv->count == CORRAL_EXEC_WORDS_MAX)
                return -E2BIG;
            CORRAL_APPEND(reader->arena, argv->items, argv->count,
                          corral_arena_strdup(reader->arena, word));
        }
        if (r < 0)
            return r == -ENAMETOOLONG ? -E2BIG : r;
    }
    return 0;
}

static struct corral_words after(struct corral_words words, size_t count)
{
    count = CORRAL_MIN(count, words.count);
    return (struct corral_words){words.items + count, words.count - count};
}

static struct corral_words with_first(struct reader *reader, const char *first,
                                      struct corral_words rest)
{
    char **items = corral_arena_alloc(reader->arena, rest.count + 1, sizeof(*items));

    if (!items)
        return (struct corral_words){0};
    items[0] = (char *)first;
    for (size_t i = 0; i < rest.count; i++)
        items[i + 1] = rest.items[i];
    return (struct corral_words){items, rest.count + 1};
}

static void add_reading(struct reader *reader, const char *name, struct corral_words arguments)
{
    struct corral_program *program = &reader->program;

    if (program->n_readings == READINGS_MAX)
        program->fault = "it has too many names to be judged";
    else
        CORRAL_APPEND(reader->arena, program->readings, program->n_readings,
                      with_first(reader, name, arguments));
}

/* One reading for each name. The paths come first, so that they are the ones that are kept. */
static void add_readings(struct reader *reader, struct corral_words names,
                         struct corral_words arguments)
{
    for (size_t i = 0; i < names.count; i++) {
        bool is_new = *names.items[i];

        for (size_t j = 0; j < i; j++)
            is_new &= !corral_text_is(names.items[j], names.items[i]) &&
                      !corral_text_is(corral_path_base(names.items[j]), names.items[i]);
        if (is_new)
            add_reading(reader, names.items[i], arguments);
    }
}

static bool is_copy(int fd, const struct corral_ban *ban)
{
    CORRAL_AUTO_CLOSE int original_fd =
        corral_fd_open(AT_FDCWD, ban->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    char ours[8192], theirs[sizeof(ours)];

    /* What cannot be read cannot be told apart. */
    if (fd < 0 || original_fd < 0)
        return fd < 0;
    for (off_t at = 0; at < ban->size; at += (off_t)sizeof(ours)) {
        ssize_t n = corral_fd_read_at(original_fd, ours, sizeof(ours), (uint64_t)at);

        if (n <= 0 || corral_fd_read_at(fd, theirs, sizeof(theirs), (uint64_t)at) != n ||
            memcmp(ours, theirs, (size_t)n) != 0)
            return false;
    }
    return true;
}

static void look_for_ban(struct reader *reader, int fd, const char *real, off_t size,
                         const char *run_as)
{
    const struct corral_bans *bans = &reader->call->broker->config.bans;

    CORRAL_EACH_IN (ban, bans->items, bans->count) {
        bool is_meant =
            ban->masked || corral_text_is(corral_path_base(run_as), corral_path_base(ban->name));

        if (!reader->program.ban && is_meant &&
            (corral_text_is(real, ban->path) || (size && size == ban->size && is_copy(fd, ban))))
            reader->program.ban = ban;
    }
}

static void follow_loader(struct reader *reader, struct corral_words rest, int depth)
{
    static const char *const with_value[] = {
        "--argv0",   "--audit",         "--library-path",         "--glibc-hwcaps-mask",
        "--preload", "--inhibit-rpath", "--glibc-hwcaps-prepend",
    };
    const char *run_as = NULL;

    while (rest.count && corral_text_after(rest.items[0], "--")) {
        size_t length = 1;

        CORRAL_EACH (option, with_value)
            length += corral_text_is(rest.items[0], *option);
        if (rest.count > 1 && corral_text_is(rest.items[0], "--argv0"))
            run_as = rest.items[1];
        rest = after(rest, length);
    }
    if (rest.count)
        follow(reader, rest.items[0], with_first(reader, run_as ?: rest.items[0], after(rest, 1)),
               depth + 1);
}

static void follow_script(struct reader *reader, int fd, const char *path,
                          struct corral_words arguments, int depth)
{
    char *line = corral_arena_alloc(reader->arena, 1, LINE_SIZE);

    if (!line || corral_fd_read_at(fd, line, LINE_SIZE - 1, 0) < 2 || strncmp(line, "#!", 2) != 0)
        return;

    char *end = line + strcspn(line, "\n");
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *end = '\0';

    char *interpreter = line + 2 + strspn(line + 2, " \t");
    char *gap = interpreter + strcspn(interpreter, " \t"), *option = gap + strspn(gap, " \t");
    struct corral_words argv = with_first(reader, path, arguments);

    *gap = '\0';
    if (*option)
        argv = with_first(reader, option, argv);
    if (*interpreter)
        follow(reader, interpreter, with_first(reader, interpreter, argv), depth + 1);
}

/* git runs as `git push` if its name is git-push, and busybox takes a name from its arguments. */
static void follow_toolbox(struct reader *reader, const char *own, struct corral_words argv)
{
    const char *mode = corral_text_after(corral_path_base(argv.items[0]), own);

    if (mode && *mode == '-')
        add_reading(reader, own, with_first(reader, mode + 1, after(argv, 1)));
    if (mode && argv.count > 1 && (corral_text_is(own, "busybox") || corral_text_is(own, "toybox")))
        add_reading(reader, argv.items[1], after(argv, 2));
}

/* Returns a negative errno if the kernel would not run the file. */
static int examine(struct reader *reader, int dir_fd, const char *path, struct corral_words argv,
                   int depth)
{
    struct corral_words names = {0}, links = {0};
    CORRAL_AUTO_CLOSE int path_fd =
        corral_program_open(reader->call, dir_fd, path, reader->arena, &links);
    char *real = corral_arena_alloc(reader->arena, 1, PATH_MAX);
    struct stat status;

    if (path_fd < 0 || !real || !argv.count)
        return path_fd < 0 ? path_fd : -ENOMEM;
    if (fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        readlink(corral_fd_name(path_fd).text, real, PATH_MAX - 1) < 0)
        return -EACCES;
    if (status.st_nlink == 0 && strrchr(real, ' '))
        *strrchr(real, ' ') = '\0'; /* " (deleted)" */

    /* A lease must not hold us up. */
    CORRAL_AUTO_CLOSE int fd =
        corral_fd_open(AT_FDCWD, corral_fd_name(path_fd).text, O_RDONLY | O_NONBLOCK, 0);
    look_for_ban(reader, fd, real, status.st_size, argv.items[0]);
    if (depth == 0 && !reader->program.ban && !(status.st_mode & 0111))
        return -EACCES;

    CORRAL_APPEND(reader->arena, names.items, names.count, (char *)path);
    CORRAL_APPEND(reader->arena, names.items, names.count, real);
    CORRAL_APPEND(reader->arena, names.items, names.count, argv.items[0]);
    CORRAL_EACH_IN (name, links.items, links.count)
        CORRAL_APPEND(reader->arena, names.items, names.count, *name);
    add_readings(reader, names, after(argv, 1));

    const char *own = corral_path_base(real);
    follow_toolbox(reader, own, argv);
    if (fnmatch("ld[-.6]*so*", own, 0) == 0 && strstr(own, ".so"))
        follow_loader(reader, after(argv, 1), depth);
    else if (fd >= 0)
        follow_script(reader, fd, *path ? path : real, after(argv, 1), depth);
    return 0;
}

/* What cannot be found from here still counts by its name. */
static void follow(struct reader *reader, const char *path, struct corral_words argv, int depth)
{
    if (depth > DEPTH_MAX)
        reader->program.fault = "its interpreters are nested too deeply";
    else if (examine(reader, AT_FDCWD, path, argv, depth) < 0)
        add_reading(reader, path, after(argv, 1));
}

int corral_program_read(struct corral_file_call *call, struct corral_arena *arena,
                        struct corral_program *ret_program)
{
    const struct corral_operand *file = &call->first;
    struct reader reader = {call, arena};
    struct corral_words *argv = &reader.program.argv;
    int r = read_argv(&reader, call->rest[0]);

    if (r == -E2BIG || (!file->by_descriptor && !*file->given))
        return r == -E2BIG ? r : -ENOENT;
    if (r < 0)
        reader.program.fault = "its arguments cannot be read";
    if (argv->count == 0)
        CORRAL_APPEND(arena, argv->items, argv->count, "");

    r = examine(&reader, file->dir_fd, file->by_descriptor ? "" : file->given, *argv, 0);
    if (r < 0 || arena->failed)
        return r < 0 ? r : -ENOMEM;
    *ret_program = reader.program;
    return 0;
}
