/*
 * Reads the options in order. Each takes effect as it is read, so the first mistake is the one
 * named.
 */
#include <cap-ng.h>
#include <ctype.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/text.h"
#include "tools/bwrap/request.h"

#define AT(member) offsetof(struct corral_bwrap_request, member)
#define DIE(...) corral_bwrap_die(parser->request, 0, __VA_ARGS__)

enum { WRITABLE = 1, OPTIONAL = 2, DEVICES = 4 };

struct parser {
    struct corral_bwrap_request *request;
    const char *name;
    size_t n_arguments;
    bool in_file;

    const struct option *option;
    char **operands;

    /* For the option that follows. */
    int permissions;
    uint64_t size;
    size_t n_layers;
};

struct option {
    const char *name, *operands;
    void (*take)(struct parser *);
    uint64_t detail;
    const char *help;
};

static char **parse(struct parser *parser, char **arguments);

static void *field(const struct parser *parser)
{
    return (char *)parser->request + parser->option->detail;
}

static size_t count_operands(const struct option *option)
{
    size_t count = *option->operands != '\0';

    for (const char *at = option->operands; (at = strchr(at, ' ')); at++)
        count++;
    return count;
}

/* Returns -1 for anything but a number from 0 to `most`. */
static int number(const char *text, int base, int most)
{
    char *end;
    long value = strtol(text, &end, base);

    return *text && !*end && value >= 0 && value <= most ? (int)value : -1;
}

static int descriptor(const struct parser *parser)
{
    int fd = number(parser->operands[0], 10, INT_MAX);

    if (fd < 0)
        DIE("Invalid fd: %s", parser->operands[0]);
    /* One that is closed must stay bad, and not turn into one of ours. */
    return fcntl(fd, F_GETFD) < 0 ? INT_MAX : fd;
}

/* The same, for a descriptor that is used up, and that the command is not to inherit. */
static int spend(const struct parser *parser)
{
    struct corral_bare *bare = &parser->request->bare;
    int fd = descriptor(parser);

    CORRAL_APPEND(&parser->request->arena, bare->spent_fds, bare->n_spent_fds, fd);
    return fd;
}

static int octal(const struct parser *parser)
{
    int mode = number(parser->operands[0], 8, 07777);

    if (mode < 0)
        DIE("--%s takes an octal argument <= 07777", parser->option->name);
    return mode;
}

static void warn_if(const struct parser *parser, bool repeated)
{
    if (repeated)
        corral_bwrap_warn(parser->request, "Only the last --%s option will take effect",
                          parser->option->name);
}

static void take_nothing(struct parser *parser)
{
    (void)parser;
}

static void take_help(struct parser *parser)
{
    corral_bwrap_usage(stdout, parser->name, 0);
}

/* Callers read this to learn which options they may use. */
static void take_version(struct parser *parser)
{
    (void)parser;
    exit(puts("bubblewrap 0.12.0") < 0);
}

static void take_flag(struct parser *parser)
{
    *(bool *)field(parser) = true;
}

static void take_text(struct parser *parser)
{
    const char **text = field(parser);

    warn_if(parser, *text);
    *text = parser->operands[0];
}

static void take_label(struct parser *parser)
{
    take_text(parser);
    corral_bwrap_check_label(parser->request, parser->operands[0]);
}

static void take_descriptor(struct parser *parser)
{
    int *fd = field(parser);

    warn_if(parser, *fd >= 0);
    *fd = descriptor(parser);
}

static void take_id(struct parser *parser)
{
    int *id = field(parser);

    warn_if(parser, *id >= 0);
    if ((*id = number(parser->operands[0], 10, INT_MAX)) < 0)
        DIE("Invalid %s: %s", parser->option->name, parser->operands[0]);
}

static void take_argv0(struct parser *parser)
{
    if (parser->request->argv0)
        DIE("--argv0 used multiple times");
    parser->request->argv0 = parser->operands[0];
}

