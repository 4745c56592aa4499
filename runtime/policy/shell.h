/*
 * What a command line would run, as far as that can be known without running it.
 *
 * It reads POSIX shell with the common parts of bash, and sees through `sh -c`, `env` and their
 * like. The text is hostile (tests/fuzz/shell_fuzz.c). Whatever is not understood is marked, never
 * guessed.
 */
#pragma once

#include "base/arena.h"

enum {
    CORRAL_SHELL_TEXT_MAX = 4 << 20, /* Bytes read and kept. Nested text counts at each depth. */
    CORRAL_SHELL_DEPTH_MAX = 64,
    CORRAL_SHELL_STEPS_MAX = 16384,
    CORRAL_SHELL_WORDS_MAX = 131072,
};

struct corral_shell_word {
    /* With quotes removed. What would be expanded stays as it was written, such as $HOME or *.c. */
    const char *text;
    bool dynamic; /* It has a parameter, a substitution or braces, so it may be any words at all. */
    bool glob;    /* It has an unquoted *, ? or [...]. */
    bool tilde;   /* It starts with an unquoted ~. */
    bool single;  /* Though dynamic, it is quoted so that it stays one word. */
    bool rehomed; /* HOME was set before it, so ~ and $HOME may be anywhere. */
};

struct corral_shell_redirection {
    enum { CORRAL_SHELL_READS, CORRAL_SHELL_WRITES, CORRAL_SHELL_COPIES, CORRAL_SHELL_FEEDS } kind;
    struct corral_shell_word target; /* A file, a descriptor's number, or a here-document. */
    bool input;                      /* It is for descriptor 0. */
};

/* A change of directory, as by `cd` or `env -C`. One that cannot be followed has a dynamic word. */
struct corral_shell_move {
    struct corral_shell_word to;
    const struct corral_shell_move *previous; /* Or NULL. */
    size_t index;                             /* In the script's `moves`. */
    /* Or 0. It starts a function or a trap, and is unknown if a move from this index on follows. */
    size_t until;
};

/* One simple command. It has no words if it only assigns or redirects, as around a compound one. */
struct corral_shell_step {
    struct corral_shell_word *words;
    size_t n_words;
    const char **assigned; /* The names of the variables that it sets, also through `env`. */
    size_t n_assigned;
    struct corral_shell_word value; /* Of the last NAME=VALUE before its words. Or zeroed. */
    struct corral_shell_redirection *redirections;
    size_t n_redirections;

    /* It only runs what has steps of its own, as `sh -c`, `env`, `xargs` and `timeout` do. */
    bool wraps;
    const struct corral_shell_step *piped_from; /* Or NULL. */
    bool background;
    const char *function; /* The one in whose body it stands, or NULL. */

    const struct corral_shell_step *runs;   /* What a wrapper makes of its last words, or NULL. */
    const struct corral_shell_step *within; /* The one into which it is substituted, or NULL. */
    const struct corral_shell_move *moved;  /* The last move on the way here, or NULL. */
};

/* Every step at any depth, in the order of the text, whether or not it would be reached. */
struct corral_script {
    struct corral_shell_step **steps;
    size_t n_steps;
    struct corral_shell_move **moves;
    size_t n_moves;
    const char *opaque; /* The first thing that hides what would run, as a clause. Or NULL. */
    /* It has arithmetic, an array or indirection, by which bash can run what a value holds. */
    bool computes;
    /* A shell may find other words: a token runs over two lines, or sh has $' ', $" " or 10>. */
    bool ambiguous;
};

/* Fails only for lack of memory. A command that is over a limit is opaque. */
int corral_shell_read(struct corral_arena *arena, char *const *argv, size_t argc,
                      struct corral_script *ret_script) CORRAL_MUST_CHECK;

/* The base name of the step's program, or "" if it has none or it cannot be known. */
const char *corral_shell_program(const struct corral_shell_step *step);

/* Whether a list of words with spaces between them, or NULL, has this one. There "x*" is a prefix.
 */
bool corral_shell_listed(const char *list, const char *word);

#define CORRAL_SHELLS "sh bash dash ash zsh ksh ksh93 mksh rbash"
