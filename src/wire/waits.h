// Waits, as agents report them to the recorder and tell each other who ended them.
#pragma once
#include "bare/waits.h"
#include "wire/arena.h"

// Who ended a wait, and when. Zeros if that is not known.
struct wake {
    uint64_t thread; // see waker_id
    uint64_t ticks;
};

// `pid` is the recorder's for the process, and `tid` the thread's own. They differ in a namespace.
static inline uint64_t waker_id(int pid, int tid)
{
    return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

// The last release of an object. The table is shared by the node's processes, and needs to keep a
// stamp only until the thread that was woken has read it.
struct stamp {
    struct wake wake;
    uint64_t key; // of the object
    uint64_t detail;
};

#define STAMPS 8192u

// A thread keeps the stacks of so many call sites, by number, so that short waits need no walk.
#define WAIT_SITES 32u

// The payload of a RECORD_WAIT. Addresses that follow it are the site's new stack.
struct record_wait {
    uint64_t start_ticks, end_ticks, waited_ticks;
    uint64_t slept_ns, object;
    struct wake wake;
    uint32_t count;
    uint8_t kind, flags, site, stack_flags;
};

// The short waits that a thread has not reported yet. They lie in the arena, where the recorder
// finds them if the thread never does. A sum's count is 0 while it is free.
#define WAIT_SUMS 64u

struct wait_sums {
    struct record_wait items[WAIT_SUMS];
};

// What a thread publishes between records, for the recorder to poll.
struct wait_state {
    uint64_t wait_since_ticks; // 0 outside the wrappers of blocking calls
    uint64_t wait_frame;       // that wrapper's frame pointer, which /proc does not reveal
    uint64_t wait_function;    // the address of the call that it wraps
    uint64_t wait_object;
    // A source's wait, which may spin, or sleep in any number of such calls. 0 outside one.
    uint64_t scope_since_ticks, scope_object;
    uint8_t wait_kind, scope_kind;
    uint16_t omp_team; // the number of its innermost team, plus one; or 0
    uint32_t thread_serial;
    uint32_t waits_ended; // by those wrappers
    arena_ref sums;       // a struct wait_sums, or 0
    // Addresses in the program; see lock_sites.h. `session` only tells the thread from others.
    uint64_t lock_sites, session;
    // The OpenMP lock that it has asked for and found taken, or 0; and its struct lock_owner.
    uint64_t omp_lock, omp_owner, omp_lock_since_ticks;
    uint64_t unused[3];
};

_Static_assert(sizeof(struct wait_state) == 128, "no two threads may share a cache line");