static char *read_arguments(const struct parser *parser, size_t *ret_size)
{
    int fd = spend(parser);
    CORRAL_AUTO_BUFFER struct corral_buffer data = {0};
    char chunk[16384];
    ssize_t n;
    int r = 0;

    while (r == 0 && (n = corral_fd_read_all(fd, chunk, sizeof(chunk))) != 0)
        r = n < 0 ? (int)n
            : data.end + (size_t)n > CORRAL_BWRAP_ARGS_DATA_MAX
                ? -EFBIG
                : corral_buffer_append(&data, chunk, (size_t)n);
    if (r < 0)
        corral_bwrap_die(parser->request, -r, "Can't read --args data");

    char *text = corral_bwrap_alloc(parser->request, data.end + 1);
    *ret_size = data.end;
    return data.end ? memcpy(text, data.data, data.end) : text;
}

static void count_arguments(struct parser *parser, size_t more)
{
    if ((parser->n_arguments += more) > CORRAL_BWRAP_ARGUMENTS_MAX)
        DIE("Exceeded maximum number of arguments %u", CORRAL_BWRAP_ARGUMENTS_MAX);
}

/* Whatever follows the options in the file is ignored. */
static void take_args(struct parser *parser)
{
    size_t size, count = 0;
    char *text = read_arguments(parser, &size);

    for (char *at = text; at < text + size; at += strlen(at) + 1)
        count++;
    count_arguments(parser, count);

    char **arguments = corral_bwrap_alloc(parser->request, (count + 1) * sizeof(*arguments));
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        arguments[i] = text;
    parser->in_file = true;
    parse(parser, arguments);
    parser->in_file = false;
}

static void take_unshare(struct parser *parser)
{
    parser->request->bare.namespaces |= parser->option->detail;
}

static void take_share(struct parser *parser)
{
    parser->request->bare.namespaces &= ~parser->option->detail;
}

static void take_try(struct parser *parser)
{
    parser->request->namespaces_tried |= parser->option->detail;
}

static void take_unshare_all(struct parser *parser)
{
    parser->request->bare.namespaces |= CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS;
    parser->request->namespaces_tried |= CLONE_NEWUSER | CLONE_NEWCGROUP;
}

static void take_clearenv(struct parser *parser)
{
    if (clearenv() != 0)
        DIE("clearenv failed");
}

static void take_setenv(struct parser *parser)
{
    if (setenv(parser->operands[0], parser->operands[1], true) < 0)
        DIE("setenv failed");
}

static void take_unsetenv(struct parser *parser)
{
    if (unsetenv(parser->operands[0]) < 0)
        DIE("unsetenv failed");
}

static void take_lock(struct parser *parser)
{
    struct corral_bare *bare = &parser->request->bare;

    CORRAL_APPEND(&parser->request->arena, bare->locks, bare->n_locks, parser->operands[0]);
}

static void take_seccomp(struct parser *parser)
{
    if (parser->request->bare.n_filters)
        DIE("--seccomp cannot be combined with --add-seccomp-fd");
    take_descriptor(parser);
}

static void take_add_seccomp(struct parser *parser)
{
    if (parser->request->seccomp_fd >= 0)
        DIE("--add-seccomp-fd cannot be combined with --seccomp");

    int r = corral_bare_read_filter(corral_bwrap_add_filter(parser->request, spend(parser)));
    if (r < 0)
        corral_bwrap_die_of(parser->request,
                            (struct corral_wire_failure){CORRAL_BARE_FILTER_DATA, -r});
}

static void take_capability(struct parser *parser)
{
    const char *name = parser->operands[0];
    uint64_t *kept = &parser->request->bare.capabilities, bits = ~0ULL;

    if (strcasecmp(name, "ALL") != 0) {
        int capability = isdigit((unsigned char)*name)       ? number(name, 0, 63)
                         : strncasecmp(name, "CAP_", 4) == 0 ? capng_name_to_capability(name + 4)
                                                             : -1;
        if (capability < 0)
            DIE("unknown cap: %s", name);
        bits = 1ULL << capability;
    }
    *kept = parser->option->detail ? *kept | bits : *kept & ~bits;
    parser->request->changes_capabilities = true;
}

