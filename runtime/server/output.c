/*
 * The data is read straight into the connection's queue, behind a header that is written by hand.
 * Packing a message would copy every byte once more.
 */
#include "server/output.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/frame.h"

enum {
    CHUNK_SIZE = 256 << 10,
    DEFAULT_PIPE_SIZE = 64 << 10,

    /* Lengths are padded to this many bytes, which a varint allows, so the header's size is fixed.
     */
    LENGTH_SIZE = 3,
    REPLY_OUTPUT_TAG = CORRAL__REPLY__BODY_OUTPUT << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    EXECUTION_TAG = 1 << 3,
    STREAM_TAG = 2 << 3,
    DATA_TAG = 3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    HEADER_SIZE_MAX = 3 * LENGTH_SIZE + 10,
};

static uint8_t *put_length(uint8_t *at, const uint8_t *end)
{
    size_t length = (size_t)(end - at) - LENGTH_SIZE;

    for (int i = 0; i < LENGTH_SIZE; i++, length >>= 7)
        *at++ = (uint8_t)((length & 0x7f) | (i < LENGTH_SIZE - 1 ? 0x80 : 0));
    return at;
}

/* Writes a frame's header for data that ends at `end`, and returns where the data starts. */
static uint8_t *put_header(const struct corral_output *output, uint8_t *at, const uint8_t *end)
{
    at = put_length(at, end);
    *at++ = REPLY_OUTPUT_TAG;
    at = put_length(at, end);
    *at++ = EXECUTION_TAG;
    at = corral_frame_put_varint(at, output->execution);
    *at++ = STREAM_TAG;
    *at++ = (uint8_t)output->stream;
    *at++ = DATA_TAG;
    return put_length(at, end);
}

/* Where up to `most` bytes of data go, behind room for their header. NULL if memory runs out. */
static uint8_t *reserve(struct corral_output *output, size_t most)
{
    uint8_t *frame = corral_buffer_reserve(&output->connection->out.buffer, HEADER_SIZE_MAX + most);

    return frame ? put_header(output, frame, frame + HEADER_SIZE_MAX) : NULL;
}

static void send_reserved(struct corral_output *output, const uint8_t *data, size_t size)
{
    struct corral_connection *connection = output->connection;
    struct corral_buffer *queue = &connection->out.buffer;
    uint8_t *frame = queue->data + queue->end;
    size_t kept = CORRAL_MIN(size, output->allowance);

    output->truncated |= kept < size;
    output->allowance -= kept;
    output->window -= CORRAL_MIN(kept, output->window);
    if (kept && connection->state < CORRAL_CONNECTION_LEAVING) {
        put_header(output, frame, data + kept);
        queue->end += (size_t)(data + kept - frame);
        corral_connection_sent(connection);
    }
}

/* What the censor had held back can overrun the window, by no more than it holds. */
static void send_censored(struct corral_output *output, const uint8_t *data, size_t size,
                          enum corral_sequel sequel)
{
    struct corral_buffer *cleared = &output->censor->cleared;

    output->truncated |= output->censor->pass(output->censor, data, size, sequel) < 0;
    if ((size = corral_buffer_size(cleared)) == 0)
        return;

    uint8_t *place = reserve(output, size);
    if (place)
        send_reserved(output, memcpy(place, corral_buffer_front(cleared), size), size);
    output->truncated |= !place;
    corral_buffer_consume(cleared, size);
}

/* With bytes waiting it is the host who is slow, and the timer starts again when they are read. */
static void on_silence(struct corral_timer *timer)
{
    struct corral_output *output = CORRAL_OWNER(timer, struct corral_output, silence);

    if (!output->done && corral_output_waiting(output) == 0)
        send_censored(output, NULL, 0, CORRAL_SEQUEL_PAUSE);
}

