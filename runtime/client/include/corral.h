/*
 * libcorral: runs commands in Corral's sandboxes. The manual is docs/client-c.md.
 *
 * A client is a connection to a supervisor. A spec holds the settings for a call. A request is
 * something that the supervisor is doing for you, and yields events and records.
 *
 * A function that takes a `failure` returns a negative errno when it fails, and then fills the
 * failure in unless it is NULL. Outputs are named ret_*, and are written only on success. A timeout
 * is in milliseconds: 0 does not wait, and CORRAL_FOREVER has no limit. Freeing NULL does nothing.
 *
 * Any number of threads may use one client and its requests at once, with three exceptions: one
 * thread at a time takes a request's events and output, a spec is not changed while it is in use,
 * and nothing is freed while it is in use.
 */
#ifndef CORRAL_H
#define CORRAL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct corral_client;
struct corral_record;
struct corral_request;
struct corral_spec;

enum { CORRAL_FOREVER = -1 };

/* ---- Failures ---- */

/* ErrorKind in records.proto says what each one means. Later versions add more. */
enum corral_failure_kind {
    CORRAL_FAILURE_USAGE = 1,
    CORRAL_FAILURE_POLICY = 2,
    CORRAL_FAILURE_UNSUPPORTED = 3,
    CORRAL_FAILURE_SYSTEM = 4,
    CORRAL_FAILURE_UNPROVEN = 5,
    CORRAL_FAILURE_TIMEOUT = 6,
    CORRAL_FAILURE_LIMIT = 7,
    CORRAL_FAILURE_EXEC = 8,
    CORRAL_FAILURE_CANCELLED = 9,
    CORRAL_FAILURE_PROTOCOL = 10,
    CORRAL_FAILURE_STATE = 11,
    CORRAL_FAILURE_NOT_FOUND = 12,
    CORRAL_FAILURE_MISMATCH = 13,
    CORRAL_FAILURE_NOT_LIVE = 14,
    CORRAL_FAILURE_UNENFORCEABLE = 15,
    CORRAL_FAILURE_CONFLICT = 16,
    CORRAL_FAILURE_BUSY = 17,
    CORRAL_FAILURE_DAMAGED = 18,
    CORRAL_FAILURE_DENIED = 19
};

/* A plain value, with nothing to free. The text may quote a file name, so escape it for display. */
struct corral_failure {
    int kind;      /* An enum corral_failure_kind. */
    int errnum;    /* Positive. */
    char step[32]; /* The step of the launch that failed, or empty. */
    char message[768];
    char remedy[512]; /* Empty when there is no useful advice. */
};

/* ---- One call ---- */

/*
 * Starts a supervisor, runs a command to its end, and stops the supervisor. `policy` is JSON, or
 * NULL for the default. The request holds the result, and the first 64 MiB of each output stream.
 * A command that fails or is not found is a result, not a failure. Every question gets a no.
 */
int corral_run(const char *policy, const char *const *argv, struct corral_request **ret_request,
               struct corral_failure *failure);

/* ---- Clients ---- */

/*
 * Starts a supervisor, which ends with the client or with this process. `program` is the path of
 * `corral`, or NULL for the one that was installed with this library. PATH is never searched.
 */
int corral_client_start(const char *program, struct corral_client **ret_client,
                        struct corral_failure *failure);

/* Connects to this user's `corral serve --socket PATH`. */
int corral_client_connect(const char *path, struct corral_client **ret_client,
                          struct corral_failure *failure);

/* Takes a stream socket that leads to a supervisor, even if it fails. */
int corral_client_adopt(int socket_fd, struct corral_client **ret_client,
                        struct corral_failure *failure);

/* The same three, with a spec that has a client's settings. */
int corral_client_start_with(const char *program, const struct corral_spec *spec,
                             struct corral_client **ret_client, struct corral_failure *failure);
int corral_client_connect_with(const char *path, const struct corral_spec *spec,
                               struct corral_client **ret_client, struct corral_failure *failure);
int corral_client_adopt_with(int socket_fd, const struct corral_spec *spec,
                             struct corral_client **ret_client, struct corral_failure *failure);

/*
 * Ends the client's executions and sessions, and frees any of its requests that are left. If it
 * started the supervisor, it returns when that and all its sandboxes are gone.
 */
void corral_client_free(struct corral_client *client);

/* The supervisor's Welcome: its version, capabilities and quotas. */
struct corral_record *corral_client_welcome(struct corral_client *client);

/* For an event loop: a descriptor, which stays the client's, that is readable when it has news. */
int corral_client_fd(struct corral_client *client, struct corral_failure *failure);

/*
 * Never waits. Returns 1 and the context of a watched request that has an event, or 0. Once the
 * connection is lost and every such event has been taken, it fails.
 */
