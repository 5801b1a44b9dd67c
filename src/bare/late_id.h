// The id of an MPI message or collective that an attached agent has numbered. It has a mark, then a
// hash of its channel or group, and last the number, which counts from the attach and wraps around.
#pragma once
#include "bare/compiler.h"

// In the place of ARG_MESSAGE at the sender. The receiver has that as a key: a link would be wrong.
#define ARG_SENDS "sends"

#define LATE_ID_MARK (UINT64_C(0xa7) << 56)
#define LATE_ID_NUMBER_BITS 22
#define LATE_ID_NUMBERS ((UINT64_C(1) << LATE_ID_NUMBER_BITS) - 1)

static inline uint64_t late_id_series(uint64_t id)
{
    return id & ~LATE_ID_NUMBERS;
}

static inline uint64_t late_id(uint64_t hash, uint64_t number)
{
    return LATE_ID_MARK | late_id_series(hash << 8 >> 8) | (number & LATE_ID_NUMBERS);
}

static inline bool late_id_is(uint64_t id)
{
    return id >> 56 == LATE_ID_MARK >> 56;
}

// The shorter way from one number to the other.
static inline int64_t late_id_distance(uint64_t from, uint64_t to)
{
    return (int64_t)((to - from) << (64 - LATE_ID_NUMBER_BITS)) >> (64 - LATE_ID_NUMBER_BITS);
}
