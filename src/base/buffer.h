// Bytes being written: the counterpart of bare/cursor.h. A zeroed buffer is empty.
#pragma once
#include "bare/cursor.h"
#include "base/vec.h"

#define VARINT_MAX_BYTES ((size_t)10)

struct buffer {
    uint8_t *items;
    size_t count, capacity;
};

// The end of the buffer, with at least `size` bytes free behind it.
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size)
{
    VEC_RESERVE(*buffer, buffer->count + size);
    return buffer->items + buffer->count;
}

static ALWAYS_INLINE uint8_t *varint_write(uint8_t *at, uint64_t value)
{
    for (; UNLIKELY(value >= 0x80); value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static ALWAYS_INLINE void buffer_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *end = varint_write(buffer_room(buffer, VARINT_MAX_BYTES), value);
    buffer->count = (size_t)(end - buffer->items);
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_room(buffer, size), data, size);
    buffer->count += size;
}

static inline void fixed_write(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static inline void buffer_fixed(struct buffer *buffer, uint64_t value, size_t size)
{
    fixed_write(buffer_room(buffer, size), value, size);
    buffer->count += size;
}

static inline void buffer_sized(struct buffer *buffer, const void *data, size_t size)
{
    buffer_varint(buffer, size);
    buffer_append(buffer, data, size);
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->items, buffer->count};
}

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double double_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void buffer_signed_leb(struct buffer *buffer, int64_t value);
// Pads the buffer with zeros to a multiple of `alignment`.
void buffer_align(struct buffer *buffer, size_t alignment);
PRINTF_LIKE(2) void buffer_print(struct buffer *buffer, const char *format, ...);
// The content as a string, valid until the next change.
char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define SCOPED_BUFFER(name) SCOPED(buffer_free) struct buffer name = {0}
