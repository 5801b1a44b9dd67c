#include "agent/state.h"

#define SLAB_BYTES (256 * KIB)

extern __attribute__((visibility("hidden"))) struct state_key __start_state_keys[],
    __stop_state_keys[];

struct state_slab {
    size_t used_bytes;
};

// A fork zeroes the slabs along with the pointers into them.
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

void *thread_state_make(struct thread *thread, size_t offset, size_t size)
{
    struct thread_state *state = thread_state_at(thread, offset);
    if (state->memory)
        memset(state->memory, 0, size);
    else if (!(state->memory = slab_take(size)))
        session_count(FAILURE_NO_MEMORY);
    return state->in_use = state->memory;
}

void state_lay_out(void)
{
    static const size_t room_bytes[STATE_ROOMS] = {
        [ROOM_THREAD_STATES] = MAX_THREAD_STATES * sizeof(struct thread_state),
        [ROOM_THREAD] = THREAD_FIELD_BYTES,
        [ROOM_THREAD_SESSION] = THREAD_SESSION_FIELD_BYTES,
        [ROOM_PROCESS] = PROCESS_FIELD_BYTES};
    size_t used_bytes[STATE_ROOMS] = {0};
    for (struct state_key *key = __start_state_keys; key < __stop_state_keys; key++) {
        key->offset = used_bytes[key->room];
        used_bytes[key->room] += ALIGN_UP(key->bytes, sizeof(uint64_t));
        // This depends on the build alone, so the first test that is run finds it.
        if (used_bytes[key->room] > room_bytes[key->room])
            __builtin_trap();
    }
}
