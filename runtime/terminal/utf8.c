/*
 * The range of the second byte is what rules out long forms, surrogates and all beyond U+10FFFF.
 */
#include "terminal/utf8.h"

static enum corral_utf8_step begin(struct corral_utf8 *decoder, uint8_t byte)
{
    if (byte < 0xc2 || byte > 0xf4) {
        decoder->code = byte < 0x80 ? byte : CORRAL_UTF8_REPLACEMENT;
        return CORRAL_UTF8_WHOLE;
    }
    decoder->missing = 1 + (byte >= 0xe0) + (byte >= 0xf0);
    decoder->code = byte & (0x3fU >> decoder->missing);
    decoder->lowest = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    decoder->highest = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    return CORRAL_UTF8_PARTIAL;
}

enum corral_utf8_step corral_utf8_offer(struct corral_utf8 *decoder, uint8_t byte)
{
    if (decoder->missing == 0)
        return begin(decoder, byte);
    if (byte < decoder->lowest || byte > decoder->highest) {
        *decoder = (struct corral_utf8){.code = CORRAL_UTF8_REPLACEMENT};
        return CORRAL_UTF8_BROKEN;
    }
    decoder->code = decoder->code << 6 | (byte & 0x3fU);
    decoder->lowest = 0x80;
    decoder->highest = 0xbf;
    return --decoder->missing ? CORRAL_UTF8_PARTIAL : CORRAL_UTF8_WHOLE;
}

size_t corral_utf8_encode(uint32_t code, char *out)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = 1U + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[size] | code);
    return size;
}
