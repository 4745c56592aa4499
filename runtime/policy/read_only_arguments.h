/*
 * Whether a program only reads when it is given certain words.
 */
#pragma once

#include "policy/read_only_table.h"
#include "policy/shell.h"

/* Whether one of the table's lists has the first `length` bytes of `text`. */
bool corral_reader_lists(const char *list, const char *text, size_t length);

/* Or NULL. */
const struct corral_reader *corral_reader_find(const struct corral_readers *readers,
                                               const char *name);

/* NULL if it only reads, and otherwise why not. The words are those after its name. */
const char *corral_reader_objection(struct corral_arena *arena, const struct corral_reader *reader,
                                    const struct corral_shell_word *words, size_t n_words);