int corral_client_poll(struct corral_client *client, void **ret_context,
                       struct corral_failure *failure);

/* ---- Specs ---- */

/* The .proto files describe each of these. Setting one again replaces it. */
enum corral_setting {
    /* For an execution or a session. */
    CORRAL_SPEC_POLICY = 1,   /* Text: JSON, as in a policy file. */
    CORRAL_SPEC_SESSION = 2,  /* Text: the session to run in, or the id to give a new one. */
    CORRAL_SPEC_HOST_CWD = 3, /* Text: by default the current directory; "" is the supervisor's. */
    CORRAL_SPEC_HOST_ENV = 4, /* List: what a policy passes on from; by default the supervisor's. */

    /* For an execution. */
    CORRAL_SPEC_ARGV = 5,              /* List. */
    CORRAL_SPEC_ENV = 6,               /* List: NAME=VALUE, on top of the policy's. */
    CORRAL_SPEC_CWD = 7,               /* Text. */
    CORRAL_SPEC_STDIN = 8,             /* Number: a descriptor or a route; by default NULL. */
    CORRAL_SPEC_STDOUT = 9,            /* Number: the same; by default MESSAGES. */
    CORRAL_SPEC_STDERR = 10,           /* Number: the same; by default MESSAGES. */
    CORRAL_SPEC_MAX_OUTPUT_BYTES = 11, /* Number. */
    CORRAL_SPEC_TIMEOUT_MS = 12,       /* Number. For a wait too. */
    CORRAL_SPEC_GATE_TIMEOUT_MS = 13,  /* Number. */
    CORRAL_SPEC_READ_ONLY = 14,        /* Number: 0 or 1. */

    /* For a session. */
    CORRAL_SPEC_IDLE_TIMEOUT_MS = 15, /* Number. */
    CORRAL_SPEC_DETACHED = 16,        /* Number: 0 or 1. For a transaction too. */

    /* Numbers, 0 or 1, for an execution or a session. */
    CORRAL_SPEC_QUESTIONS = 17, /* You will answer its ASKED events. Otherwise each gets a no. */
    CORRAL_SPEC_WATCH_DECISIONS = 18, /* It has DECIDED events. */
    CORRAL_SPEC_EXPLAIN = 19,         /* For an execution only: the result lists all "denials". */

    /* For an execution. With either, the result lists its "changes". */
    CORRAL_SPEC_TXN = 20,     /* Number: an enum corral_txn_mode. */
    CORRAL_SPEC_CHANGES = 21, /* Number: 0 or 1. */

    /* What a checkpoint covers, for an execution or a transaction. */
    CORRAL_SPEC_EXCLUDE = 22,        /* List: globs relative to the workspace. */
    CORRAL_SPEC_MAX_BYTES = 23,      /* Number. */
    CORRAL_SPEC_MAX_FILE_BYTES = 24, /* Number. */

    /* For a transaction. */
    CORRAL_SPEC_WORKSPACE = 25, /* Text: absolute; by default the current directory. */
    CORRAL_SPEC_LABEL = 26,     /* Text. */

    /* Numbers, for a prune. CORRAL_SPEC_WORKSPACE narrows the first three. */
    CORRAL_SPEC_ALL = 27, /* 0 or 1. */
    CORRAL_SPEC_KEEP = 28,
    CORRAL_SPEC_OLDER_THAN_MS = 29,
    CORRAL_SPEC_CAP_BYTES = 30,

    /* For a client. */
    CORRAL_SPEC_MAX_TERMINALS = 31, /* Number: up to 256; by default 8. */

    /* For an execution. The others need the first. */
    CORRAL_SPEC_TERMINAL = 32,    /* Number: 0 or 1. The answer's "terminal" is its id. */
    CORRAL_SPEC_ROWS = 33,        /* Number: by default 24. */
    CORRAL_SPEC_COLUMNS = 34,     /* Number: by default 80. */
    CORRAL_SPEC_FEED = 35,        /* Number: an enum corral_feed. */
    CORRAL_SPEC_SHARED = 36,      /* Number: 0 or 1. */
    CORRAL_SPEC_TERMINAL_ID = 37, /* Text. */

    /* Numbers, for a capture or a wait: what to put in the Screen. */
    CORRAL_SPEC_REGION_ROW = 38,
    CORRAL_SPEC_REGION_COLUMN = 39,
    CORRAL_SPEC_REGION_ROWS = 40,    /* With 0 it reaches the screen's edge. */
    CORRAL_SPEC_REGION_COLUMNS = 41, /* The same. */
    CORRAL_SPEC_CELLS = 42,          /* 0 or 1. */
    CORRAL_SPEC_SCROLLBACK_LINES = 43,
    CORRAL_SPEC_RAW_BYTES = 44,
    CORRAL_SPEC_SVG = 45, /* 0 or 1. */

