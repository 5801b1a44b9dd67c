// Memory for what a source keeps about a thread. Most threads never need any.
#include "agent/thread.h"

#define SLAB_BYTES (256 * KIB)

struct state_slab {
    size_t used_bytes;
};

// A fork wipes the slabs along with the pointers into them.
static void *slab_take(size_t size)
{
    struct state_slab *slab = LOAD(agent.session->state_slab);
    size = ALIGN_UP(size, CPU_CACHE_LINE_BYTES);
    size_t offset = slab ? FETCH_ADD(slab->used_bytes, size) : SLAB_BYTES;
    if (offset + size <= SLAB_BYTES)
        return (char *)slab + offset;
    if (!(slab = memory_wiped_on_fork(SLAB_BYTES)))
        return NULL;
    slab->used_bytes = CPU_CACHE_LINE_BYTES + size;
    STORE(agent.session->state_slab, slab);
    return (char *)slab + CPU_CACHE_LINE_BYTES;
}

void *thread_state_make(struct thread *thread, enum state_slot slot, size_t size)
{
    struct lanes *lanes = thread->lanes;
    void *state = lanes->spare_states[slot];
    if (state)
        memset(state, 0, size);
    else if (!(state = slab_take(size)))
        session_count(FAILURE_EVENT_DROPPED);
    return lanes->states[slot] = lanes->spare_states[slot] = state;
}
