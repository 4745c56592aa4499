/*
 * The options that leave the file tree alone: namespaces, ids, environment, filters and the like.
 */
#include <cap-ng.h>
#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <strings.h>

#include "tools/bwrap/parser.h"

static void *field(const struct corral_bwrap_parser *parser)
{
    return (char *)parser->request + parser->option->detail;
}

static void warn_if(const struct corral_bwrap_parser *parser, bool repeated)
{
    if (repeated)
        corral_bwrap_warn(parser->request, "Only the last --%s option will take effect",
                          parser->option->name);
}

void corral_bwrap_take_flag(struct corral_bwrap_parser *parser)
{
    *(bool *)field(parser) = true;
}

void corral_bwrap_take_text(struct corral_bwrap_parser *parser)
{
    const char **text = field(parser);

    warn_if(parser, *text);
    *text = parser->operands[0];
}

void corral_bwrap_take_label(struct corral_bwrap_parser *parser)
{
    corral_bwrap_take_text(parser);
    corral_bwrap_check_label(parser->request, parser->operands[0]);
}

void corral_bwrap_take_descriptor(struct corral_bwrap_parser *parser)
{
    int *fd = field(parser);

    warn_if(parser, *fd >= 0);
    *fd = corral_bwrap_descriptor(parser);
}

void corral_bwrap_take_id(struct corral_bwrap_parser *parser)
{
    int *id = field(parser);

    warn_if(parser, *id >= 0);
    if ((*id = corral_bwrap_number(parser->operands[0], 10, INT_MAX)) < 0)
        DIE("Invalid %s: %s", parser->option->name, parser->operands[0]);
}

void corral_bwrap_take_argv0(struct corral_bwrap_parser *parser)
{
    if (parser->request->argv0)
        DIE("--argv0 used multiple times");
    parser->request->argv0 = parser->operands[0];
}

void corral_bwrap_take_unshare(struct corral_bwrap_parser *parser)
{
    parser->request->bare.namespaces |= parser->option->detail;
}

void corral_bwrap_take_share(struct corral_bwrap_parser *parser)
{
    parser->request->bare.namespaces &= ~parser->option->detail;
}

void corral_bwrap_take_try(struct corral_bwrap_parser *parser)
{
    parser->request->namespaces_tried |= parser->option->detail;
}

void corral_bwrap_take_unshare_all(struct corral_bwrap_parser *parser)
{
    parser->request->bare.namespaces |= CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS;
    parser->request->namespaces_tried |= CLONE_NEWUSER | CLONE_NEWCGROUP;
}

void corral_bwrap_take_clearenv(struct corral_bwrap_parser *parser)
{
    if (clearenv() != 0)
        DIE("clearenv failed");
}

void corral_bwrap_take_setenv(struct corral_bwrap_parser *parser)
{
    if (setenv(parser->operands[0], parser->operands[1], true) < 0)
        DIE("setenv failed");
}

void corral_bwrap_take_unsetenv(struct corral_bwrap_parser *parser)
{
    if (unsetenv(parser->operands[0]) < 0)
        DIE("unsetenv failed");
}

void corral_bwrap_take_lock(struct corral_bwrap_parser *parser)
{
    struct corral_bare *bare = &parser->request->bare;

    CORRAL_APPEND(&parser->request->arena, bare->locks, bare->n_locks, parser->operands[0]);
}

void corral_bwrap_take_seccomp(struct corral_bwrap_parser *parser)
{
    if (parser->request->bare.n_filters)
        DIE("--seccomp cannot be combined with --add-seccomp-fd");
    corral_bwrap_take_descriptor(parser);
}

void corral_bwrap_take_add_seccomp(struct corral_bwrap_parser *parser)
{
    if (parser->request->seccomp_fd >= 0)
        DIE("--add-seccomp-fd cannot be combined with --seccomp");

    int r = corral_bare_read_filter(
        corral_bwrap_add_filter(parser->request, corral_bwrap_spend(parser)));
    if (r < 0)
        corral_bwrap_die_of(parser->request,
                            (struct corral_wire_failure){CORRAL_BARE_FILTER_DATA, -r});
}

void corral_bwrap_take_capability(struct corral_bwrap_parser *parser)
{
    const char *name = parser->operands[0];
    uint64_t *kept = &parser->request->bare.capabilities, bits = ~0ULL;

    if (strcasecmp(name, "ALL") != 0) {
        int capability = isdigit((unsigned char)*name)       ? corral_bwrap_number(name, 0, 63)
                         : strncasecmp(name, "CAP_", 4) == 0 ? capng_name_to_capability(name + 4)
                                                             : -1;
        if (capability < 0)
            DIE("unknown cap: %s", name);
        bits = 1ULL << capability;
    }
    *kept = parser->option->detail ? *kept | bits : *kept & ~bits;
    parser->request->changes_capabilities = true;
}
