#include "agent/lane.h"

#include "agent/lane_layout.h"
#include "agent/patch.h"
#include "agent/signals.h"

_Static_assert(offsetof(struct lanes, lane[0].owner_sp) == LANE_OWNER_OFFSET, "see lane_layout.h");
_Static_assert(offsetof(struct lanes, lane[0].left) == LANE_LEFT_OFFSET, "see lane_layout.h");
_Static_assert(offsetof(struct lanes, lane[0].tail) == LANE_TAIL_OFFSET, "see lane_layout.h");

// The kernel puts more than this between interrupted code and its handler.
#define SIGNAL_FRAME_MIN_BYTES 512
// A block that fills faster than this is followed by a larger one.
#define BUSY_BLOCK_MS 50
// Of the largest size. Waking a thread on another processor takes microseconds.
#define BLOCKS_PER_WAKE 4
// A thread that others beat to a free block so often gets a new one, beyond the buffer's size.
#define PATIENT_ATTEMPTS 1000
#define IDLE_WAITS 5

// Whether the owner is gone, as after a siglongjmp out of a handler that interrupted it.
static bool is_abandoned(const struct thread *thread, const struct lane *lane)
{
    uintptr_t sp = cpu_stack_pointer();
    if (!thread_stack_holds(thread, sp) || signals_on_alternate_stack(thread, sp))
        return false;
    if (signals_on_alternate_stack(thread, lane->owner_sp))
        return true;
    return thread_stack_holds(thread, lane->owner_sp) &&
           sp + SIGNAL_FRAME_MIN_BYTES > lane->owner_sp;
}

struct lane *lane_claim_nested(struct thread *thread)
{
    for (int i = 0; i < LANES_FOR_EVENTS; i++) {
        struct lane *lane = &thread->lanes->lane[i];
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

// Every thread can always have two large blocks, so idle ones cannot starve the rest.
static bool may_grow(const struct session *session, unsigned size_class)
{
    uint64_t share = 2 * arena_class_bytes(BLOCK_LARGEST_CLASS);
    return LOAD(session->block_bytes[size_class]) <
           agent.options.buffer_bytes + LOAD(session->threads_alive) * share;
}

static arena_ref obtain_block(unsigned size_class, bool may_wait)
{
    struct session *session = agent.session;
    struct arena_header *header = arena_header(&session->arena);
    for (int attempt = 0, idle_waits = 0; attempt <= PATIENT_ATTEMPTS; attempt++) {
        uint32_t recycled = LOAD(header->recycled);
        arena_ref ref = arena_reuse(&session->arena, size_class);
        if (!ref && (may_grow(session, size_class) || attempt == PATIENT_ATTEMPTS) &&
            (ref = arena_take(&session->arena, size_class)))
            FETCH_ADD(session->block_bytes[size_class], arena_class_bytes(size_class));
        if (ref || !may_wait)
            return ref;
        STORE(header->starved, 1);
        if (!session_wait(&header->recycled, recycled, 2))
            break;
        // Nothing is on its way back: the program has overwritten the list of free blocks.
        if (LOAD(header->recycled) == recycled && ++idle_waits == IDLE_WAITS)
            attempt = MAX(attempt, PATIENT_ATTEMPTS - 1);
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
    block->lane = (uint32_t)(lane - thread->lanes->lane);

    lane->tail = (struct block_tail *)((char *)block + size) - 1;
    lane->left = (char *)(block + 1) - (char *)lane->tail;
    lane->size_class = (uint8_t)size_class;
    lane->is_open = true;
    *lane->tail = (struct block_tail){.left = lane->left};
    arena_push(&arena_header(&agent.session->arena)->opened, ref, &block->piece);
}

bool lane_refill(struct thread *thread, struct lane *lane, size_t bytes)
{
    // A handler that jumps away must not leave the lane between two blocks.
    uint64_t mask = signals_block_all();
    patch_follow_orders();
    arena_ref ref = 0;
    if (session_alive()) {
        unsigned size_class = next_size_class(lane, bytes, ticks_now());
        bool is_due = lane->is_open && lane->size_class > 0 &&
                      (lane->size_class < BLOCK_LARGEST_CLASS ||
                       ++lane->blocks_filled % BLOCKS_PER_WAKE == 0);
        lane_close(lane);
        if (is_due)
            session_wake_recorder();
        ref = obtain_block(size_class, lane != &thread->lanes->lane[LANE_FOR_STACKS]);
        if (ref)
            open_block(thread, lane, ref, size_class);
        else if (session_alive()) // otherwise the recording ended while it waited
            session_count(FAILURE_EVENT_DROPPED);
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