    /* For a wait, which ends when all that are set hold. */
    CORRAL_SPEC_AFTER_REVISION = 46, /* Number. */
    CORRAL_SPEC_QUIET_MS = 47,       /* Number. */
    CORRAL_SPEC_TEXT = 48,           /* Text. */
    CORRAL_SPEC_PATTERN = 49,        /* Text: a PCRE2 expression, in place of CORRAL_SPEC_TEXT. */
    CORRAL_SPEC_EXIT = 50,           /* Number: 0 or 1. */

    /* Text of up to 256 bytes, for an execution's records in the audit log. */
    CORRAL_SPEC_ORIGIN = 51, /* Who wants it run, such as "agent". */
    CORRAL_SPEC_SCOPE = 52,  /* What it is part of, such as a conversation. */

    /* Number, 0 or 1, for an execution: masks secrets in its output, and in its terminal. */
    CORRAL_SPEC_REDACT = 53
};

/* What the standard output of an execution with a terminal carries. By default it is nothing. */
enum corral_feed { CORRAL_FEED_RAW = 1, CORRAL_FEED_ASCIICAST = 2 };

/* What becomes of the changes of an execution that has a transaction of its own. */
enum corral_txn_mode {
    CORRAL_TXN_KEEP = 1,
    CORRAL_TXN_ROLLBACK_ON_FAILURE = 2,
    CORRAL_TXN_DRY_RUN = 3
};

/* In place of a descriptor. None is -1, so that a failed open() is refused. */
enum corral_route {
    CORRAL_ROUTE_NULL = -2,
    CORRAL_ROUTE_MESSAGES = -3, /* corral_request_write(), or corral_request_output(). */
    CORRAL_ROUTE_STDOUT = -4    /* For standard error: in order with standard output. */
};

/*
 * None of these needs checking: the first mistake, or a lack of memory, fails the call that uses
 * the spec. Text and lists are copied, and a list ends with NULL. A descriptor is borrowed until
 * that call returns. A spec can be used many times, and by any client.
 */
struct corral_spec *corral_spec_new(void);
void corral_spec_set_number(struct corral_spec *spec, enum corral_setting setting, int64_t value);
void corral_spec_set_text(struct corral_spec *spec, enum corral_setting setting, const char *value);
void corral_spec_set_list(struct corral_spec *spec, enum corral_setting setting,
                          const char *const *value);
void corral_spec_free(struct corral_spec *spec);

/* Its use with a host is a question. */
enum { CORRAL_SECRET_ASK = 1 << 0 };

/*
 * Adds a secret for one session only, or for an execution that has a sandbox of its own. The spec's
 * copy of the value is left out of core dumps and of a fork, and is wiped when the spec is freed.
 */
void corral_spec_add_secret(struct corral_spec *spec, const char *name, const char *const *hosts,
                            const void *value, size_t size, unsigned flags);

/* ---- Making requests. Only corral_client_run() waits for the supervisor. ---- */

/* Holds a command at the gate. The answer is a Prepared, and the result is a Result. */
int corral_client_prepare(struct corral_client *client, const struct corral_spec *spec,
                          struct corral_request **ret_request, struct corral_failure *failure);

/* The same, but it commits itself as soon as the evidence is in. */
int corral_client_execute(struct corral_client *client, const struct corral_spec *spec,
                          struct corral_request **ret_request, struct corral_failure *failure);

/* Executes, and waits for the result and all the output. Every question gets a no. */
int corral_client_run(struct corral_client *client, const struct corral_spec *spec,
                      struct corral_request **ret_request, struct corral_failure *failure);

/*
 * The answer is a SessionInfo. The request lasts as long as the session, and its result is a
 * SessionClosed. For a detached session it finishes with the answer.
 */
int corral_client_open_session(struct corral_client *client, const struct corral_spec *spec,
                               struct corral_request **ret_request, struct corral_failure *failure);

/* Finishes when the session's last process is gone. */
int corral_client_close_session(struct corral_client *client, const char *session,
                                struct corral_request **ret_request,
                                struct corral_failure *failure);

enum { CORRAL_PROBE_REFRESH = 1 };

