/*
 * The audit log, subscriptions, the monitor and host data, through libcorral's public header.
 */
#include <string.h>
#include <sys/socket.h>

#include "base/frame.h"
#include "client_fixture.h"
#include "corral/protocol.pb-c.h"

#define ENDS "{\"kind\": \"end\"}"

TestSuite(client_audit, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static const char *run_in(const char *scope)
{
    corral_spec_set_text(spec, CORRAL_SPEC_ORIGIN, "agent");
    corral_spec_set_text(spec, CORRAL_SPEC_SCOPE, scope);
    return corral_record_text(result(execute("true")), "id");
}

static struct corral_request *subscribe(unsigned flags, const char *filter, uint32_t interval_ms)
{
    CALL(subscribe, flags, filter, interval_ms);
    return made;
}

static struct corral_record *next(struct corral_request *subscription, enum corral_event event)
{
    cr_assert_eq(corral_request_next(subscription, CORRAL_FOREVER, &failure), (int)event);
    return corral_request_event(subscription);
}

Test(client_audit, the_log_comes_in_pages_and_is_verified)
{
    const char *first = run_in("a");

    run_in("b");
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"no_audit\": true}");
    run_in("c");

    struct corral_record *page = CALL(query_audit, ENDS, 0, 1);
    EXPECT_TEXT(page, "records[0].id", first);
    EXPECT_TEXT(page, "records[0].origin", "agent");
    EXPECT_NUMBER(page, "more", 1);
    page = CALL(query_audit, ENDS, (uint64_t)corral_record_number(page, "next"), 0);
    EXPECT_NUMBER(page, "records", 1);
    EXPECT_TEXT(page, "records[0].scope", "b");
    REFUSED(corral_client_query_audit(client, "{\"sesion\": \"a\"}", 0, 0, &made, &failure), USAGE,
            EINVAL);

    struct corral_record *verdict = CALL(verify_audit, NULL);
    EXPECT_NUMBER(verdict, "records", 4);
    EXPECT_NUMBER(CALL(verify_audit, corral_record_text(verdict, "head")), "intact", 1);
}

Test(client_audit, a_client_has_one_subscription_at_a_time)
{
    REFUSED(corral_client_subscribe(client, 0, NULL, 0, &made, &failure), USAGE, EINVAL);
    OK(corral_client_subscribe(client, 0, NULL, 1, &made, &failure));
    REFUSED(wait_for(made, CORRAL_EVENT_ANSWERED), USAGE, ERANGE);

    struct corral_request *subscription = subscribe(CORRAL_SUBSCRIBE_AUDIT, ENDS, 0);
    REFUSED(corral_client_subscribe(client, 0, NULL, 100, &made, &failure), BUSY, EBUSY);
    const char *id = run_in("a");
    EXPECT_TEXT(next(subscription, CORRAL_EVENT_AUDITED), "record.id", id);
    corral_request_cancel(subscription);
    next(subscription, CORRAL_EVENT_FINISHED);

    subscription = subscribe(CORRAL_SUBSCRIBE_EVENTS, NULL, 0);
    id = run_in("b");
    EXPECT_TEXT(next(subscription, CORRAL_EVENT_OBSERVED), "execution", id);
}

Test(client_audit, the_monitor_is_fetched_or_sent)
{
    const char *id = corral_record_text(answer(open_session()), "id");

    EXPECT_TEXT(CALL(monitor), "sandboxes[0].session", id);
    EXPECT_TEXT(next(subscribe(0, NULL, 100), CORRAL_EVENT_MONITOR), "sandboxes[0].session", id);
}

/* As the supervisor would, and has the client read it all. */
static void send_reply(int fd, Corral__Reply reply)
{
    CORRAL_AUTO_BUFFER struct corral_buffer frame = {0};
    void *context;

    reply.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&corral__reply__descriptor);
    cr_assert(corral_frame_put(&frame, &reply.base));
    cr_assert_eq(write(fd, corral_buffer_front(&frame), corral_buffer_size(&frame)),
                 (ssize_t)corral_buffer_size(&frame));
    while (client && is_readable(corral_client_fd(client, &failure), 0))
        OK(corral_client_poll(client, &context, &failure));
}

