/*
 * What every command of the `corral` program shares: its arguments, and how it speaks.
 *
 * A command returns its exit status, or a negative errno with `err` filled in, which main() prints
 * and turns into 125.
 */
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "corral/policy.pb-c.h"

enum { CORRAL_EXIT_NO = 1 };

enum corral_option_id {
    CORRAL_OPTION_WORKSPACE,
    CORRAL_OPTION_PROFILE,
    CORRAL_OPTION_POLICY,
    CORRAL_OPTION_READ,
    CORRAL_OPTION_WRITE,
    CORRAL_OPTION_HIDE,
    CORRAL_OPTION_ASK,
    CORRAL_OPTION_AUTO_GRANT,
    CORRAL_OPTION_ENV,
    CORRAL_OPTION_CWD,
    CORRAL_OPTION_TIMEOUT,
    CORRAL_OPTION_REPORT,
    CORRAL_OPTION_EXPLAIN,
    CORRAL_OPTION_APPROVER,
    CORRAL_OPTION_OUTPUT,
    CORRAL_OPTION_READ_ONLY,
    CORRAL_OPTION_IDLE,
    CORRAL_OPTION_FD,
    CORRAL_OPTION_STDIO,
    CORRAL_OPTION_SOCKET,
    CORRAL_OPTION_PLAN,
    CORRAL_OPTION_JSON,
    CORRAL_OPTION_HELP,
    CORRAL_OPTION_COUNT,
};

/* Sets of options, with a bit for each id. */
#define CORRAL_TAKES(name) (UINT64_C(1) << CORRAL_OPTION_##name)
#define CORRAL_TAKES_RANGE(first, last) (2 * CORRAL_TAKES(last) - CORRAL_TAKES(first))
#define CORRAL_TAKES_POLICY CORRAL_TAKES_RANGE(WORKSPACE, ENV)
#define CORRAL_TAKES_RUN CORRAL_TAKES_RANGE(CWD, APPROVER)

_Static_assert(CORRAL_OPTION_COUNT <= 64, "a set of options is one word");

struct corral_option_use {
    enum corral_option_id id;
    const char *name;
    char *value; /* "" for an option that takes none. */
};

struct corral_cli {
    struct corral_arena arena;
    struct corral_error err;
    const struct corral_verb *verb;
    const char *cwd; /* NULL if it no longer exists. */

    struct corral_option_use *options; /* In the order given. */
    size_t n_options;
    char **operands;
    size_t n_operands;
    Corral__Policy *policy; /* From the file and the options, once they have been read. */
};

struct corral_verb {
    const char *name; /* One word or two. */
    const char *synopsis, *summary, *example;
    size_t least_operands, most_operands;
    uint64_t options;
    bool takes_command; /* After its other operands. The command's own options are not ours. */
    int (*run)(struct corral_cli *cli);
};

int corral_cli_run(struct corral_cli *cli);
int corral_cli_doctor(struct corral_cli *cli);
int corral_cli_decide(struct corral_cli *cli);
int corral_cli_policy_check(struct corral_cli *cli);
int corral_cli_policy_show(struct corral_cli *cli);
int corral_cli_policy_learn(struct corral_cli *cli);
int corral_cli_serve(struct corral_cli *cli);
int corral_cli_session_start(struct corral_cli *cli);
int corral_cli_session_exec(struct corral_cli *cli);
int corral_cli_session_list(struct corral_cli *cli);
int corral_cli_session_close(struct corral_cli *cli);

/* options.c */
int corral_cli_parse(struct corral_cli *cli, char **arguments) CORRAL_MUST_CHECK;
/* The option's value, or NULL if it was not given. */
char *corral_cli_option(const struct corral_cli *cli, enum corral_option_id id);
/* Leaves *ret_us alone if the option was not given. */
int corral_cli_duration(struct corral_cli *cli, enum corral_option_id id, uint64_t *ret_us)
    CORRAL_MUST_CHECK;
/* A path as typed, made absolute. NULL with `err` set if there is no current directory. */
char *corral_cli_path(struct corral_cli *cli, const char *path);
void corral_cli_print_help(const struct corral_verb *verb);

/* output.c. Text is escaped on its way to a terminal. */
void corral_cli_say(const char *message, const char *remedy);
void corral_cli_print(const char *format, ...) CORRAL_PRINTF(1, 2);
int corral_cli_print_json(struct corral_cli *cli, const ProtobufCMessage *message, unsigned flags)
    CORRAL_MUST_CHECK;
