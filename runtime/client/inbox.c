/*
 * Runs under the channel's lock, so it never sends or waits.
 */
#include "client/inbox.h"

#include "base/message.h"
#include "base/text.h"
#include "client/notices.h"
#include "client/subscription.h"

#define BODY(name) CORRAL__REPLY__BODY_##name

enum {
    LENGTH = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    REPLY_OUTPUT_TAG = BODY(OUTPUT) << 3 | LENGTH,
    EXECUTION_TAG = 1 << 3,
    STREAM_TAG = 2 << 3,
    DATA_TAG = 3 << 3 | LENGTH,
};

static struct corral_request *find_live(const struct corral_client *client, uint32_t id)
{
    struct corral_request *request = corral_request_find(client, id);

    return request && !corral_request_is_over(request) ? request : NULL;
}

static void fail(struct corral_request *request, const Corral__Error *record)
{
    corral_error_adopt(&request->error, record);
    request->error.kind = request->error.kind ?: CORRAL_ERROR_SYSTEM;
    corral_request_raise(request, CORRAL_EVENT(FINISHED));
}

static void finish(struct corral_request *request, struct corral_arena *arena, const void *result)
{
    corral_record_fill(&request->result, arena, result);
    corral_request_raise(request, CORRAL_EVENT(FINISHED));
}

static void on_written(struct corral_request *request, const Corral__Reply *reply)
{
    /* Whatever the reason, nothing may follow input that was lost. */
    request->input_closed |= reply->body_case == BODY(ERROR);
    request->write_id = 0;
    if (request->wants_room)
        corral_request_raise(request, CORRAL_EVENT(WRITABLE));
    request->wants_room = false;
}

static void on_opened(struct corral_request *request, Corral__FileOutcome *outcome)
{
    request->file_fd = CORRAL_TAKE_FD(request->client->channel.frame_fd);
    /* The kernel drops a descriptor that the host has no room for. */
    if (request->file_fd < 0 && !outcome->failure) {
        outcome->failure = CORRAL__FILE_FAILURE__FILE_FAILURE_DELIVERY_FAILED;
        outcome->errnum = EMFILE;
    }
}

static void on_reply(struct corral_request *request, struct corral_arena *arena,
                     const Corral__Reply *reply)
{
    if (reply->id == request->write_id) {
        on_written(request, reply);
    } else if (reply->body_case == BODY(ERROR)) {
        fail(request, reply->error);
        if (reply->refusal)
            corral_record_fill(&request->result, arena, &reply->refusal->base);
        else if (reply->conflicts)
            corral_record_fill(&request->result, arena, &reply->conflicts->base);
    } else if (!(request->happened & CORRAL_EVENT(ANSWERED))) {
        if (request->opens_file && reply->body_case == BODY(FILE))
            on_opened(request, reply->file);
        /* Every body is a message, and they share their place. One that we do not know is NULL. */
        corral_record_fill(&request->answer, arena, (const ProtobufCMessage *)reply->done);
        corral_request_raise(request, CORRAL_EVENT(ANSWERED) |
                                          (request->lasts ? 0 : CORRAL_EVENT(FINISHED)));
    }
}

static int on_output(struct corral_client *client, const Corral__Output *output,
                     struct corral_error *err)
{
    struct corral_request *request = find_live(client, output->execution);
    size_t index = (size_t)output->stream - 1;

    if (!request || index >= CORRAL_COUNT(request->streams) || output->data.len == 0)
        return 0;
    if (corral_inflow_append(&request->streams[index].arrived, output->data.data,
                             output->data.len) < 0)
        return CORRAL_FAIL_MEMORY(err);
    corral_request_raise(request, CORRAL_EVENT(OUTPUT));
    return 0;
}

static struct corral_request *find_session(const struct corral_client *client, const char *id)
{
    CORRAL_LIST_EACH (link, &client->requests) {
        struct corral_request *request = CORRAL_OWNER(link, struct corral_request, link);
        const ProtobufCMessage *answer = request->answer.message;

        if (answer && answer->descriptor == &corral__session_info__descriptor &&
            !corral_request_is_over(request) &&
            corral_text_is(((const Corral__SessionInfo *)answer)->id, id))
            return request;
    }
    return NULL;
}

static int on_asked(struct corral_client *client, const Corral__Reply *event,
                    struct corral_error *err)
{
    const Corral__Scope *scope = event->asked->scope;
    struct corral_request *request = NULL;

    if (scope)
        request = scope->execution ? find_live(client, scope->execution)
                                   : find_session(client, scope->session);
    return event->asked->question ? corral_notices_ask(client, request, event, err) : 0;
}

