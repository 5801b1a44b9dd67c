// A row is coded as one list of its fields gives them: FIELDS(PUT_FIELD) writes those of `*row` to
// `out`, and FIELDS(GET_FIELD) reads them from `in`.
#pragma once
#include "base/buffer.h"

#define PUT_FIELD(name) buffer_varint(out, (uint64_t)row->name);
#define GET_FIELD(name) row->name = (__typeof__(row->name))cursor_varint(in);

// Most doubles here are whole numbers, whose low bytes are zero.
static inline void put_double(struct buffer *out, double value)
{
    buffer_varint(out, __builtin_bswap64(double_bits(value)));
}

static inline double get_double(struct cursor *in)
{
    return double_from_bits(__builtin_bswap64(cursor_varint(in)));
}

#define PUT_DOUBLE(name) put_double(out, row->name);
#define GET_DOUBLE(name) row->name = get_double(in);

// A time is short as its distance from a near one.
static inline void put_time(struct buffer *out, uint64_t ns, uint64_t near_ns)
{
    buffer_varint(out, zigzag_encode((int64_t)(ns - near_ns)));
}

static inline uint64_t get_time(struct cursor *in, uint64_t near_ns)
{
    return near_ns + (uint64_t)zigzag_decode(cursor_varint(in));
}

static inline void require(struct cursor *in, bool condition)
{
    if (!condition)
        cursor_fail(in);
}

// Loops over the rows of a vector, behind their count. Reading adds them, and ends at a failure.
#define PUT_EACH(vec)                \
    buffer_varint(out, (vec).count); \
    VEC_EACH (row, vec)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GET_EACH(vec)                                                       \
    for (uint64_t left_ = cursor_varint(in); left_ && !in->failed; left_--) \
        for (__typeof__(*(vec).items) *row = VEC_ADD(vec); row; row = NULL)
// NOLINTEND(bugprone-macro-parentheses)
