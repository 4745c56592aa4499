/*
 * What the reader of options (options.c) shares with their handlers (settings.c, operations.c).
 */
#pragma once

#include "tools/bwrap/request.h"

#define DIE(...) corral_bwrap_die(parser->request, 0, __VA_ARGS__)

/* The detail of an option that mounts something. */
enum { WRITABLE = 1, OPTIONAL = 2, DEVICES = 4 };

struct corral_bwrap_parser {
    struct corral_bwrap_request *request;
    const char *name;
    size_t n_arguments;
    bool in_file;

    const struct corral_bwrap_option *option;
    char **operands;

    /* For the option that follows. */
    int permissions;
    uint64_t size;
    size_t n_layers;
};

struct corral_bwrap_option {
    const char *name, *operands;
    void (*take)(struct corral_bwrap_parser *);
    uint64_t detail;
    const char *help;
};

size_t corral_bwrap_count_operands(const struct corral_bwrap_option *option);

/* Returns -1 for anything but a number from 0 to `most`. */
int corral_bwrap_number(const char *text, int base, int most);

/* The first operand, as a descriptor. */
int corral_bwrap_descriptor(const struct corral_bwrap_parser *parser);
/* The same, for one that is used up, and that the command is not to inherit. */
int corral_bwrap_spend(const struct corral_bwrap_parser *parser);

#define OPTION(name, operands, handler, detail, help) \
    void corral_bwrap_take_##handler(struct corral_bwrap_parser *parser);
#include "tools/bwrap/options.def"
#undef OPTION