static void take_permissions(struct parser *parser)
{
    if (parser->permissions >= 0)
        DIE("--perms given twice for the same action");
    parser->permissions = octal(parser);
}

static void take_size(struct parser *parser)
{
    const char *text = parser->operands[0];
    char *end;

    if (parser->size)
        DIE("--size given twice for the same action");
    errno = 0;
    parser->size = strtoull(text, &end, 0);
    if (errno || *end || !isdigit((unsigned char)*text) || parser->size == 0)
        DIE("--size takes a non-zero number of bytes");
    if (parser->size > INT64_MAX)
        DIE("--size (for tmpfs) is limited to %jd", (intmax_t)INT64_MAX);
}

/* The path is always the last operand. */
static struct corral_bwrap_operation *add(struct parser *parser, enum corral_entry_kind kind)
{
    struct corral_bwrap_request *request = parser->request;
    struct corral_bwrap_operation operation = {
        .kind = kind,
        .path = parser->operands[count_operands(parser->option) - 1],
        .fd = -1,
        .permissions = -1,
        .writable = kind != CORRAL_ENTRY_SEAL};

    CORRAL_APPEND(&request->arena, request->operations, request->n_operations, operation);
    if (request->arena.failed)
        DIE("Out of memory");
    return &request->operations[request->n_operations - 1];
}

static struct corral_bwrap_operation *add_with_mode(struct parser *parser,
                                                    enum corral_entry_kind kind, int usual)
{
    struct corral_bwrap_operation *operation = add(parser, kind);

    operation->permissions = parser->permissions < 0 ? usual : parser->permissions;
    parser->permissions = -1;
    return operation;
}

static struct corral_bwrap_operation *add_bind(struct parser *parser, const char *source)
{
    uint64_t how = parser->option->detail;
    struct corral_bwrap_operation *bind =
        add(parser, how & DEVICES ? CORRAL_ENTRY_DEVICE : CORRAL_ENTRY_BIND);

    bind->source = source;
    bind->writable = how & WRITABLE;
    bind->optional = how & OPTIONAL;
    return bind;
}

static void take_bind(struct parser *parser)
{
    add_bind(parser, parser->operands[0]);
}

static void take_bind_fd(struct parser *parser)
{
    int fd = spend(parser);
    struct corral_fd_name name = corral_fd_name(number(parser->operands[0], 10, INT_MAX));

    add_bind(parser, corral_arena_strdup(&parser->request->arena, name.text))->fd = fd;
}

static void take_mount(struct parser *parser)
{
    add(parser, (enum corral_entry_kind)parser->option->detail);
}

static void take_dev(struct parser *parser)
{
    add(parser, CORRAL_ENTRY_TMPFS)->whole_dev = true;
}

static void take_create(struct parser *parser)
{
    struct corral_bwrap_operation *operation =
        add_with_mode(parser, (enum corral_entry_kind)parser->option->detail, 0755);

    if (operation->kind == CORRAL_ENTRY_TMPFS) {
        operation->size = parser->size;
        parser->size = 0;
    }
}

static void take_file(struct parser *parser)
{
    add_with_mode(parser, CORRAL_ENTRY_COPY, 0666)->fd = spend(parser);
}

static void take_data(struct parser *parser)
{
    struct corral_bwrap_operation *data = add_with_mode(parser, CORRAL_ENTRY_DATA, 0600);

    data->fd = spend(parser);
    data->writable = parser->option->detail & WRITABLE;
}

static void take_symlink(struct parser *parser)
{
    add(parser, CORRAL_ENTRY_LINK)->source = parser->operands[0];
}

static void take_chmod(struct parser *parser)
{
    add(parser, CORRAL_ENTRY_MODE)->permissions = octal(parser);
}

static void take_layer(struct parser *parser)
{
    add(parser, CORRAL_ENTRY_LAYER)->source = parser->operands[0];
    parser->n_layers++;
}