static void on_decided(struct corral_client *client, const Corral__Reply *event)
{
    const Corral__Scope *scope = event->decided->scope;

    if (!scope)
        return;
    corral_notices_decide(find_live(client, scope->execution), event);
    corral_notices_decide(find_session(client, scope->session), event);
}

static void on_progress(struct corral_client *client, struct corral_arena *arena,
                        const Corral__Progress *progress)
{
    struct corral_request *request = find_live(client, progress->request);

    if (!request)
        return;
    corral_record_clear(&request->progress);
    corral_record_fill(&request->progress, arena, &progress->base);
    corral_request_raise(request, CORRAL_EVENT(PROGRESS));
}

static int on_event(struct corral_client *client, struct corral_arena *arena,
                    const Corral__Reply *event, struct corral_error *err)
{
    struct corral_request *request;

    switch (event->body_case) {
    case BODY(STARTED):
        if ((request = find_live(client, event->started->execution)))
            corral_request_raise(request, CORRAL_EVENT(STARTED));
        return 0;
    case BODY(OUTPUT):
        return on_output(client, event->output, err);
    case BODY(FINISHED):
        if ((request = find_live(client, event->finished->execution)))
            finish(request, arena, event->finished->result);
        return 0;
    case BODY(SESSION_CLOSED):
        if ((request = find_session(client, event->session_closed->session)))
            finish(request, arena, event->session_closed);
        return 0;
    case BODY(ASKED):
        return on_asked(client, event, err);
    case BODY(WITHDRAWN):
        return corral_notices_withdraw(client, event, err);
    case BODY(DECIDED):
        on_decided(client, event);
        return 0;
    case BODY(PROGRESS):
        on_progress(client, arena, event->progress);
        return 0;
    case BODY(AUDITED):
    case BODY(OBSERVED):
    case BODY(MONITOR):
        return corral_subscription_add(client, event, err);
    case BODY(ERROR):
        /* Some request will never be answered, and there is no telling which. */
        return CORRAL_FAIL(err, PROTOCOL, EPROTO, event->error->remedy, "%s",
                           event->error->message);
    default:
        return 0;
    }
}

static bool take_field(const uint8_t **at, const uint8_t *end, uint8_t tag, uint64_t *ret_value)
{
    return *at < end && *(*at)++ == tag && corral_message_varint(at, end, ret_value);
}

/* Reads Output in its usual shape where it lies. Unpacking would copy every byte once more. */
static bool peek_output(const uint8_t *at, const uint8_t *end, Corral__Output *ret_output)
{
    uint64_t size, execution, stream;

    if (!take_field(&at, end, REPLY_OUTPUT_TAG, &size) || size != (uint64_t)(end - at) ||
        !take_field(&at, end, EXECUTION_TAG, &execution) ||
        !take_field(&at, end, STREAM_TAG, &stream) || !take_field(&at, end, DATA_TAG, &size) ||
        size != (uint64_t)(end - at))
        return false;
    *ret_output = (Corral__Output){.execution = (uint32_t)execution,
                                   .stream = (Corral__Stream)stream,
                                   .data = {size, (uint8_t *)at}};
    return true;
}

int corral_inbox_receive(struct corral_channel *channel, const uint8_t *body, size_t size,
                         struct corral_error *err)
{
    struct corral_client *client = CORRAL_OWNER(channel, struct corral_client, channel);
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    Corral__Output output;

    if (peek_output(body, body + size, &output))
        return on_output(client, &output, err);

    const Corral__Reply *reply =
        corral_message_unpack(&arena, &corral__reply__descriptor, body, size);
    if (corral_arena_check(&arena, err) < 0)
        return corral_error_code(err);
    if (!reply)
        return CORRAL_FAIL(err, PROTOCOL, EBADMSG, "check that the other end is `corral serve`",
                           "the supervisor sent a frame that is not a reply");
    if (reply->id == 0)
        return on_event(client, &arena, reply, err);

    struct corral_request *request = find_live(client, reply->id);
    if (request)
        on_reply(request, &arena, reply);
    return 0;
}

void corral_inbox_lose(struct corral_channel *channel)
{
    struct corral_client *client = CORRAL_OWNER(channel, struct corral_client, channel);
    Corral__Error loss = corral_error_record(&channel->loss);

    CORRAL_LIST_EACH (link, &client->requests) {
        struct corral_request *request = CORRAL_OWNER(link, struct corral_request, link);

        if (!corral_request_is_over(request))
            fail(request, &loss);
    }
}
