// Appending records. A thread has a few lanes, each with a block of its own, so that a signal
// handler never writes into a record that it interrupted.
#pragma once
#include "agent/threads/thread.h"

// Claims a free event lane of this thread; NULL if all are busy. The slow path of lane_claim.
struct lane *lane_claim_nested(struct thread *thread);
// Gives the lane a block with `bytes` free. The sampler's lane never waits for one.
bool lane_refill(struct thread *thread, struct lane *lane, size_t bytes);
void lane_close(struct lane *lane);

static ALWAYS_INLINE struct lane *lane_claim(struct thread *thread)
{
    struct lane *lane = &thread->session->lane[0];
    if (UNLIKELY(lane->owner_sp) && !(lane = lane_claim_nested(thread)))
        return NULL;
    lane->owner_sp = cpu_stack_pointer();
    SIGNAL_FENCE();
    return lane;
}

// Room for `bytes`, a multiple of RECORD_BYTES, in a claimed lane. On NULL the claim is over.
static ALWAYS_INLINE struct record *lane_reserve(struct thread *thread, struct lane *lane,
                                                 size_t bytes)
{
    if (UNLIKELY(lane->left + (int64_t)bytes > 0) && !lane_refill(thread, lane, bytes)) {
        lane->owner_sp = 0;
        return NULL;
    }
    return (struct record *)((char *)lane->tail + lane->left);
}

static ALWAYS_INLINE void lane_commit_at(struct lane *lane, struct block_tail *tail, int64_t left)
{
    SIGNAL_FENCE();
    lane->left = left;
    STORE(tail->left, left);
    SIGNAL_FENCE();
    lane->owner_sp = 0;
}

static ALWAYS_INLINE void lane_commit(struct lane *lane, size_t bytes)
{
    lane_commit_at(lane, lane->tail, lane->left + (int64_t)bytes);
}

static inline size_t record_bytes_for(size_t payload_bytes)
{
    return RECORD_BYTES + ALIGN_UP(payload_bytes, RECORD_BYTES);
}

// Appends one record, stamped now, to an event lane.
void record_emit(struct thread *thread, enum record_kind kind, uint32_t id, const void *payload,
                 size_t payload_bytes);
