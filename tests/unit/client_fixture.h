/*
 * What the suites of libcorral share: a client of the real supervisor, in a scratch workspace.
 */
#pragma once

#include <corral.h>

#include "support.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OK(call) cr_assert_geq(call, 0, "%s: %s", #call, failure.message)
#define REFUSED(call, name, number)                                               \
    do {                                                                          \
        cr_assert_eq(call, -(number), "%s: %s", #call, failure.message);          \
        cr_expect_eq(failure.kind, CORRAL_FAILURE_##name, "%s", failure.message); \
        cr_expect_eq(failure.errnum, number);                                     \
    } while (0)
#define EXPECT_TEXT(record, path, text) cr_expect_str_eq(corral_record_text(record, path), text)
#define EXPECT_NUMBER(record, path, number) cr_expect_eq(corral_record_number(record, path), number)
#define ANSWER(call) (expect_sent(call), answer(made))
#define CALL(name, ...) ANSWER(corral_client_##name(client, ##__VA_ARGS__, &made, &failure))
#define EXPECT_ACTION(decision, word) EXPECT_TEXT(decision, "action", word)

extern struct corral_client *client;
extern struct corral_spec *spec;
extern struct corral_request *made; /* Where the call inside ANSWER() puts its request. */
extern _Thread_local struct corral_failure failure;

void set_up(void);
void tear_down(void);

void fresh_spec(void);
struct corral_spec *sh(const char *script);

void expect_sent(int r);
int wait_for(struct corral_request *request, enum corral_event event);
struct corral_record *answer(struct corral_request *request);
struct corral_record *result(struct corral_request *request);
const char *said(struct corral_request *request);

/* The client frees what these return, unless the test does. */
struct corral_request *execute(const char *script);
struct corral_request *prepare(const char *script);
struct corral_request *open_session(void);
struct corral_record *status(void);

/*
 * Frees the client, starts `corral serve` with one socket as both its standard streams, and returns
 * the other end.
 */
int serve(const char *option, const char *value);

bool exists(const char *path);
bool is_readable(int fd, int timeout_ms);
