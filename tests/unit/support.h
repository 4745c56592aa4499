/*
 * What the suites share. Criterion gives every test a process of its own, so a suite's fixture can
 * be a static variable.
 */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "base/arena.h"
#include "base/fd.h"

/* Only turns a hang into a failure. */
enum { TIMEOUT_S = 60 };

/* A string literal and its length, which counts any NUL inside it. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* For a call that fills in a variable named `err`. */
#define ASSERT_OK(call) cr_assert_eq(call, 0, "%s: %s", #call, err.message)

/* Expects a failure with exactly that errno and message, and with a remedy. */
void expect_refusal(int result, const struct corral_error *err, int errnum, const char *message);

/* Makes an empty folder, enters it and returns its canonical path. */
const char *scratch_enter(void);
void scratch_remove(void);

void make_file(const char *path);

/* Expects that the descriptor yields this text next, or this text and then end of file. */
void expect_next(int fd, const char *text);
void expect_rest(int fd, const char *text);