/* Returns how much was taken from the pipe, 0 at its end, or a negative errno. */
static int forward(struct corral_output *output, size_t most)
{
    uint8_t *data = reserve(output, most);
    int n = data ? corral_check(read(output->watch.fd, data, most)) : -ENOMEM;

    if (n > 0 && output->censor) {
        send_censored(output, data, (size_t)n, CORRAL_SEQUEL_MORE);
        corral_timer_start(output->watch.loop, &output->silence, CORRAL_CENSOR_PAUSE_US,
                           on_silence);
    } else if (n > 0) {
        send_reserved(output, data, (size_t)n);
    }
    return n;
}

/* How much may be read now. Past the cap it is all thrown away, so nothing holds it back. */
static size_t room(const struct corral_output *output)
{
    size_t limit = output->draining ? output->drain_left : output->window;

    if (output->allowance == 0 && !output->draining)
        return CHUNK_SIZE;
    return output->connection->congested && output->allowance ? 0 : CORRAL_MIN(limit, CHUNK_SIZE);
}

static void end(struct corral_output *output)
{
    if (output->censor)
        send_censored(output, NULL, 0, CORRAL_SEQUEL_END);
    corral_watch_for(&output->watch, 0);
    output->done = true;
    output->finished(output);
}

static void pump(struct corral_output *output)
{
    size_t most = room(output);
    int n = most ? forward(output, most) : -EAGAIN;

    /* The kernel counts large pipes against the user, so only a busy stream gets one. */
    if (n >= DEFAULT_PIPE_SIZE && !output->enlarged) {
        output->enlarged = true;
        fcntl(output->watch.fd, F_SETPIPE_SZ, CHUNK_SIZE);
    }
    if (output->draining && most)
        output->drain_left = n > 0 ? output->drain_left - (size_t)n : 0;

    output->truncated |= n < 0 && n != -EAGAIN;
    if ((n <= 0 && n != -EAGAIN) || (output->draining && !output->drain_left))
        end(output);
    else
        corral_output_resume(output);
}

static void on_readable(struct corral_watch *watch, uint32_t events)
{
    (void)events;
    pump(CORRAL_OWNER(watch, struct corral_output, watch));
}

void corral_output_init(struct corral_output *output, struct corral_connection *connection,
                        uint32_t execution, Corral__Stream stream,
                        void (*finished)(struct corral_output *), void *owner)
{
    *output = (struct corral_output){
        .connection = connection,
        .execution = execution,
        .stream = stream,
        .finished = finished,
        .owner = owner,
        .watch = corral_watch_make(&connection->server->supervisor.loop, -1, on_readable),
        .window = connection->server->quotas.output_window_bytes,
        .done = true,
    };
}

void corral_output_connect(struct corral_output *output, int pipe_fd, uint64_t cap)
{
    /* The flag belongs to our end alone. */
    fcntl(pipe_fd, F_SETFL, O_NONBLOCK);
    output->watch.fd = pipe_fd;
    output->allowance = cap ? cap : UINT64_MAX;
    output->done = false;
}

void corral_output_resume(struct corral_output *output)
{
    if (output->done || !output->started)
        return;
    if (corral_watch_for(&output->watch, room(output) ? EPOLLIN : 0) < 0) {
        output->truncated = true;
        end(output);
    }
}

void corral_output_start(struct corral_output *output)
{
    output->started = true;
    corral_output_resume(output);
}

void corral_output_acknowledge(struct corral_output *output, size_t bytes)
{
    output->window =
        CORRAL_MIN(output->window + bytes, output->connection->server->quotas.output_window_bytes);
    corral_output_resume(output);
}

size_t corral_output_waiting(const struct corral_output *output)
{
    int held = 0;

    return !output->done && ioctl(output->watch.fd, FIONREAD, &held) == 0 ? (size_t)held : 0;
}

void corral_output_drain(struct corral_output *output)
{
    if (output->done)
        return;
    output->started = output->draining = true;
    output->drain_left = corral_output_waiting(output);
    pump(output);
}

bool corral_output_stop(struct corral_output *output)
{
    corral_watch_for(&output->watch, 0);
    output->truncated |= !output->done;
    output->done = true;
    return output->truncated;
}

void corral_output_abandon(struct corral_output *output)
{
    corral_timer_stop(&output->silence);
    corral_censor_free(&output->censor);
    corral_watch_close(&output->watch);
    output->done = true;
}
