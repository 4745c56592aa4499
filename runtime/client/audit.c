/*
 * Requests about the audit log and the monitor. The supervisor judges the values.
 */
#include <string.h>

#include "base/json.h"
#include "client/failure.h"
#include "client/request.h"

/* `json` may be NULL. */
static int read_filter(struct corral_arena *arena, const char *json,
                       Corral__AuditFilter **ret_filter, struct corral_error *err)
{
    ProtobufCMessage *message = NULL;

    if (json && corral_json_read(arena, &corral__audit_filter__descriptor, json, strlen(json),
                                 &message, err) < 0)
        return corral_error_code(err);
    *ret_filter = (Corral__AuditFilter *)message;
    return 0;
}

int corral_client_query_audit(struct corral_client *client, const char *filter, uint64_t after,
                              uint32_t limit, struct corral_request **ret_request,
                              struct corral_failure *failure)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__QueryAudit body = CORRAL__QUERY_AUDIT__INIT;
    struct corral_error err;
    int r = read_filter(&arena, filter, &body.filter, &err);

    if (r < 0)
        return corral_failure_report(r, &err, failure);
    body.after = after;
    body.limit = limit;
    return corral_request_make(client, CORRAL_MESSAGE(QUERY_AUDIT, query_audit, &body), ret_request,
                               failure);
}

int corral_client_verify_audit(struct corral_client *client, const char *head,
                               struct corral_request **ret_request, struct corral_failure *failure)
{
    Corral__VerifyAudit body = CORRAL__VERIFY_AUDIT__INIT;

    body.head = (char *)(head ?: "");
    return corral_request_make(client, CORRAL_MESSAGE(VERIFY_AUDIT, verify_audit, &body),
                               ret_request, failure);
}

int corral_client_monitor(struct corral_client *client, struct corral_request **ret_request,
                          struct corral_failure *failure)
{
    Corral__GetMonitor body = CORRAL__GET_MONITOR__INIT;

    return corral_request_make(client, CORRAL_MESSAGE(GET_MONITOR, get_monitor, &body), ret_request,
                               failure);
}

/* The supervisor would take none for the end of a subscription, and the caller would wait on. */
static int check_wishes(const Corral__Subscribe *body, struct corral_error *err)
{
    if (!body->audit && !body->events && !body->monitor_interval_ms)
        return CORRAL_FAIL(err, USAGE, EINVAL, "give a flag, or an interval for the monitor",
                           "there is nothing to subscribe to");
    return 0;
}

int corral_client_subscribe(struct corral_client *client, unsigned flags, const char *filter,
                            uint32_t monitor_interval_ms, struct corral_request **ret_request,
                            struct corral_failure *failure)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__Subscribe body = CORRAL__SUBSCRIBE__INIT;
    unsigned known = CORRAL_SUBSCRIBE_AUDIT | CORRAL_SUBSCRIBE_EVENTS;
    struct corral_error err;
    int r;

    body.audit = (flags & CORRAL_SUBSCRIBE_AUDIT) != 0;
    body.events = (flags & CORRAL_SUBSCRIBE_EVENTS) != 0;
    body.monitor_interval_ms = monitor_interval_ms;
    if ((r = corral_failure_check_flags(flags, known, &err)) < 0 ||
        (r = read_filter(&arena, filter, &body.filter, &err)) < 0 ||
        (r = check_wishes(&body, &err)) < 0)
        return corral_failure_report(r, &err, failure);
    return corral_request_make(client, CORRAL_MESSAGE(SUBSCRIBE, subscribe, &body), ret_request,
                               failure);
}
