/*
 * The search follows glibc's execvp(): a name with a slash is used as it is, an empty entry in PATH
 * is the working directory, EACCES is remembered while the search goes on, and a file that the
 * kernel does not recognise is given to /bin/sh.
 */
#include "trampoline/command.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "trampoline/system.h"

static size_t span_until(const char *text, char stop)
{
    size_t length = 0;

    while (text[length] && text[length] != stop)
        length++;
    return length;
}

static char *fill_vector(char **vector, uint32_t count, char *strings)
{
    for (uint32_t i = 0; i < count; i++) {
        vector[i] = strings;
        strings += span_until(strings, '\0') + 1;
    }
    vector[count] = NULL;
    return strings;
}

long corral_command_load(int fd, struct corral_command_room *room,
                         struct corral_command *ret_command)
{
    struct corral_wire_command *file = (void *)room->words;
    long got = SYS(pread64, fd, file, sizeof(room->words), 0);

    if (got < (long)sizeof(*file) || file->argc == 0)
        return -EPROTO;

    /* The vectors follow the file: one spare slot, the arguments and the environment, with NULLs.
     */
    size_t size = file->size, first = size / sizeof(char *) + 1;
    size_t needed = (first + file->argc + file->envc + 3) * sizeof(char *);
    if (needed > sizeof(room->words)) {
        room->mapping_size = needed;
        if (!(file = room->mapping = corral_map(needed)))
            return -ENOMEM;
        got = SYS(pread64, fd, file, size, 0);
    }
    if (got != (long)size)
        return -EPROTO;

    char *cwd = (char *)(file + 1) + file->filter_size, **argv = (char **)file + first + 1,
         **envp = argv + file->argc + 1;
    char *strings = fill_vector(argv, file->argc, cwd + span_until(cwd, '\0') + 1);

    strings = fill_vector(envp, file->envc, strings);
    *ret_command = (struct corral_command){
        .header = file, .cwd = cwd, .argv = argv, .envp = envp, .folders = strings};
    return 0;
}

void corral_command_unload(struct corral_command_room *room)
{
    if (room->mapping)
        SYS(munmap, room->mapping, room->mapping_size);
    room->mapping = NULL;
}

uint32_t corral_command_find_full(const struct corral_command *command)
{
    const char *folder = command->folders;

    for (uint32_t number = 1; number <= command->header->n_folders; number++) {
        struct statfs room = {0};

        if (SYS(statfs, folder, &room) == 0 && room.f_blocks && (!room.f_bavail || !room.f_ffree))
            return number;
        folder += span_until(folder, '\0') + 1;
    }
    return 0;
}

static const char *search_path(char **envp)
{
    static const char prefix[] = "PATH=";

    for (; *envp; envp++) {
        size_t i = 0;

        while (prefix[i] && (*envp)[i] == prefix[i])
            i++;
        if (!prefix[i])
            return *envp + i;
    }
    return "/bin:/usr/bin";
}

static long try_file(const struct corral_command *command, char *path, bool *ret_found)
{
    long r = SYS(execve, path, command->argv, command->envp);

    if (r == -ENOEXEC) {
        char *name = command->argv[0];

        command->argv[-1] = "/bin/sh";
        command->argv[0] = path;
        SYS(execve, "/bin/sh", command->argv - 1, command->envp);
        command->argv[0] = name;
    }
    /* ENOENT also stands for a missing interpreter, and EACCES for a folder that is closed. */
    if (SYS(faccessat, AT_FDCWD, path, F_OK) == 0)
        *ret_found = true;
    return r;
}

long corral_command_exec(const struct corral_command *command, bool *ret_found)
{
    char *name = command->argv[0], path[PATH_MAX];
    size_t name_length = span_until(name, '\0');
    long verdict = -ENOENT;

    if (name_length == 0)
        return -ENOENT;
    if (span_until(name, '/') < name_length)
        return try_file(command, name, ret_found);

    for (const char *entry = search_path(command->envp);; entry++) {
        size_t length = span_until(entry, ':'), at = length ? length + 1 : 0;

        if (at + name_length < sizeof(path)) {
            memcpy(path, entry, length);
            path[length] = '/';
            memcpy(path + at, name, name_length + 1);

            long r = try_file(command, path, ret_found);
            if (r == -EACCES)
                verdict = *ret_found ? r : verdict;
            else if (r != -ENOENT && r != -ENOTDIR && r != -ESTALE && r != -ENODEV &&
                     r != -ETIMEDOUT)
                return r;
        }
        entry += length;
        if (!*entry)
            return verdict;
    }
}
