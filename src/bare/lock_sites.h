// What the agent notes about locks for its own accounting, and the recorder reads from its memory
// to tell who holds one.
#pragma once
#include "bare/compiler.h"

#define LOCK_SITES 32
#define LOCK_CHECK_BITS 16
#define LOCK_SITE_READS (UINT64_C(1) << 63) // the thread may hold that rwlock for reading

// Where a thread last took its locks: each a return address, above bits of the lock's hash.
struct lock_sites {
    uint64_t items[LOCK_SITES];
};

// No multiplication: the atomic instruction that follows waits for all that comes before it.
static ALWAYS_INLINE uint64_t lock_hash(uint64_t lock)
{
    return (uint16_t)((uint32_t)lock >> 3 ^ (uint32_t)lock >> 12);
}

static ALWAYS_INLINE bool lock_site_is_of(uint64_t site, uint64_t lock)
{
    return site % (1 << LOCK_CHECK_BITS) == lock_hash(lock);
}

// How an entry of the table of OpenMP's locks goes on, from its member `held`.
struct lock_owner {
    uint64_t lock;
    uint64_t session; // see struct wait_state
};
