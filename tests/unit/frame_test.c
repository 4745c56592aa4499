/*
 * Tests frames, and the buffer that they travel in.
 */
#include "base/frame.h"

#include "support.h"

static struct corral_buffer buffer;
static struct corral_frame frame;

static void free_buffer(void)
{
    corral_buffer_free(&buffer);
}

TestSuite(frame, .fini = free_buffer, .timeout = TIMEOUT_S);

static int peek(const void *data, size_t size)
{
    free_buffer();
    cr_assert_eq(corral_buffer_append(&buffer, data, size), 0);
    return corral_frame_peek(&buffer, &frame);
}

Test(frame, is_found_as_soon_as_its_length_is_whole)
{
    cr_expect_eq(peek(BYTES("")), 0);
    cr_expect_eq(peek(BYTES("\x82")), 0);
    cr_assert_eq(peek(BYTES("\x82\x01xy")), 1);
    cr_expect(frame.header_size == 2 && frame.body_size == 130 && frame.arrived == 2);
    cr_expect_arr_eq(frame.body, "xy", 2);
}

Test(frame, ends_where_its_length_says)
{
    cr_assert_eq(peek(BYTES("\x01xy")), 1);
    cr_expect(frame.body_size == 1 && frame.arrived == 1);
    cr_assert_eq(peek(BYTES("\x80\x80\x00xy")), 1);
    cr_expect(frame.header_size == 3 && frame.body_size == 0 && frame.arrived == 0);
}

Test(frame, length_that_no_peer_could_mean_is_refused)
{
    cr_expect_eq(peek(BYTES("\x80\x80\x80\x80\x04")), 1);
    cr_expect_eq(peek(BYTES("\x81\x80\x80\x80\x04")), -EBADMSG);
    cr_expect_eq(peek(BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80")), 0);
    cr_expect_eq(peek(BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80")), -EBADMSG);
    cr_expect_eq(peek(BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02")), -EBADMSG);
}

Test(frame, messages_come_out_as_they_were_put)
{
    static const size_t lengths[] = {1, 125, 126, 20000};
    static char text[20001];
    Corral__Error message = CORRAL__ERROR__INIT;

    message.message = text;
    CORRAL_EACH (length, lengths) {
        memset(text, 'x', *length);
        cr_assert(corral_frame_put(&buffer, &message.base));
    }
    CORRAL_EACH (length, lengths) {
        cr_assert_eq(corral_frame_peek(&buffer, &frame), 1);

        Corral__Error *copy = corral__error__unpack(NULL, frame.arrived, frame.body);
        cr_assert(copy && strlen(copy->message) == *length);
        corral__error__free_unpacked(copy, NULL);
        corral_buffer_consume(&buffer, frame.header_size + frame.body_size);
    }
    cr_expect_eq(corral_buffer_size(&buffer), 0);
}

Test(frame, buffer_that_is_never_empty_keeps_its_order_and_stays_small)
{
    for (uint32_t next = 0; next < 100000; next++) {
        cr_assert_eq(corral_buffer_append(&buffer, &next, sizeof(next)), 0);
        if (next < 100)
            continue;
        cr_assert_arr_eq(corral_buffer_front(&buffer), &(uint32_t){next - 100}, sizeof(next));
        corral_buffer_consume(&buffer, sizeof(next));
    }
    cr_expect_leq(buffer.capacity, 4096);
}

Test(frame, buffer_gives_a_large_frames_memory_back)
{
    cr_expect_null(corral_buffer_reserve(&buffer, SIZE_MAX));
    cr_assert(corral_buffer_reserve(&buffer, CORRAL_FRAME_MAX));
    buffer.end += CORRAL_FRAME_MAX;
    corral_buffer_consume(&buffer, CORRAL_FRAME_MAX);
    cr_expect_eq(buffer.capacity, 0);
}
