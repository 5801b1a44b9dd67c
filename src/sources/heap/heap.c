// Counts every allocation by its stack, and remembers it until it is freed.
#include "agent/hook.h"
#include "agent/latch.h"
#include "agent/tally.h"
#include "agent/word_map.h"

#define FOR_HEAP                                                            \
    .modules = "libjemalloc\0libtcmalloc\0libmimalloc\0libc.so\0libc-2.\0", \
    .wanted = &agent.options.heap
#define SHARDS 64

struct allocation {
    struct wire_tally *tally;
    uint64_t bytes;
};

struct heap {
    struct wire_tally *whole;
    struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) shard {
        uint32_t latch;
        struct word_map allocations;
    } shards[SHARDS];
};

// A forked child begins with none, so what it inherited is not its own.
static struct heap *heap_get(void)
{
    struct heap *heap = session_state(SESSION_HEAP, sizeof *heap);
    if (UNLIKELY(heap && !heap->whole))
        heap->whole = tally_for(TALLY_HEAP, 0, 0);
    return heap;
}

static struct shard *shard_of(struct heap *heap, long address)
{
    return &heap->shards[hash_word((uint64_t)address >> 12) >> 32 & (SHARDS - 1)];
}

static void count_allocation(struct wire_tally *tally, uint64_t bytes)
{
    uint64_t live = FETCH_ADD(tally->values[HEAP_LIVE_BYTES], bytes) + bytes;
    for (uint64_t peak = LOAD(tally->values[HEAP_PEAK_BYTES]);
         peak < live && !COMPARE_SWAP(tally->values[HEAP_PEAK_BYTES], peak, live);) {
    }
    FETCH_ADD(tally->values[HEAP_BYTES], bytes);
    tally_add(tally, HEAP_ALLOCATIONS, 1);
}

static void count_free(struct heap *heap, struct allocation allocation)
{
    struct wire_tally *tallies[] = {allocation.tally, heap->whole};
    for (size_t i = 0; allocation.tally && i < COUNT_OF(tallies); i++) {
        FETCH_ADD(tallies[i]->values[HEAP_LIVE_BYTES], -allocation.bytes);
        tally_add(tallies[i], HEAP_FREES, 1);
    }
}

static void remember(struct heap *heap, long address, struct allocation allocation)
{
    struct shard *shard = shard_of(heap, address);
    latch_take(&shard->latch);
    struct allocation *place = word_map_add(&shard->allocations, (uint64_t)address, sizeof *place);
    if (place)
        *place = allocation;
    else
        session_count(FAILURE_EVENT_DROPPED);
    latch_release(&shard->latch);
}

static struct allocation forget(struct heap *heap, long address)
{
    struct shard *shard = shard_of(heap, address);
    latch_take(&shard->latch);
    struct allocation *place = word_map_find(&shard->allocations, (uint64_t)address),
                      allocation = place ? *place : (struct allocation){0};
    if (place)
        word_map_remove(&shard->allocations, place);
    latch_release(&shard->latch);
    return allocation;
}

struct heap_call {
    long old;       // what it frees or resizes
    bool allocates; // or only frees
    uint64_t bytes;
    bool result_by_pointer;
};

// The old block is forgotten first: once it is freed, another thread may be given its address.
static long heap_call(const struct hook *hook, long a, long b, long c, struct heap_call call)
{
    long (*original)(long, long, long) = (long (*)(long, long, long))hook->original;
    struct thread *thread = thread_current();
    struct heap *heap = thread && !thread->in_allocator && session_alive() ? heap_get() : NULL;
    if (!heap)
        return original(a, b, c);
    thread->in_allocator = true;
    struct allocation old = call.old ? forget(heap, call.old) : (struct allocation){0};
    long result = original(a, b, c), address = call.allocates ? result : 0;
    if (call.result_by_pointer)
        address = (int)result ? 0 : *(long *)a;
    if (old.tally && !address && call.bytes)
        remember(heap, call.old, old);
    else
        count_free(heap, old);
    if (address && thread_is_recording(thread)) {
        struct allocation fresh = {tally_for_stack(thread, TALLY_HEAP, 0, 0), call.bytes};
        count_allocation(fresh.tally, fresh.bytes);
        count_allocation(heap->whole, fresh.bytes);
        remember(heap, address, fresh);
    }
    thread->in_allocator = false;
    return result;
}

#define ALLOCATOR(function, ...)                                                      \
    HOOK(long, function, (long a, long b, long c), FOR_HEAP)                          \
    {                                                                                 \
        return heap_call(&hook_##function, a, b, c, (struct heap_call){__VA_ARGS__}); \
    }

ALLOCATOR(malloc, 0, true, (uint64_t)a)
ALLOCATOR(calloc, 0, true, (uint64_t)b *(uint64_t)a)
ALLOCATOR(realloc, a, true, (uint64_t)b)
ALLOCATOR(memalign, 0, true, (uint64_t)b)
ALLOCATOR(aligned_alloc, 0, true, (uint64_t)b)
ALLOCATOR(posix_memalign, 0, true, (uint64_t)c, true)
ALLOCATOR(valloc, 0, true, (uint64_t)a)
ALLOCATOR(free, a)
