// The one checked reader behind all parsing. Reading past the end gives zeros and sets `failed`,
// which stays set, so a parser checks once after a group of reads. Numbers are little-endian.
#pragma once
#include "bare/compiler.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(struct bytes bytes)
{
    return (struct cursor){.at = bytes.data,
                           .end = bytes.size ? bytes.data + bytes.size : bytes.data};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline void cursor_fail(struct cursor *in)
{
    in->at = in->end;
    in->failed = true;
}

static inline struct bytes cursor_bytes(struct cursor *in, uint64_t size)
{
    if (UNLIKELY(size > cursor_left(in))) {
        cursor_fail(in);
        return (struct bytes){0};
    }
    struct bytes taken = {in->at, size};
    if (size)
        in->at += size;
    return taken;
}

// An unsigned number of up to eight bytes.
static inline uint64_t cursor_fixed(struct cursor *in, size_t size)
{
    struct bytes taken = cursor_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; i < taken.size; i++)
        value |= (uint64_t)taken.data[i] << (8 * i);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *in)
{
    if (LIKELY(in->at < in->end))
        return *in->at++;
    in->failed = true;
    return 0;
}

// Unsigned LEB128.
static ALWAYS_INLINE uint64_t cursor_varint(struct cursor *in)
{
    if (LIKELY(in->at < in->end && *in->at < 0x80))
        return *in->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; LIKELY(in->at < in->end) && shift < 64; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (LIKELY(byte < 0x80))
            return value;
    }
    cursor_fail(in);
    return 0;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return !bits || bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t cursor_signed_leb(struct cursor *in)
{
    const uint8_t *start = in->at;
    uint64_t value = cursor_varint(in);
    return in->failed ? 0 : sign_extend(value, 7 * (unsigned)(in->at - start));
}

static inline uint64_t zigzag_encode(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)((value >> 1) ^ -(value & 1));
}

// Bytes that follow their length.
static inline struct bytes cursor_sized(struct cursor *in)
{
    return cursor_bytes(in, cursor_varint(in));
}

// Text that ends with a zero byte; "" if there is none.
static inline const char *cursor_string(struct cursor *in)
{
    const char *text = (const char *)in->at;
    while (cursor_u8(in)) {
    }
    return in->failed ? "" : text;
}
