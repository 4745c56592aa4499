/*
 * The options that change the file tree. Each adds operations, which files.c later resolves.
 */
#include <ctype.h>
#include <stdlib.h>

#include "base/fd.h"
#include "tools/bwrap/parser.h"

static int octal(const struct corral_bwrap_parser *parser)
{
    int mode = corral_bwrap_number(parser->operands[0], 8, 07777);

    if (mode < 0)
        DIE("--%s takes an octal argument <= 07777", parser->option->name);
    return mode;
}

void corral_bwrap_take_permissions(struct corral_bwrap_parser *parser)
{
    if (parser->permissions >= 0)
        DIE("--perms given twice for the same action");
    parser->permissions = octal(parser);
}

void corral_bwrap_take_size(struct corral_bwrap_parser *parser)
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
static struct corral_bwrap_operation *add(struct corral_bwrap_parser *parser,
                                          enum corral_entry_kind kind)
{
    struct corral_bwrap_request *request = parser->request;
    struct corral_bwrap_operation operation = {
        .kind = kind,
        .path = parser->operands[corral_bwrap_count_operands(parser->option) - 1],
        .fd = -1,
        .permissions = -1,
        .writable = kind != CORRAL_ENTRY_SEAL};

    CORRAL_APPEND(&request->arena, request->operations, request->n_operations, operation);
    if (request->arena.failed)
        DIE("Out of memory");
    return &request->operations[request->n_operations - 1];
}

static struct corral_bwrap_operation *add_with_mode(struct corral_bwrap_parser *parser,
                                                    enum corral_entry_kind kind, int usual)
{
    struct corral_bwrap_operation *operation = add(parser, kind);

    operation->permissions = parser->permissions < 0 ? usual : parser->permissions;
    parser->permissions = -1;
    return operation;
}

static struct corral_bwrap_operation *add_bind(struct corral_bwrap_parser *parser,
                                               const char *source)
{
    uint64_t how = parser->option->detail;
    struct corral_bwrap_operation *bind =
        add(parser, how & DEVICES ? CORRAL_ENTRY_DEVICE : CORRAL_ENTRY_BIND);

    bind->source = source;
    bind->writable = how & WRITABLE;
    bind->optional = how & OPTIONAL;
    return bind;
}

void corral_bwrap_take_bind(struct corral_bwrap_parser *parser)
{
    add_bind(parser, parser->operands[0]);
}

void corral_bwrap_take_bind_fd(struct corral_bwrap_parser *parser)
{
    int fd = corral_bwrap_spend(parser);
    struct corral_fd_name name =
        corral_fd_name(corral_bwrap_number(parser->operands[0], 10, INT_MAX));

    add_bind(parser, corral_arena_strdup(&parser->request->arena, name.text))->fd = fd;
}

void corral_bwrap_take_mount(struct corral_bwrap_parser *parser)
{
    add(parser, (enum corral_entry_kind)parser->option->detail);
}

void corral_bwrap_take_dev(struct corral_bwrap_parser *parser)
{
    add(parser, CORRAL_ENTRY_TMPFS)->whole_dev = true;
}

void corral_bwrap_take_create(struct corral_bwrap_parser *parser)
{
    struct corral_bwrap_operation *operation =
        add_with_mode(parser, (enum corral_entry_kind)parser->option->detail, 0755);

    if (operation->kind == CORRAL_ENTRY_TMPFS) {
        operation->size = parser->size;
        parser->size = 0;
    }
}

void corral_bwrap_take_file(struct corral_bwrap_parser *parser)
{
    add_with_mode(parser, CORRAL_ENTRY_COPY, 0666)->fd = corral_bwrap_spend(parser);
}

void corral_bwrap_take_data(struct corral_bwrap_parser *parser)
{
    struct corral_bwrap_operation *data = add_with_mode(parser, CORRAL_ENTRY_DATA, 0600);

    data->fd = corral_bwrap_spend(parser);
    data->writable = parser->option->detail & WRITABLE;
}

void corral_bwrap_take_symlink(struct corral_bwrap_parser *parser)
{
    add(parser, CORRAL_ENTRY_LINK)->source = parser->operands[0];
}

void corral_bwrap_take_chmod(struct corral_bwrap_parser *parser)
{
    add(parser, CORRAL_ENTRY_MODE)->permissions = octal(parser);
}

void corral_bwrap_take_layer(struct corral_bwrap_parser *parser)
{
    add(parser, CORRAL_ENTRY_LAYER)->source = parser->operands[0];
    parser->n_layers++;
}

void corral_bwrap_take_overlay(struct corral_bwrap_parser *parser)
{
    bool writable = parser->option->detail & WRITABLE,
         lasts = corral_bwrap_count_operands(parser->option) > 1;

    if (parser->n_layers < (writable ? 1U : 2U))
        DIE("--%s requires at least %s --overlay-src", parser->option->name,
            writable ? "one" : "two");
    /* The work folder, and then the upper layer. */
    for (int i = 1; writable && i >= 0; i--)
        add(parser, CORRAL_ENTRY_LAYER)->source = lasts ? parser->operands[i] : NULL;
    add(parser, CORRAL_ENTRY_OVERLAY)->writable = writable;
    parser->n_layers = 0;
}
