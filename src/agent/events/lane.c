#include "agent/events/lane.h"

#include "agent/patching/patch.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/signal_stack.h"
#include "arch/agent/probe_layout.h"

_Static_assert(offsetof(struct thread_session, lane[0].owner_sp) == LANE_OWNER_OFFSET,
               "see probe_layout.h");
_Static_assert(offsetof(struct thread_session, lane[0].left) == LANE_LEFT_OFFSET,
               "see probe_layout.h");
_Static_assert(offsetof(struct thread_session, lane[0].tail) == LANE_TAIL_OFFSET,
               "see probe_layout.h");

// The kernel puts more than this between interrupted code and its handler.
#define SIGNAL_FRAME_MIN_BYTES 512
// A block that fills faster than this is followed by a larger one.
#define BUSY_BLOCK_MS 50
// The recorder is woken only for every so many of the largest blocks, since waking a thread on
// another processor takes microseconds. Under the overhead cap it must see each one at once.
#define BLOCKS_PER_WAKE 4
// Only a flood of probes fills one of the largest blocks this fast. Its thread then gives the
// recorder so long to read it.
#define FLOOD_BLOCK_MS 3
#define GOVERNOR_WAIT_NS (2 * NS_PER_MS)
// After losing the race for a free block this often, a thread gets one beyond the buffer's size.
#define MAX_ATTEMPTS 1000
// After this many waits in which no block came back, the free list is taken to be damaged.
#define IDLE_WAITS 5

// Whether the code that claimed the lane is gone, as after a siglongjmp out of a signal handler.
static bool is_abandoned(const struct thread *thread, const struct lane *lane)
{
    uintptr_t sp = cpu_stack_pointer();
    if (!thread_stack_holds(thread, sp) || signal_stack_holds(thread, sp))
        return false;
    if (signal_stack_holds(thread, lane->owner_sp))
        return true;
    return thread_stack_holds(thread, lane->owner_sp) &&
           sp + SIGNAL_FRAME_MIN_BYTES > lane->owner_sp;
}

struct lane *lane_claim_nested(struct thread *thread)
{
    for (int i = 0; i < LANES_FOR_EVENTS; i++) {
        struct lane *lane = &thread->session->lane[i];
        if (!lane->owner_sp || is_abandoned(thread, lane))
            return lane;
    }
    session_count(FAILURE_EVENT_NESTED);
    return NULL;
}

void lane_close(struct lane *lane)
{
    if (lane->is_open)
        STORE(lane->tail->closed, 1);
    lane->is_open = false;
    lane->left = 0;
}

static unsigned next_size_class(const struct lane *lane, size_t bytes, uint64_t now_ticks)
{
    unsigned needed = arena_class_for(sizeof(struct block) + bytes + sizeof(struct block_tail));
    if (!lane->tail)
        return needed;
    bool busy = now_ticks - lane->opened_ticks < BUSY_BLOCK_MS * agent.options.ticks_per_ms;
    unsigned wanted = busy ? MIN(lane->size_class + 1u, BLOCK_LARGEST_CLASS)
                           : (unsigned)excess(lane->size_class, 1);
    return MAX(needed, wanted);
}

// Every thread can always have two large blocks, so idle ones cannot starve the rest. Samples
// cannot wait, so they get two more, which calls cannot take from them.
static bool may_grow(const struct session *session, unsigned size_class, bool may_wait)
{
    uint64_t share = (may_wait ? 2 : 4) * arena_class_bytes(BLOCK_LARGEST_CLASS);
    // All size classes together leave half of a small arena to names and tallies.
    uint64_t most_bytes = arena_header(&session->arena)->most_bytes / (2 * BLOCK_LARGEST_CLASS + 2);
    return LOAD(session->block_bytes[size_class]) <
           MIN(agent.options.buffer_bytes, most_bytes) + LOAD(session->threads_alive) * share;
}

