/*
 * Reads the options in order. Each takes effect as it is read, so the first mistake is the one
 * named.
 */
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/text.h"
#include "tools/bwrap/parser.h"

#define AT(member) offsetof(struct corral_bwrap_request, member)

static char **parse(struct corral_bwrap_parser *parser, char **arguments);

size_t corral_bwrap_count_operands(const struct corral_bwrap_option *option)
{
    size_t count = *option->operands != '\0';

    for (const char *at = option->operands; (at = strchr(at, ' ')); at++)
        count++;
    return count;
}

int corral_bwrap_number(const char *text, int base, int most)
{
    char *end;
    long value = strtol(text, &end, base);

    return *text && !*end && value >= 0 && value <= most ? (int)value : -1;
}

int corral_bwrap_descriptor(const struct corral_bwrap_parser *parser)
{
    int fd = corral_bwrap_number(parser->operands[0], 10, INT_MAX);

    if (fd < 0)
        DIE("Invalid fd: %s", parser->operands[0]);
    /* One that is closed must stay bad, and not turn into one of ours. */
    return fcntl(fd, F_GETFD) < 0 ? INT_MAX : fd;
}

int corral_bwrap_spend(const struct corral_bwrap_parser *parser)
{
    struct corral_bare *bare = &parser->request->bare;
    int fd = corral_bwrap_descriptor(parser);

    CORRAL_APPEND(&parser->request->arena, bare->spent_fds, bare->n_spent_fds, fd);
    return fd;
}

void corral_bwrap_take_nothing(struct corral_bwrap_parser *parser)
{
    (void)parser;
}

void corral_bwrap_take_help(struct corral_bwrap_parser *parser)
{
    corral_bwrap_usage(stdout, parser->name, 0);
}

/* Callers read this to learn which options they may use. */
void corral_bwrap_take_version(struct corral_bwrap_parser *parser)
{
    (void)parser;
    exit(puts("bubblewrap 0.12.0") < 0);
}

static char *read_arguments(const struct corral_bwrap_parser *parser, size_t *ret_size)
{
    int fd = corral_bwrap_spend(parser);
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

static void count_arguments(struct corral_bwrap_parser *parser, size_t more)
{
    if ((parser->n_arguments += more) > CORRAL_BWRAP_ARGUMENTS_MAX)
        DIE("Exceeded maximum number of arguments %u", CORRAL_BWRAP_ARGUMENTS_MAX);
}

/* Whatever follows the options in the file is ignored. */
void corral_bwrap_take_args(struct corral_bwrap_parser *parser)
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

static const struct corral_bwrap_option options[] = {
#define OPTION(name, operands, handler, detail, help) \
    {name, operands, corral_bwrap_take_##handler, detail, help},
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

static const struct corral_bwrap_option *find_option(const struct corral_bwrap_parser *parser,
                                                     const char *argument)
{
    if (argument[1] == '-')
        CORRAL_EACH (option, options)
            if (corral_text_is(option->name, argument + 2))
                return option;
    DIE("Unknown option %s", argument);
}

static _Noreturn void die_of_layers(const struct corral_bwrap_parser *parser)
{
    DIE("--overlay-src must be followed by another --overlay-src or one of --overlay, "
        "--tmp-overlay, or --ro-overlay");
}

/* The wording has bubblewrap's own irregularities. */
static _Noreturn void die_of_operands(const struct corral_bwrap_parser *parser, size_t count)
{
    static const char *const amounts[] = {"an argument", "two arguments", "three arguments"};
    const struct corral_bwrap_option *option = parser->option;
    bool says_one = corral_text_is(option->name, "argv0") ||
                    corral_text_is(option->name, "chdir") ||
                    corral_text_is(option->name, "remount-ro");

    if (option->take == corral_bwrap_take_layer)
        die_of_layers(parser);
    DIE("--%s takes %s", option->take == corral_bwrap_take_bind_fd ? "bind-fd" : option->name,
        says_one ? "one argument" : amounts[count - 1]);
}

static void check_nothing_is_left_over(const struct corral_bwrap_parser *parser,
                                       const struct corral_bwrap_option *option)
{
    bool modifies =
        option->take == corral_bwrap_take_permissions || option->take == corral_bwrap_take_size;

    if (!modifies && parser->permissions >= 0)
        DIE("--perms must be followed by an option that creates a file");
    if (!modifies && parser->size)
        DIE("--size must be followed by --tmpfs");
    if (option->take != corral_bwrap_take_layer && parser->n_layers)
        die_of_layers(parser);
}

/* Returns what follows the options. */
static char **parse(struct corral_bwrap_parser *parser, char **arguments)
{
    while (*arguments && **arguments == '-' && !corral_text_is(*arguments, "--")) {
        const struct corral_bwrap_option *option = parser->option = find_option(parser, *arguments);
        size_t count = corral_bwrap_count_operands(option);

        if (option->take == corral_bwrap_take_args && parser->in_file)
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
    struct corral_bwrap_parser parser = {request, argv[0], .permissions = -1};

    count_arguments(&parser, (size_t)argc - 1);
    request->bare.arguments = parse(&parser, argv + 1);
    if (parser.n_layers)
        die_of_layers(&parser);
}
