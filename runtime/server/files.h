/*
 * The file broker, as hosts see it: questions and their answers, records, and the host's own file
 * operations. rules.c and decide.c have the requests about rules.
 */
#pragma once

#include "server/dispatch.h"

extern const struct corral_audience corral_server_audience;

int corral_handle_answer(struct corral_call *call);
int corral_handle_use_file(struct corral_call *call);
/* Lists them, or clears them. */
int corral_handle_secret_answers(struct corral_call *call);

int corral_handle_get_rules(struct corral_call *call);
int corral_handle_change_rules(struct corral_call *call);
int corral_handle_decide(struct corral_call *call);

/* The ready sandbox that a scope names, or NULL for the server's own scope. */
int corral_call_scope(struct corral_call *call, const Corral__Scope *scope,
                      struct corral_session **ret_session) CORRAL_MUST_CHECK;

/* Replaces ~ or ${workspace} in a request's path, which must then be absolute. */
int corral_call_expand(struct corral_call *call, const struct corral_plan *plan, char **path)
    CORRAL_MUST_CHECK;

/* A request's command.argv, as strings in the call's arena. */
int corral_call_words(struct corral_call *call, const ProtobufCBinaryData *words, size_t count,
                      char ***ret_argv) CORRAL_MUST_CHECK;

/* Every sandbox of the server that has not begun to close, as an array in the arena. */
struct corral_sandboxes {
    struct corral_session **items;
    size_t count;
};

struct corral_sandboxes corral_server_sandboxes(struct corral_server *server,
                                                struct corral_arena *arena);

/* For a sandbox that has closed: no request may be left waiting for it. */
void corral_files_end_in(struct corral_session *session);

/* For a connection that has left. A detached session would otherwise wait for its answers. */
void corral_files_refuse_all(struct corral_connection *connection);
