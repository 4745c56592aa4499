/*
 * What is known about the programs that only read. Whatever is not listed is not read-only.
 *
 * Every list is of words with one space between them. In a list of options:
 *
 *     -abc      each of the three letters, alone or in a cluster
 *     -n=       takes a value, attached or as the next word; likewise --lines=
 *     -U?       may have a value attached; likewise --color?
 *     -o=word   takes that value only
 *     -#        a number, as in `head -20`
 *
 * tests/integration/test_read_only_commands.py gives each option to the real program.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum corral_reader_grammar {
    CORRAL_READER_GETOPT,
    /* The same, but some subcommands find options even after "--". */
    CORRAL_READER_GIT,
    /* No clusters: each option is a word, and its value is the next. */
    CORRAL_READER_WORDS,
    /* Any word is an operand, unless it is a mutating option. */
    CORRAL_READER_FREE,
};

/* What the first operand is, where that matters. */
enum corral_reader_lead {
    CORRAL_READER_ANYTHING,
    CORRAL_READER_SUBCOMMAND,
    CORRAL_READER_SED_SCRIPT, /* Unless -e gave one. */
    CORRAL_READER_PRINTF_FORMAT,
    CORRAL_READER_DATE_FORMAT,
    CORRAL_READER_GIT_KEY,
    CORRAL_READER_SHELL_SCRIPT, /* After -c. */
    CORRAL_READER_LITERAL,
};

struct corral_reader {
    const char *name; /* With its subcommand. */
    const char *harmless;
    /*
     * Options that write or run something. A row with none of these, no limit and no lead promises
     * that no argument at all can do harm, and is given words whose value is unknown.
     */
    const char *mutating;
    enum corral_reader_grammar grammar;
    enum corral_reader_lead lead;
    bool ordered; /* The first operand ends the options. */

    bool limited;
    unsigned max_operands;
    const char *listing; /* Harmless options that lift the limit for the operands after them. */
};

struct corral_readers {
    const struct corral_reader *rows;
    size_t count;
};

extern const struct corral_readers corral_readers;
/* For a step that wraps. What it runs is judged as steps of its own. */
extern const struct corral_readers corral_reader_wrappers;

extern const char corral_reader_folders[];   /* Where a program that has a path may be. */
extern const char corral_reader_variables[]; /* What may be assigned. */