/* The answer is a Probe. */
int corral_client_probe(struct corral_client *client, unsigned flags,
                        struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a Status. */
int corral_client_status(struct corral_client *client, struct corral_request **ret_request,
                         struct corral_failure *failure);

/* Stops the supervisor for all its clients. Finishes when every sandbox is gone. */
int corral_client_shutdown(struct corral_client *client, struct corral_request **ret_request,
                           struct corral_failure *failure);

/* ---- Requests to the file broker. A path starts with "/", "~" or "${workspace}". ---- */

/* Whose rules: set one of the two. With neither, or with no scope, they are the supervisor's. */
struct corral_scope {
    const char *session;
    const struct corral_request *execution; /* This client's, answered and not yet finished. */
};

/* The answer is a Rules. */
int corral_client_get_rules(struct corral_client *client, const struct corral_scope *scope,
                            struct corral_request **ret_request, struct corral_failure *failure);

/*
 * `change` is JSON: "add" and "remove" are lists of rules, as in a policy's "files", and "replace"
 * starts from none. "add_network", "remove_network" and "replace_network" do the same for the
 * network's rules, and "add_commands", "remove_commands" and "replace_commands" for command rules.
 * It takes full effect or none. The answer is a Rules.
 */
int corral_client_change_rules(struct corral_client *client, const struct corral_scope *scope,
                               const char *change, struct corral_request **ret_request,
                               struct corral_failure *failure);

enum corral_file_op {
    CORRAL_FILE_READ = 1,
    CORRAL_FILE_WRITE = 2,
    CORRAL_FILE_DELETE = 3,
    CORRAL_FILE_RENAME = 4
};

/*
 * The answer is a Decision, and nothing is done or asked. If the scope names no sandbox, `policy`
 * decides, as for corral_run(). Otherwise it must be NULL.
 */
int corral_client_decide(struct corral_client *client, const struct corral_scope *scope,
                         const char *policy, enum corral_file_op op, const char *path,
                         struct corral_request **ret_request, struct corral_failure *failure);

/* OpenFile, RemoveFile and RenameFile in records.proto describe these. */
enum {
    CORRAL_OPEN_READ = 1 << 0,
    CORRAL_OPEN_WRITE = 1 << 1,
    CORRAL_OPEN_APPEND = 1 << 2,
    CORRAL_OPEN_TRUNCATE = 1 << 3,
    CORRAL_OPEN_CREATE = 1 << 4,
    CORRAL_OPEN_EXCLUSIVE = 1 << 5,
    CORRAL_OPEN_NO_FOLLOW = 1 << 6,
    CORRAL_OPEN_DELETE_ON_CLOSE = 1 << 7,
    CORRAL_REMOVE_FOLDER = 1 << 8,
    CORRAL_RENAME_NO_REPLACE = 1 << 9,
    CORRAL_RENAME_EXCHANGE = 1 << 10
};

/*
 * These act under a sandbox's rules. The answer is a FileOutcome, even if the operation was denied
 * or failed, so read its "failure". `mode` is for a new file, and 0 means 0666.
 */
int corral_client_open_file(struct corral_client *client, const struct corral_scope *scope,
                            const char *path, unsigned flags, unsigned mode,
                            struct corral_request **ret_request, struct corral_failure *failure);
int corral_client_remove_file(struct corral_client *client, const struct corral_scope *scope,
                              const char *path, unsigned flags, struct corral_request **ret_request,
                              struct corral_failure *failure);
int corral_client_rename_file(struct corral_client *client, const struct corral_scope *scope,
                              const char *path, const char *destination, unsigned flags,
                              struct corral_request **ret_request, struct corral_failure *failure);

/* ---- The network. Its rules are listed and changed by the functions above. ---- */

enum corral_net_op { CORRAL_NET_RESOLVE = 1, CORRAL_NET_CONNECT = 2, CORRAL_NET_SENDTO = 3 };

/*
 * As corral_client_decide(), and no name is looked up. `host` is a name or an address with no
 * brackets, and `port` is 0 for CORRAL_NET_RESOLVE. A NULL `method` is GET, and a NULL `path` is /.
 */
int corral_client_decide_network(struct corral_client *client, const struct corral_scope *scope,
                                 const char *policy, enum corral_net_op op, const char *host,
                                 uint32_t port, struct corral_request **ret_request,
                                 struct corral_failure *failure);
int corral_client_decide_http(struct corral_client *client, const struct corral_scope *scope,
                              const char *policy, const char *host, uint32_t port,
                              const char *method, const char *path,
                              struct corral_request **ret_request, struct corral_failure *failure);

/* Unless `strict` is 0, every sandbox denies the hosts that no rule names, and never asks. */
int corral_client_set_strict_network(struct corral_client *client, int strict,
                                     struct corral_request **ret_request,
                                     struct corral_failure *failure);

/*
 * The answer to each of these four is a Threats, about the supervisor's threat list. This one
 * replaces it with files on the supervisor's machine. `paths` are absolute, and end with NULL.
 */
int corral_client_load_threats(struct corral_client *client, const char *const *paths,
                               struct corral_request **ret_request, struct corral_failure *failure);

enum { CORRAL_THREATS_MORE = 1 };

/*
 * Replaces it with text, which may come in pieces of up to half the Welcome's "quotas.frame_bytes".
 * `offset` counts the bytes of the earlier pieces, and all but the last have CORRAL_THREATS_MORE.
 * A client sends one list at a time.
 */
int corral_client_load_threat_text(struct corral_client *client, const void *text, size_t size,
                                   uint64_t offset, unsigned flags,
                                   struct corral_request **ret_request,
                                   struct corral_failure *failure);
int corral_client_clear_threats(struct corral_client *client, struct corral_request **ret_request,
                                struct corral_failure *failure);

/* `names` ends with NULL, or is NULL. "listed" has the part of each that is listed, or "". */
int corral_client_get_threats(struct corral_client *client, const char *const *names,
                              struct corral_request **ret_request, struct corral_failure *failure);

/* ---- Commands. Their rules are listed and changed as those for files are. ---- */

/* It is to run with no sandbox, where git is never read-only. */
enum { CORRAL_DECIDE_UNCONFINED = 1 };

/*
 * As corral_client_decide(), for words that end with NULL or for a line for `sh -c`. The Decision
 * also has "dangers", "opaque" and "read_only".
 */
int corral_client_decide_command(struct corral_client *client, const struct corral_scope *scope,
                                 const char *policy, const char *const *argv, unsigned flags,
                                 struct corral_request **ret_request,
                                 struct corral_failure *failure);
int corral_client_decide_script(struct corral_client *client, const struct corral_scope *scope,
                                const char *policy, const char *script, unsigned flags,
                                struct corral_request **ret_request,
                                struct corral_failure *failure);

/* ---- The audit log. A filter is an AuditFilter in JSON, or NULL for every record. ---- */

/*
 * The answer is an AuditPage, oldest first. While it has "more", ask again with its "next" as
 * `after`, which starts at 0. `limit` is up to 1,000, and 0 means 100.
 */
int corral_client_query_audit(struct corral_client *client, const char *filter, uint64_t after,
                              uint32_t limit, struct corral_request **ret_request,
                              struct corral_failure *failure);

/*
 * The answer is an AuditVerdict, even if the log is damaged, so read its "intact". `head` is that
 * of an earlier verdict, or NULL.
 */
int corral_client_verify_audit(struct corral_client *client, const char *head,
                               struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a Monitor: every sandbox of the supervisor, with its usage. */
int corral_client_monitor(struct corral_client *client, struct corral_request **ret_request,
                          struct corral_failure *failure);

enum { CORRAL_SUBSCRIBE_AUDIT = 1 << 0, CORRAL_SUBSCRIBE_EVENTS = 1 << 1 };

/*
 * Asks for AUDITED events, OBSERVED events, and unless the interval is 0 MONITOR events. It is in
 * force from its answer until it is cancelled. A client has one at a time, and a second is BUSY.
 * About 4 MiB of events are kept, and beyond that the oldest go: see corral_request_skipped().
 * If the log cannot be read, taking the event that says so fails, and no more are AUDITED.
 */
int corral_client_subscribe(struct corral_client *client, unsigned flags, const char *filter,
                            uint32_t monitor_interval_ms, struct corral_request **ret_request,
                            struct corral_failure *failure);

/* ---- Host data: your own values, by space and key. They outlast the supervisor. ---- */

/* Finishes when the value is on the disk. */
int corral_client_put_data(struct corral_client *client, const char *space, const char *key,
                           const void *value, size_t size, struct corral_request **ret_request,
                           struct corral_failure *failure);

/* The answer is a Datum, even if there is no such key, so read its "found". */
int corral_client_get_data(struct corral_client *client, const char *space, const char *key,
                           struct corral_request **ret_request, struct corral_failure *failure);
int corral_client_remove_data(struct corral_client *client, const char *space, const char *key,
                              struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a DataKeys. `after` is the last key of the page before, or NULL. */
int corral_client_list_data(struct corral_client *client, const char *space, const char *after,
                            struct corral_request **ret_request, struct corral_failure *failure);
int corral_client_clear_data(struct corral_client *client, const char *space,
                             struct corral_request **ret_request, struct corral_failure *failure);

/* ---- Secrets. No value or key comes back, and no copy of one outlasts the call. ---- */

/*
 * `session` is NULL for the vault, and `hosts` ends with NULL. An update keeps the hosts or the
 * value where they are NULL, and with the hosts it keeps CORRAL_SECRET_ASK. The answer is a
 * SecretList, of that one.
 */
int corral_client_add_secret(struct corral_client *client, const char *session, const char *name,
                             const char *const *hosts, const void *value, size_t size,
                             unsigned flags, struct corral_request **ret_request,
                             struct corral_failure *failure);
int corral_client_update_secret(struct corral_client *client, const char *session, const char *name,
                                const char *const *hosts, const void *value, size_t size,
                                unsigned flags, struct corral_request **ret_request,
                                struct corral_failure *failure);
int corral_client_remove_secret(struct corral_client *client, const char *session, const char *name,
                                struct corral_request **ret_request,
                                struct corral_failure *failure);

/* The answer is a SecretList. */
int corral_client_list_secrets(struct corral_client *client, const char *session,
                               struct corral_request **ret_request, struct corral_failure *failure);

enum corral_key_kind {
    CORRAL_KEY_FILE = 1, /* The key is NULL. */
    CORRAL_KEY_PASSPHRASE = 2,
    CORRAL_KEY_HOST = 3 /* 32 bytes. */
};

/* Opens the vault for all of the supervisor's clients, until it is locked. */
int corral_client_unlock_vault(struct corral_client *client, enum corral_key_kind kind,
                               const void *key, size_t size, struct corral_request **ret_request,
                               struct corral_failure *failure);
int corral_client_lock_vault(struct corral_client *client, struct corral_request **ret_request,
                             struct corral_failure *failure);

/* Encrypts the vault, which must be open, under another key. */
int corral_client_set_vault_key(struct corral_client *client, enum corral_key_kind kind,
                                const void *key, size_t size, struct corral_request **ret_request,
                                struct corral_failure *failure);

/* ---- The detection of secrets ---- */

/* The answer is a Detection. */
int corral_client_get_detection(struct corral_client *client, struct corral_request **ret_request,
                                struct corral_failure *failure);

/*
 * `change` is a ChangeDetection in JSON: "add" and "update" are lists of rules, "remove" is one of
 * kinds, "replace" starts from no rules and "reset" from the built-in ones, and "enabled" switches
 * the scanning of reads. It takes full effect or none. The answer is a Detection.
 */
int corral_client_change_detection(struct corral_client *client, const char *change,
                                   struct corral_request **ret_request,
                                   struct corral_failure *failure);

/* The answer is a SecretScan. The path is absolute, and on the supervisor's machine. */
int corral_client_scan_text(struct corral_client *client, const void *text, size_t size,
                            struct corral_request **ret_request, struct corral_failure *failure);
int corral_client_scan_file(struct corral_client *client, const char *path,
                            struct corral_request **ret_request, struct corral_failure *failure);

/*
 * What a session remembers about reading files that hold secrets. `paths` ends with NULL, or is
 * NULL for all of them. The answer is a SecretAnswers: those that there are, or that were cleared.
 */
int corral_client_list_secret_answers(struct corral_client *client, const char *session,
                                      struct corral_request **ret_request,
                                      struct corral_failure *failure);
int corral_client_clear_secret_answers(struct corral_client *client, const char *session,
                                       const char *const *paths,
                                       struct corral_request **ret_request,
                                       struct corral_failure *failure);

/* ---- Transactions and the journal. A workspace is absolute, and NULL chooses them all. ---- */

/* The answer is a Transaction. Once that has come it stays open, even if the request is freed. */
int corral_client_begin_transaction(struct corral_client *client, const struct corral_spec *spec,
                                    struct corral_request **ret_request,
                                    struct corral_failure *failure);

/* TransactionStep and GetDiff in undo.proto describe these. */
enum {
    CORRAL_STEP_FORCE = 1 << 0,
    CORRAL_STEP_DISCARD = 1 << 1,
    CORRAL_DIFF_PATCH = 1 << 2,
    CORRAL_DIFF_REDACT = 1 << 3
};

/*
 * The answer is the Transaction, as it now is. A restore or its undoing that would overwrite later
 * edits fails with CONFLICT, and leaves them as its result, which is a Diff.
 */
int corral_client_accept_transaction(struct corral_client *client, const char *id, unsigned flags,
                                     struct corral_request **ret_request,
                                     struct corral_failure *failure);
int corral_client_rollback_transaction(struct corral_client *client, const char *id, unsigned flags,
                                       struct corral_request **ret_request,
                                       struct corral_failure *failure);
int corral_client_restore_transaction(struct corral_client *client, const char *id, unsigned flags,
                                      struct corral_request **ret_request,
                                      struct corral_failure *failure);
int corral_client_undo_restore(struct corral_client *client, const char *id, unsigned flags,
                               struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a Transaction, with its executions. */
int corral_client_inspect_transaction(struct corral_client *client, const char *id,
                                      struct corral_request **ret_request,
                                      struct corral_failure *failure);

/*
 * For a transaction, or an execution in the journal. The answer is a Diff: the page after the first
 * `skip` changes. If its "omitted" is not 0, ask again with the length of "changes" added to
 * `skip`.
 */
int corral_client_diff(struct corral_client *client, const char *id, unsigned flags, uint64_t skip,
                       struct corral_request **ret_request, struct corral_failure *failure);

/* The answers are a TransactionList, an ExecutionList and a Recovery. */
int corral_client_list_transactions(struct corral_client *client, const char *workspace,
                                    struct corral_request **ret_request,
                                    struct corral_failure *failure);
int corral_client_list_executions(struct corral_client *client, const char *workspace,
                                  struct corral_request **ret_request,
                                  struct corral_failure *failure);
int corral_client_recover(struct corral_client *client, const char *workspace,
                          struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a Pruned. */
int corral_client_prune(struct corral_client *client, const struct corral_spec *spec,
                        struct corral_request **ret_request, struct corral_failure *failure);

/* ---- Backups ---- */

/* Saves a file or a folder in the host's open commit, which is the answer: a BackupCommit. */
int corral_client_back_up(struct corral_client *client, const struct corral_scope *scope,
                          const char *path, struct corral_request **ret_request,
                          struct corral_failure *failure);

/* Closes that commit. The answer has no "id" if nothing was saved. `label` may be NULL. */
int corral_client_commit_backups(struct corral_client *client, const struct corral_scope *scope,
                                 const char *label, struct corral_request **ret_request,
                                 struct corral_failure *failure);

/* The answer is a BackupList. Each of the three narrows it, unless it is NULL. */
int corral_client_list_backups(struct corral_client *client, const char *workspace,
                               const char *path, const char *session,
                               struct corral_request **ret_request, struct corral_failure *failure);

/* The answer is a BackupCommit, whose "files" come in pages as a Diff's changes do. */
int corral_client_inspect_backup(struct corral_client *client, const char *id, uint64_t skip,
                                 struct corral_request **ret_request,
                                 struct corral_failure *failure);

/*
 * `paths` ends with NULL, or is NULL for the whole commit. The answer is a BackupRestore, even if
 * some files could not be restored, so read its "failures".
 */
int corral_client_restore_backup(struct corral_client *client, const char *id,
                                 const char *const *paths, struct corral_request **ret_request,
                                 struct corral_failure *failure);

/* ---- Terminals. An execution with CORRAL_SPEC_TERMINAL has one, until it is ended. ---- */

/* Keystroke in terminal.proto describes these. `keys` ends with NULL. The answer is a Sent. */
int corral_client_send_text(struct corral_client *client, const char *terminal, const void *text,
                            size_t size, struct corral_request **ret_request,
                            struct corral_failure *failure);
int corral_client_send_paste(struct corral_client *client, const char *terminal, const char *text,
                             struct corral_request **ret_request, struct corral_failure *failure);
int corral_client_send_keys(struct corral_client *client, const char *terminal,
                            const char *const *keys, struct corral_request **ret_request,
                            struct corral_failure *failure);

/*
 * The answer is a Screen, also when a wait's time runs out, so read its "wait_end". A spec with
 * nothing set captures the text of the whole screen, or waits for 50 ms of quiet.
 */
int corral_client_capture_terminal(struct corral_client *client, const char *terminal,
                                   const struct corral_spec *spec,
                                   struct corral_request **ret_request,
                                   struct corral_failure *failure);
int corral_client_wait_for_terminal(struct corral_client *client, const char *terminal,
                                    const struct corral_spec *spec,
                                    struct corral_request **ret_request,
                                    struct corral_failure *failure);
int corral_client_resize_terminal(struct corral_client *client, const char *terminal, uint32_t rows,
                                  uint32_t columns, struct corral_request **ret_request,
                                  struct corral_failure *failure);

enum { CORRAL_USUAL_GRACE_MS = 2000 };

/* Hangs up, and kills what is left after `grace_ms`. The answer is the execution's Result. */
int corral_client_end_terminal(struct corral_client *client, const char *terminal,
                               uint32_t grace_ms, struct corral_request **ret_request,
                               struct corral_failure *failure);

/* ---- Following a request ---- */

/* Later versions add more, so ignore any that you do not know. */
enum corral_event {
    CORRAL_EVENT_NONE = 0,     /* The time is up. The request carries on. */
    CORRAL_EVENT_ANSWERED = 1, /* corral_request_answer() has a record. */
    CORRAL_EVENT_STARTED = 2,  /* The command's own code is running. */
    CORRAL_EVENT_OUTPUT = 3,   /* corral_request_output() has more, on one stream or both. */
    CORRAL_EVENT_WRITABLE = 4, /* After a write that took less than all: try the rest. */
    CORRAL_EVENT_FINISHED = 5, /* The last event. */

    /* Only if the spec asked for them. corral_request_event() has a record of the same name. */
    CORRAL_EVENT_ASKED = 6,     /* A call is held until corral_client_consent(). */
    CORRAL_EVENT_WITHDRAWN = 7, /* A question needs no answer any more. */
    CORRAL_EVENT_DECIDED = 8,

    /* While a checkpoint or its like takes long. corral_request_event() has the latest Progress. */
    CORRAL_EVENT_PROGRESS = 9,

    /* Of a subscription. corral_request_event() has a record of the same name. */
    CORRAL_EVENT_AUDITED = 10,
    CORRAL_EVENT_OBSERVED = 11,
    CORRAL_EVENT_MONITOR = 12
};

/*
 * Drops the output that was taken before, and returns the next event. A request that was refused,
 * cancelled or cut off fails in place of FINISHED. Either end repeats if you ask again. A command
 * whose output is not taken blocks, as it would on a pipe, and holds up nothing else.
 */
int corral_request_next(struct corral_request *request, int timeout_ms,
                        struct corral_failure *failure);

/* Takes events, and keeps all output, until it can return `event`, ASKED, FINISHED or NONE. */
int corral_request_wait(struct corral_request *request, enum corral_event event, int timeout_ms,
                        struct corral_failure *failure);

/*
 * What has been taken from stream 1 or 2, followed by a NUL. It is valid until the next event is
 * taken. `ret_size` may be NULL.
 */
const char *corral_request_output(struct corral_request *request, int stream, size_t *ret_size);

/* NULL until there is one, then valid as long as the request. A refusal may leave a result too. */
struct corral_record *corral_request_answer(struct corral_request *request);
struct corral_record *corral_request_result(struct corral_request *request);

/* The record of the event that was taken last, or NULL. It is valid until the next is taken. */
struct corral_record *corral_request_event(struct corral_request *request);

/* How many of a subscription's events were dropped just before that one, as you were behind. */
uint64_t corral_request_skipped(struct corral_request *request);

/*
 * Hands over the descriptor, which is close-on-exec, that came with the answer to an open. Returns
 * -1 if there is none, or it has been taken. One that is not taken is closed with the request.
 */
int corral_request_take_fd(struct corral_request *request);

/* Has corral_client_poll() return `context` when the request has an event. NULL stops that. */
void corral_request_watch(struct corral_request *request, void *context);

/* ---- Steering a request ---- */

/* Opens the gate, if the digest is the answer's "policy_digest". Takes one round trip. */
int corral_request_commit(struct corral_request *request, const char *policy_digest,
                          struct corral_failure *failure);

/*
 * Sends some of the data to standard input, whose route must be MESSAGES, and returns how much.
 * That is 0 if the command has still not made room for the last write when the time is up.
 */
int corral_request_write(struct corral_request *request, const void *data, size_t size,
                         int timeout_ms, struct corral_failure *failure);

/* End of file, after what was written. */
int corral_request_close_input(struct corral_request *request, struct corral_failure *failure);

enum { CORRAL_SIGNAL_GROUP = 1 };

/* Signals the command, or its process group. Takes one round trip. */
int corral_request_signal(struct corral_request *request, int number, unsigned flags,
                          struct corral_failure *failure);

enum corral_consent {
    CORRAL_CONSENT_NO = 1,
    CORRAL_CONSENT_ONCE = 2,
    CORRAL_CONSENT_SESSION = 3,
    CORRAL_CONSENT_STAND_INS = 4 /* Only for a question with "secret_kinds". */
};

/* Answers an Asked's "question.id". One that is no longer open is NOT_FOUND. One round trip. */
int corral_client_consent(struct corral_client *client, uint32_t question,
                          enum corral_consent consent, struct corral_failure *failure);

/*
 * Makes the request end soon. A held command never runs, a running one is killed, a session is
 * closed, a subscription ends, a transaction does not stay begun, and a checkpoint is given up; for
 * the rest, you only stop waiting. A terminal whose id has come stays until it is ended. Does
 * nothing to a request that has ended.
 */
void corral_request_cancel(struct corral_request *request);

/* Cancels it first. */
void corral_request_free(struct corral_request *request);

/* ---- Records ---- */

/*
 * A record is a message of one of the .proto files. A path names a field as in its JSON
 * form: "exit_code", "evidence.filesystem", "sessions[0].id". A field that is not set reads as ""
 * or 0. A NULL record, or a path that leads to no such value, gives NULL or -1. Text is valid as
 * long as the record.
 */

/* A string, or an enum value as its word, such as "timed_out". */
const char *corral_record_text(struct corral_record *record, const char *path);
/* A number, a boolean, an enum value, or the length of a list. */
int64_t corral_record_number(struct corral_record *record, const char *path);
/* A field of bytes, such as "patch". No NUL follows them. */
const void *corral_record_bytes(struct corral_record *record, const char *path, size_t *ret_size);
/* One line, as the command line would print it. NULL if memory ran out. */
const char *corral_record_json(struct corral_record *record);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
