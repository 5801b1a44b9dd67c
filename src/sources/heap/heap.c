#include "sources/heap/heap.h"

#include "agent/events/tally.h"
#include "agent/spinlock.h"
#include "sources/heap/python.h"

// A new stack costs the program, the recorder and the report together as much as this many slices.
// Under the default cap, that allows a process 1,000 samples a second.
#define SLICES_PER_SAMPLE 125
// So many allocations may be counted ahead of that rate, so that a small program's are all exact.
#define BURST 10000
// Beyond the burst, the interval doubles with every so many samples that are not yet paid for.
#define SAMPLES_PER_DOUBLING 16
// To touch 1 MiB takes far longer than to count it, so such allocations are all counted.
#define MOST_INTERVAL_BITS 20

PROCESS_STATE(struct heap, process_heap);
DEFINE_FIELD(heap_thread);

struct heap *heap_make(void)
{
    return agent.options.heap && session_alive() ? process_heap() : NULL;
}

struct heap_thread *heap_thread_begin(void)
{
    struct heap *heap = agent.options.heap && thread_current() ? heap_make() : NULL;
    if (!heap)
        return NULL;
    heap_thread()->heap = heap;
    return heap_thread();
}

static uint64_t price_ticks(void)
{
    return SLICES_PER_SAMPLE * agent.options.slice_price_ticks;
}

// A token bucket, as for slices. Threads that race here only make a sample a little cheaper.
static void pay_for_sample(struct heap *heap)
{
    uint64_t price = price_ticks(), now_ticks = ticks_now();
    if (!price)
        return;
    uint64_t owed_ticks = MIN(excess(LOAD(heap->paid_ticks), now_ticks) + price,
                              (BURST + MOST_INTERVAL_BITS * SAMPLES_PER_DOUBLING) * price);
    STORE(heap->paid_ticks, now_ticks + owed_ticks);
    uint32_t bits = (uint32_t)(excess(owed_ticks / price, BURST) / SAMPLES_PER_DOUBLING);
    if (bits != LOAD(heap->interval_bits))
        STORE(heap->interval_bits, bits);
}

void heap_skip_burst(struct heap *heap)
{
    STORE(heap->paid_ticks, MAX(LOAD(heap->paid_ticks), ticks_now() + BURST * price_ticks()));
}

static struct shard *shard_of(struct heap *heap, uintptr_t address)
{
    return &heap->shards[hash_word(address >> 12) >> 32 & (HEAP_SHARDS - 1)];
}

static void count_allocation(struct wire_tally *tally, const struct allocation *allocation)
{
    uint64_t live =
        FETCH_ADD(tally->values[HEAP_LIVE_BYTES], allocation->bytes) + allocation->bytes;
    for (uint64_t peak = LOAD(tally->values[HEAP_PEAK_BYTES]);
         peak < live && !COMPARE_SWAP(tally->values[HEAP_PEAK_BYTES], peak, live);) {
    }
    FETCH_ADD(tally->values[HEAP_BYTES], allocation->bytes);
    tally_add(tally, HEAP_ALLOCATIONS, allocation->count);
}

static void count_free(struct heap *heap, const struct allocation *allocation)
{
    struct wire_tally *tallies[] = {allocation->tally, LOAD(heap->whole)};
    for (size_t i = 0; allocation->tally && i < COUNT_OF(tallies); i++) {
        FETCH_ADD(tallies[i]->values[HEAP_LIVE_BYTES], -allocation->bytes);
        tally_add(tallies[i], HEAP_FREES, allocation->count);
    }
}

static void remember(struct heap *heap, uintptr_t address, const struct allocation *allocation)
{
    struct shard *shard = shard_of(heap, address);
    spinlock_acquire(&shard->spinlock);
    struct allocation *place = word_map_add(&shard->allocations, address, sizeof *place);
    if (!place) {
        session_count(FAILURE_NO_MEMORY);
    } else {
        // If the address is there already, its last block was freed in a way that has no hook.
        if (place->tally)
            count_free(heap, place);
        else
            FETCH_ADD(*heap_filter_slot(heap, address), 1);
        memcpy(place, allocation, sizeof *place);
    }
    spinlock_release(&shard->spinlock);
}

void heap_forget(uintptr_t address, struct allocation *allocation)
{
    struct heap *heap = heap_thread()->heap;
    struct shard *shard = shard_of(heap, address);
    spinlock_acquire(&shard->spinlock);
    struct allocation *place = word_map_find(&shard->allocations, address);
    if (place) {
        memcpy(allocation, place, sizeof *place);
        word_map_remove(&shard->allocations, place);
        FETCH_ADD(*heap_filter_slot(heap, address), UINT16_MAX);
    }
    spinlock_release(&shard->spinlock);
}

void heap_settle_resize(uintptr_t address, const struct allocation *old, bool has_failed)
{
    if (has_failed)
        remember(heap_thread()->heap, address, old);
    else
        count_free(heap_thread()->heap, old);
}

void heap_release(uintptr_t address)
{
    struct heap_thread *own = heap_call_begin();
    if (!own)
        return;
    struct allocation old;
    heap_before_resize(own, address, &old);
    heap_after_resize(own, address, &old, false);
    own->in_allocator = false;
}

void heap_count(uintptr_t address, uint64_t bytes, unsigned interval_bits)
{
    struct heap_thread *own = heap_thread();
    struct heap *heap = own->heap;
    struct thread *thread = thread_recorded();
    if (!thread)
        return;
    // After a detach, the hooks should cost as little as they can.
    if (!session_alive()) {
        STORE(heap->interval_bits, MOST_INTERVAL_BITS);
        return;
    }
    python_heap_follow(heap);
    if (!thread_is_recording(thread))
        return;
    // Threads and forked children would otherwise all draw the same numbers.
    own->random ^= hash_word(ticks_now());

    uint64_t interval = UINT64_C(1) << interval_bits, size = MAX(bytes, 1);
    struct allocation fresh = {
        .tally = tally_for_stack(thread, TALLY_HEAP, 0, 0), .bytes = bytes, .count = 1};
    if (size < interval) {
        fresh.bytes = bytes ? interval : 0;
        // Rounded at random, which keeps the mean.
        fresh.count = (interval + (heap_random_below(own, 32) * size >> 32)) / size;
    }
    struct wire_tally *whole = LOAD(heap->whole);
    if (!whole)
        STORE(heap->whole, whole = tally_for(TALLY_HEAP, 0, 0));
    pay_for_sample(heap);
    if (LOAD(heap->interval_bits))
        STORE(whole->values[HEAP_IS_SAMPLED], 1);
    count_allocation(fresh.tally, &fresh);
    count_allocation(whole, &fresh);
    remember(heap, address, &fresh);
}