static void take_overlay(struct parser *parser)
{
    bool writable = parser->option->detail & WRITABLE, lasts = count_operands(parser->option) > 1;

    if (parser->n_layers < (writable ? 1U : 2U))
        DIE("--%s requires at least %s --overlay-src", parser->option->name,
            writable ? "one" : "two");
    /* The work folder, and then the upper layer. */
    for (int i = 1; writable && i >= 0; i--)
        add(parser, CORRAL_ENTRY_LAYER)->source = lasts ? parser->operands[i] : NULL;
    add(parser, CORRAL_ENTRY_OVERLAY)->writable = writable;
    parser->n_layers = 0;
}

static const struct option options[] = {
#define OPTION(name, operands, handler, detail, help) \
    {name, operands, take_##handler, detail, help},
#include "tools/bwrap/options.def"
#undef OPTION
};

void corral_bwrap_usage(FILE *out, const char *name, int status)
{
    fprintf(out, "usage: %s [OPTIONS...] [--] COMMAND [ARGS...]\n\n", name);
    CORRAL_EACH (option, options)
        fprintf(out, "    --%s %-*s %s\n", option->name, 25 - (int)strlen(option->name),
                option->operands, option->help);
    fprintf(out,
            "\nThis is corral-bwrap " CORRAL_VERSION ". For example:\n"
            "    %s --ro-bind / / --dev /dev --unshare-all --proc /proc -- ps\n",
            name);
    exit(status);
}

static const struct option *find_option(const struct parser *parser, const char *argument)
{
    if (argument[1] == '-')
        CORRAL_EACH (option, options)
            if (corral_text_is(option->name, argument + 2))
                return option;
    DIE("Unknown option %s", argument);
}

static _Noreturn void die_of_layers(const struct parser *parser)
{
    DIE("--overlay-src must be followed by another --overlay-src or one of --overlay, "
        "--tmp-overlay, or --ro-overlay");
}

/* The wording has bubblewrap's own irregularities. */
static _Noreturn void die_of_operands(const struct parser *parser, size_t count)
{
    static const char *const amounts[] = {"an argument", "two arguments", "three arguments"};
    const struct option *option = parser->option;
    bool says_one = corral_text_is(option->name, "argv0") ||
                    corral_text_is(option->name, "chdir") ||
                    corral_text_is(option->name, "remount-ro");

    if (option->take == take_layer)
        die_of_layers(parser);
    DIE("--%s takes %s", option->take == take_bind_fd ? "bind-fd" : option->name,
        says_one ? "one argument" : amounts[count - 1]);
}

static void check_nothing_is_left_over(const struct parser *parser, const struct option *option)
{
    bool modifies = option->take == take_permissions || option->take == take_size;

    if (!modifies && parser->permissions >= 0)
        DIE("--perms must be followed by an option that creates a file");
    if (!modifies && parser->size)
        DIE("--size must be followed by --tmpfs");
    if (option->take != take_layer && parser->n_layers)
        die_of_layers(parser);
}

/* Returns what follows the options. */
static char **parse(struct parser *parser, char **arguments)
{
    while (*arguments && **arguments == '-' && !corral_text_is(*arguments, "--")) {
        const struct option *option = parser->option = find_option(parser, *arguments);
        size_t count = count_operands(option);

        if (option->take == take_args && parser->in_file)
            DIE("--args not supported in arguments file");
        parser->operands = ++arguments;
        for (size_t i = 0; i < count; i++)
            if (!*arguments++)
                die_of_operands(parser, count);
        option->take(parser);
        check_nothing_is_left_over(parser, option);
    }
    return arguments + (*arguments && **arguments == '-');
}

void corral_bwrap_parse(struct corral_bwrap_request *request, int argc, char **argv)
{
    struct parser parser = {request, argv[0], .permissions = -1};

    count_arguments(&parser, (size_t)argc - 1);
    request->bare.arguments = parse(&parser, argv + 1);
    if (parser.n_layers)
        die_of_layers(&parser);
}
