/*
 * Tests that the check on the wire form refuses what protobuf-c would drop or change in silence.
 * The bytes are in octal: a field's first byte is its number, followed by one digit for its type.
 */
#include "base/message.h"

#include "corral/policy.pb-c.h"
#include "support.h"

Test(message, refuses_what_the_schema_does_not_describe)
{
    static const struct {
        const char *good;
        size_t good_size;
        const char *bad;
        size_t bad_size;
        int errnum;
        const char *message;
    } cases[] = {
        {BYTES("\112\0"), BYTES("\232\6\0"), ENOTSUP, "unknown field 99 in Policy"},
        {BYTES("\52\0\52\2\60\1"), BYTES("\52\0\52\2\170\1"), ENOTSUP,
         "files[1]: unknown field 15 in FileRule"},
        {BYTES("\12\3a-b"), BYTES("\12\3a\0b"), EBADMSG,
         "profile: the text holds a NUL or is not UTF-8"},
        {BYTES("\62\2\303\251"), BYTES("\62\2\300\257"), EBADMSG,
         "env[0]: the text holds a NUL or is not UTF-8"},
        {BYTES("\52\2\20\3"), BYTES("\52\2\20\4"), ENOTSUP, "files[0].action: unknown value 4"},
        {BYTES("\32\2\1\2"), BYTES("\32\2\77\1"), ENOTSUP, "require[0]: unknown value 63"},
        {BYTES("\32\2\1\2"), BYTES("\32\2\1\77"), ENOTSUP, "require[1]: unknown value 63"},
        {BYTES("\32\2\1\2\30\3"), BYTES("\32\2\1\2\30\77"), ENOTSUP,
         "require[2]: unknown value 63"},
        /* 2^32 + 1, whose low half is a known value. */
        {BYTES("\30\201\200\200\200\0"), BYTES("\30\201\200\200\200\20"), EBADMSG,
         "require[0]: the number is out of range"},
        {BYTES("\112\6\20\377\377\377\377\17"), BYTES("\112\6\20\200\200\200\200\20"), EBADMSG,
         "limits.pids: the number is out of range"},
        {BYTES("\62\1a\62\1b"), BYTES("\12\1a\12\1b"), EBADMSG,
         "profile: the field would replace an earlier one"},
        {BYTES("\72\0"), BYTES("\72\0\72\0"), EBADMSG,
         "network: the field would replace an earlier one"},
        {BYTES("\12\0"), BYTES("\10\0"), EBADMSG, "profile: the field has the wrong type"},
        {BYTES("\52\2\20\1"), BYTES("\52\3\22\1\1"), EBADMSG,
         "files[0].action: the field has the wrong type"},
        {BYTES("\12\1a"), BYTES("\12\2a"), EBADMSG, "profile: the field is cut short"},
        {BYTES("\30\1"), BYTES("\30\201"), EBADMSG, "require[0]: the number is cut short"},
        {BYTES(""), BYTES("\0"), EBADMSG, "this is not a protobuf message"},
    };
    const ProtobufCMessageDescriptor *type = &corral__policy__descriptor;
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_error err;

    CORRAL_EACH (c, cases) {
        ASSERT_OK(corral_message_check(type, c->good, c->good_size, &err));
        cr_expect_not_null(corral_message_unpack(&arena, type, c->good, c->good_size));
        expect_refusal(corral_message_check(type, c->bad, c->bad_size, &err), &err, c->errnum,
                       c->message);
    }
}

Test(message, varint_holds_64_bits_and_no_more)
{
    uint8_t bytes[] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1};
    const uint8_t *cursor = bytes, *end = bytes + sizeof(bytes);
    uint64_t value = 0;

    cr_expect(corral_message_varint(&cursor, end, &value) && value == UINT64_MAX && cursor == end);
    bytes[9] = 2;
    cursor = bytes;
    cr_expect_not(corral_message_varint(&cursor, end, &value));
}
