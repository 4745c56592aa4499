/*
 * A request that blocks on the disk, and so is done on a thread of its own.
 *
 * A job outlasts its promise if the host cancels it or leaves. Its connection is kept, and the
 * server does not stop, until the thread has ended.
 */
#pragma once

#include "base/worker.h"
#include "server/dispatch.h"
#include "workspace/undo.h"

struct corral_job;

struct corral_job_kind {
    /* On the thread. Sets `reply`, or returns a negative errno with `undo.err` filled in. */
    int (*run)(struct corral_job *job);
    /*
     * On the thread, after a success of which the host will never hear. It is tried again while it
     * fails with BUSY, until a few seconds after the server has nobody to serve. May be NULL.
     */
    int (*retract)(struct corral_job *job);
    /* It is of no use once the host has left or the server stops, and is then cancelled. */
    bool needs_host;
    /* A connection's jobs with this take turns, in order. One cancelled meanwhile never runs. */
    bool queues;
    /* On the loop, when its turn has come. May be NULL. */
    int (*equip)(struct corral_job *job, struct corral_error *err);
    /* On the loop, after a success that the host still waits for. If set, it answers. */
    void (*conclude)(struct corral_job *job, struct corral_promise *promise);
};

struct corral_job {
    /* For the thread. The arena holds the request, and the reply's body. */
    const Corral__Request *request;
    struct corral_undo undo;
    struct corral_archive *archive; /* Held, so that it outlasts its sandbox. May be NULL. */
    struct corral_threats *threats; /* Freed with the job, unless it has been taken. */
    struct corral_safe secret;
    struct corral_vault_key vault_key;
    struct corral_detector *detector;
    Corral__Reply reply;

    const struct corral_job_kind *kind;
    struct corral_connection *connection;
    struct corral_link link;
    struct corral_worker worker;
    struct corral_timer retry;
    struct corral_arena arena;
    struct corral_error err;
    int result, last_tries;
    size_t queued_bytes;
    bool waiting;   /* For its turn. */
    bool cancelled; /* The host has had its answer, and may use the id again. */
};

/* Gives the job's reply its kind, and is the place for its body. */
#define CORRAL_ANSWER(job, CASE, member) \
    ((job)->reply = CORRAL_REPLY(CASE, member, NULL), &(job)->reply.member)

/* Copies the request, and defers the call. */
int corral_job_start(struct corral_call *call, const struct corral_job_kind *kind)
    CORRAL_MUST_CHECK;
/* The same, for one that works in a sandbox's archive. */
int corral_job_start_in(struct corral_call *call, const struct corral_job_kind *kind,
                        struct corral_archive *archive) CORRAL_MUST_CHECK;
/* The same, for one whose request has a field that goes into `secret`, and is zeros in the copy. */
int corral_job_start_with(struct corral_call *call, const struct corral_job_kind *kind,
                          const ProtobufCBinaryData *secret) CORRAL_MUST_CHECK;

/* Starts the next job that queues, if its turn has come and the host is reading the answers. */
void corral_job_advance(struct corral_connection *connection);

/* For a job whose promise has been broken. It may be freed. */
void corral_job_cancel(struct corral_job *job);

/* Cancels those that need the host. The others go on to their end. */
void corral_job_end_all(struct corral_connection *connection);
