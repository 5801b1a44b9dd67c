// Counts allocations by stack, and remembers each counted one until it is freed.
//
// While they come faster than the overhead cap allows, they are sampled by size: one of `bytes` is
// counted with the probability bytes / interval, and then stands for `interval` bytes. The interval
// depends only on the past, so every sum is unbiased however it changes.
#pragma once
#include "agent/state.h"
#include "agent/word_map.h"

// Enough that threads seldom meet at one spinlock.
#define HEAP_SHARDS 64
// A few thousand samples are live at a time, so most of these are zero.
#define HEAP_FILTER_SLOTS (1u << 16)

struct heap {
    uint32_t interval_bits; // of the interval in bytes; 0 counts all
    struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) {
        uint64_t paid_ticks;
        struct wire_tally *whole;
    };
    struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) shard {
        uint32_t spinlock;
        struct word_map allocations;
    } shards[HEAP_SHARDS];
    // How many remembered addresses have each hash, so that most frees take no lock.
    uint16_t filter[HEAP_FILTER_SLOTS];
};

struct heap_thread {
    struct heap *heap; // NULL until the thread's first call
    uint64_t random;
    bool in_allocator; // one allocator may call another, as realloc and Python's do malloc
};

// A counted allocation, with all that it stands for. Without a tally, it was not counted.
struct allocation {
    struct wire_tally *tally;
    uint64_t bytes, count;
};

DECLARE_THREAD_SESSION_FIELD(struct heap_thread, heap_thread);

// NULL unless this session has --heap. A forked child begins with an empty one, so the allocations
// that it inherited are not counted.
struct heap *heap_make(void);
// Begins to sample at once, in a program that is known to allocate too much to count it all.
void heap_skip_burst(struct heap *heap);

// The slow paths of the functions below. The first gives NULL if the thread is not recorded.
struct heap_thread *heap_thread_begin(void);
void heap_count(uintptr_t address, uint64_t bytes, unsigned interval_bits);
void heap_release(uintptr_t address);
void heap_forget(uintptr_t address, struct allocation *allocation);
void heap_settle_resize(uintptr_t address, const struct allocation *old, bool has_failed);

// Neighbours get neighbouring slots, which keeps the filter's busy part in the cache.
static ALWAYS_INLINE uint16_t *heap_filter_slot(struct heap *heap, uintptr_t address)
{
    return &heap->filter[(address >> 4 ^ address >> 20) % HEAP_FILTER_SLOTS];
}

// Before an allocator's call. heap_call_end must follow it. NULL if the call is not to be counted.
static ALWAYS_INLINE struct heap_thread *heap_call_begin(void)
{
    struct heap_thread *own = heap_thread();
    if (UNLIKELY(!own->heap) && !(own = heap_thread_begin()))
        return NULL;
    if (UNLIKELY(own->in_allocator))
        return NULL;
    own->in_allocator = true;
    return own;
}

// Knuth's linear congruential generator. Only its upper bits are any good.
static ALWAYS_INLINE uint64_t heap_random_below(struct heap_thread *own, unsigned bits)
{
    own->random = own->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return own->random >> 32 << bits >> 32;
}

// `address` is 0 if nothing was allocated. An attach may have emptied `own` meanwhile.
static ALWAYS_INLINE void heap_call_end(struct heap_thread *own, uintptr_t address, uint64_t bytes)
{
    if (UNLIKELY(!own || !own->heap))
        return;
    unsigned bits = LOAD(own->heap->interval_bits);
    if (UNLIKELY(heap_random_below(own, bits) < MAX(bytes, 1)) && address)
        heap_count(address, bytes, bits);
    own->in_allocator = false;
}

// Before a block is freed, since another thread may be given its address at once.
static ALWAYS_INLINE void heap_before_free(uintptr_t address)
{
    struct heap *heap = heap_thread()->heap;
    if (UNLIKELY(!heap || LOAD(*heap_filter_slot(heap, address))))
        heap_release(address);
}

// A resize counts as a free and an allocation. These two go around it, inside the two above.
static ALWAYS_INLINE void heap_before_resize(const struct heap_thread *own, uintptr_t address,
                                             struct allocation *old)
{
    old->tally = NULL;
    if (own && LOAD(*heap_filter_slot(own->heap, address)))
        heap_forget(address, old);
}

static ALWAYS_INLINE void heap_after_resize(const struct heap_thread *own, uintptr_t address,
                                            const struct allocation *old, bool has_failed)
{
    if (UNLIKELY(old->tally) && own->heap)
        heap_settle_resize(address, old, has_failed);
}