static arena_ref obtain_block(unsigned size_class, bool may_wait, enum failure *failure)
{
    struct session *session = agent.session;
    struct arena_header *header = arena_header(&session->arena);
    for (int attempt = 0, idle_waits = 0;; attempt++) {
        uint32_t recycled = LOAD(header->recycled);
        arena_ref ref = arena_reuse(&session->arena, size_class);
        // In a full arena, waiting again for each event would all but stop the program.
        bool is_last = attempt == MAX_ATTEMPTS || LOAD(header->waited_in_vain) == recycled + 1,
             grows = !ref && (may_grow(session, size_class, may_wait) || is_last);
        if (grows && (ref = arena_take(&session->arena, size_class)))
            FETCH_ADD(session->block_bytes[size_class], arena_class_bytes(size_class));
        if (grows && !ref)
            *failure = FAILURE_NO_MEMORY;
        if (is_last && !ref)
            STORE(header->waited_in_vain, recycled + 1);
        if (ref || !may_wait || is_last)
            return ref;
        STORE(header->starved, 1);
        if (!session_wait(&header->recycled, recycled, 2))
            break;
        // Nothing is on its way back: the program has overwritten the list of free blocks.
        if (LOAD(header->recycled) == recycled && ++idle_waits == IDLE_WAITS)
            attempt = MAX(attempt, MAX_ATTEMPTS - 1);
    }
    return 0;
}

static void open_block(const struct thread *thread, struct lane *lane, arena_ref ref,
                       unsigned size_class)
{
    uint64_t size = arena_class_bytes(size_class);
    struct block *block = arena_at(&agent.session->arena, ref, size);
    block->thread_serial = thread->serial;
    block->tid = thread->tid;
    block->lane = (uint32_t)(lane - thread->session->lane);

    lane->tail = (struct block_tail *)((char *)block + size) - 1;
    lane->left = (char *)(block + 1) - (char *)lane->tail;
    lane->size_class = (uint8_t)size_class;
    lane->is_open = true;
    *lane->tail = (struct block_tail){.left = lane->left};
    arena_push(&arena_header(&agent.session->arena)->opened, ref, &block->node);
}

// Each event that probes record before the governor has seen them costs ten times its own time
// later.
static void await_governor(const struct lane *lane, uint32_t recycled)
{
    struct arena_header *header = arena_header(&agent.session->arena);
    if (!agent.options.slice_price_ticks || !LOAD(header->probe_milliticks) ||
        lane->size_class != BLOCK_LARGEST_CLASS ||
        ticks_now() - lane->opened_ticks > FLOOD_BLOCK_MS * agent.options.ticks_per_ms)
        return;
    STORE(header->starved, 1);
    sys_futex_wait(&header->recycled, recycled, GOVERNOR_WAIT_NS);
}

bool lane_refill(struct thread *thread, struct lane *lane, size_t bytes)
{
    // A handler that jumps away must not leave the lane between two blocks.
    uint64_t mask = signals_block_all();
    patch_apply_commands();
    arena_ref ref = 0;
    if (session_alive()) {
        unsigned size_class = next_size_class(lane, bytes, ticks_now());
        bool is_due = lane->is_open && lane->size_class > 0 &&
                      (lane->size_class < BLOCK_LARGEST_CLASS || agent.options.slice_price_ticks ||
                       ++lane->blocks_filled % BLOCKS_PER_WAKE == 0);
        bool may_wait = lane != &thread->session->lane[LANE_FOR_STACKS];
        uint32_t recycled = LOAD(arena_header(&agent.session->arena)->recycled);
        lane_close(lane);
        if (is_due)
            session_wake_recorder();
        if (is_due && may_wait)
            await_governor(lane, recycled);
        enum failure failure = FAILURE_EVENT_DROPPED;
        ref = obtain_block(size_class, may_wait, &failure);
        if (ref)
            open_block(thread, lane, ref, size_class);
        else if (session_alive()) // otherwise the recording ended while it waited
            session_count(failure);
        lane->opened_ticks = ticks_now();
    }
    signals_restore(mask);
    return ref != 0;
}

void record_emit(struct thread *thread, enum record_kind kind, uint32_t id, const void *payload,
                 size_t payload_bytes)
{
    size_t bytes = record_bytes_for(payload_bytes);
    struct lane *lane = lane_claim(thread);
    struct record *record = lane ? lane_reserve(thread, lane, bytes) : NULL;
    if (!record)
        return;
    *record = record_make(kind, id, payload_bytes, ticks_now());
    memcpy(record + 1, payload, payload_bytes);
    lane_commit(lane, bytes);
}