#define REPLY(number, name, member, body)                                         \
    (Corral__Reply)                                                               \
    {                                                                             \
        .id = (number), .body_case = CORRAL__REPLY__BODY_##name, .member = (body) \
    }

/* To fill the queue through the real log would take long. Returns the supervisor's end. */
static int subscribe_to_a_stand_in(struct corral_request **ret_subscription)
{
    Corral__Welcome welcome = CORRAL__WELCOME__INIT;
    Corral__Quotas quotas = CORRAL__QUOTAS__INIT;
    Corral__Done done = CORRAL__DONE__INIT;
    int ends[2];

    corral_client_free(client);
    client = NULL;
    quotas.executions = 1;
    welcome.quotas = &quotas;
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    send_reply(ends[1], REPLY(1, WELCOME, welcome, &welcome));
    OK(corral_client_adopt(ends[0], &client, &failure));
    OK(corral_client_subscribe(client, CORRAL_SUBSCRIBE_AUDIT, NULL, 0, ret_subscription,
                               &failure));
    send_reply(ends[1], REPLY(2, DONE, done, &done));
    answer(*ret_subscription);
    return ends[1];
}

Test(client_audit, a_subscriber_that_is_behind_loses_the_oldest)
{
    enum { SIZE = 64 << 10, KEPT = 64, SENT = 100 };
    struct corral_request *subscription;
    CORRAL_AUTO_CLOSE int fd = subscribe_to_a_stand_in(&subscription);
    Corral__AuditRecord record = CORRAL__AUDIT_RECORD__INIT;
    Corral__Audited audited = CORRAL__AUDITED__INIT;
    char filler[SIZE + 1] = {0};

    record.cwd = memset(filler, 'x', SIZE);
    audited.record = &record;
    for (record.sequence = 1; record.sequence <= SENT; record.sequence++)
        send_reply(fd, REPLY(0, AUDITED, audited, &audited));

    for (int64_t sequence = SENT - KEPT + 1; sequence <= SENT; sequence++) {
        EXPECT_NUMBER(next(subscription, CORRAL_EVENT_AUDITED), "record.sequence", sequence);
        cr_expect_eq(corral_request_skipped(subscription),
                     sequence == SENT - KEPT + 1 ? SENT - KEPT : 0);
    }
}

Test(client_audit, a_log_that_cannot_be_read_is_a_failure)
{
    struct corral_request *subscription;
    CORRAL_AUTO_CLOSE int fd = subscribe_to_a_stand_in(&subscription);
    Corral__Audited audited = CORRAL__AUDITED__INIT;
    Corral__Error error = CORRAL__ERROR__INIT;

    error.kind = CORRAL__ERROR_KIND__ERROR_KIND_DAMAGED;
    error.errnum = EIO;
    audited.error = &error;
    send_reply(fd, REPLY(0, AUDITED, audited, &audited));
    REFUSED(corral_request_next(subscription, CORRAL_FOREVER, &failure), DAMAGED, EIO);
}

Test(client_audit, host_data_outlasts_the_supervisor)
{
    size_t size = 0;

    CALL(put_data, "space", "a", "\0\xff", 2);
    CALL(put_data, "space", "b", NULL, 0);
    corral_client_free(client);
    OK(corral_client_start(NULL, &client, &failure));

    const void *value = corral_record_bytes(CALL(get_data, "space", "a"), "value", &size);
    cr_expect(size == 2 && memcmp(value, "\0\xff", 2) == 0);
    EXPECT_NUMBER(CALL(get_data, "other", "a"), "found", 0);
    EXPECT_TEXT(CALL(list_data, "space", "a"), "keys[0]", "b");
    EXPECT_NUMBER(CALL(remove_data, "space", "b"), "found", 1);
    EXPECT_NUMBER(CALL(clear_data, "space"), "count", 1);
    EXPECT_NUMBER(CALL(list_data, "space", NULL), "keys", 0);
}
