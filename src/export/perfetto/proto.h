// Streams protobuf messages out, and picks fields from small ones.
#pragma once
#include "base/buffer.h"

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2 };

// The functions that end in _at write where there is known to be room, and give the new end.
static ALWAYS_INLINE uint8_t *proto_number_at(uint8_t *at, unsigned field, uint64_t value)
{
    return varint_write(varint_write(at, field << 3 | WIRE_VARINT), value);
}

static ALWAYS_INLINE uint8_t *proto_begin_at(uint8_t *at, unsigned field)
{
    return varint_write(at, field << 3 | WIRE_SIZED) + 1;
}

static ALWAYS_INLINE void proto_number(struct buffer *out, unsigned field, uint64_t value)
{
    uint8_t *end = proto_number_at(buffer_room(out, 2 * VARINT_MAX_BYTES), field, value);
    out->count = (size_t)(end - out->items);
}

static inline void proto_fixed64(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_varint(out, field << 3 | WIRE_FIXED64);
    buffer_fixed(out, value, 8);
}

static inline void proto_bytes(struct buffer *out, unsigned field, struct bytes bytes)
{
    buffer_varint(out, field << 3 | WIRE_SIZED);
    buffer_sized(out, bytes.data, bytes.size);
}

static inline void proto_text(struct buffer *out, unsigned field, const char *text)
{
    proto_bytes(out, field, (struct bytes){(const uint8_t *)text, strlen(text)});
}

// Gives what proto_end needs. One byte is kept for the length, since most messages are short.
static ALWAYS_INLINE size_t proto_begin(struct buffer *out, unsigned field)
{
    buffer_varint(out, field << 3 | WIRE_SIZED);
    buffer_varint(out, 0);
    return out->count;
}

static ALWAYS_INLINE void proto_end(struct buffer *out, size_t start)
{
    size_t size = out->count - start;
    if (UNLIKELY(size >= 0x80)) {
        size_t more = (size_t)(63 - __builtin_clzll(size)) / 7;
        buffer_room(out, more);
        memmove(out->items + start + more, out->items + start, size);
        out->count += more;
    }
    varint_write(out->items + start - 1, size);
}

// The statement that follows writes the message's fields.
#define PROTO_MESSAGE(out, field) PROTO_MESSAGE_AS(out, field, PROTO_NAME(__LINE__))
#define PROTO_NAME(line) PROTO_JOIN(message_start_, line)
#define PROTO_JOIN(a, b) a##b
#define PROTO_MESSAGE_AS(out, field, start) \
    for (size_t start = proto_begin(out, field); start; proto_end(out, start), (start) = 0)

struct proto_field {
    uint64_t field; // 0 if there is none
    uint64_t number;
    struct bytes bytes;
};

// False at the end, and at anything that makes no sense.
static inline bool proto_read(struct cursor *in, struct proto_field *field)
{
    uint64_t tag = cursor_left(in) ? cursor_varint(in) : 0, type = tag & 7;
    *field = (struct proto_field){.field = tag >> 3};
    if (tag && type == WIRE_SIZED)
        field->bytes = cursor_bytes(in, cursor_varint(in));
    else if (tag)
        field->number = type == WIRE_VARINT ? cursor_varint(in)
                                            : cursor_fixed(in, type == WIRE_FIXED64 ? 8 : 4);
    return field->field && !in->failed;
}

static inline struct proto_field proto_find(struct bytes message, unsigned number)
{
    struct proto_field field;
    for (struct cursor in = cursor_over(message); proto_read(&in, &field);)
        if (field.field == number)
            return field;
    return (struct proto_field){0};
}
