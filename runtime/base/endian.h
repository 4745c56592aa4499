/*
 * Numbers in other people's formats. The caller has checked that the bytes are there.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Of at most four bytes, the most significant first. */
static inline uint32_t corral_big_endian(const uint8_t *bytes, size_t size)
{
    uint32_t value = 0;

    while (size-- > 0)
        value = value << 8 | *bytes++;
    return value;
}
