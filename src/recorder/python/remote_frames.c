#include "recorder/python/remote_frames.h"

#include "arch/abi.h"
#include "arch/cpu.h"
#include "recorder/process/procfs.h"

// A frame's names take a handful of small objects, which lie near those of its neighbours.
#define BLOCK_BYTES UINT64_C(2048)
#define BLOCKS 32
// The lists may change while they are read, and then lead anywhere.
#define MOST_THREAD_STATES 65536

struct remote_memory {
    struct python_memory base;
    int tid;
    uint64_t addresses[BLOCKS];
    uint8_t blocks[BLOCKS][BLOCK_BYTES], straddling[PYTHON_VIEW_BYTES];
};

struct remote_reading {
    struct python_walk walk;
    const struct remote_frames *thread;
    uint64_t code_type;
};

static const void *view_remote(struct python_memory *base, uint64_t address, size_t size)
{
    struct remote_memory *memory = (struct remote_memory *)base;
    uint64_t start = ALIGN_DOWN(address, BLOCK_BYTES), slot = hash_word(start) % BLOCKS;
    if (!start || address >= CPU_ADDRESS_END)
        return NULL;
    if (address + size > start + BLOCK_BYTES)
        return proc_read_memory(memory->tid, address, memory->straddling, size) ? memory->straddling
                                                                                : NULL;
    if (memory->addresses[slot] != start)
        memory->addresses[slot] =
            proc_read_memory(memory->tid, start, memory->blocks[slot], BLOCK_BYTES) ? start : 0;
    return memory->addresses[slot] ? memory->blocks[slot] + (address - start) : NULL;
}

struct python_memory *remote_memory_new(int tid)
{
    struct remote_memory *memory = alloc_resize(NULL, 1, sizeof *memory);
    memory->base.view = view_remote;
    memory->tid = tid;
    memset(memory->addresses, 0, sizeof memory->addresses);
    return &memory->base;
}

// 0 for a state without frames: until its thread starts, a new one names its creator.
static uint32_t tid_running_in(const struct python_layout *layout, struct python_memory *memory,
                               uint64_t thread_state)
{
    uint64_t pthread = python_read_word(memory, thread_state + layout->thread.pthread);
    return python_top_frame(layout, memory, thread_state)
               ? (uint32_t)python_read_word(memory, pthread + ABI_PTHREAD_TID_OFFSET)
               : 0;
}

uint64_t remote_thread_state(const struct python_layout *layout, struct python_memory *memory,
                             struct map *thread_states, int wanted_tid)
{
    uint64_t state = map_get(thread_states, (uint32_t)wanted_tid);
    if (state && tid_running_in(layout, memory, state) == (uint32_t)wanted_tid)
        return state;
    map_free(thread_states);
    size_t left = MOST_THREAD_STATES;
    for (uint64_t interpreter =
             python_read_word(memory, layout->runtime + layout->first_interpreter);
         interpreter && left && --left;
         interpreter = python_read_word(memory, interpreter + layout->interpreter.next)) {
        for (state = python_read_word(memory, interpreter + layout->interpreter.first_thread);
             state && left; state = python_read_word(memory, state + layout->thread.next), left--) {
            // Both lists begin with the newest, which is the innermost where a thread has several.
            uint32_t tid = tid_running_in(layout, memory, state);
            if (tid && !map_get(thread_states, tid))
                map_put(thread_states, tid, state);
        }
    }
    return map_get(thread_states, (uint32_t)wanted_tid);
}

static uint64_t name_frame(struct python_walk *walk, const struct python_frame *frame)
{
    struct remote_reading *reading = (struct remote_reading *)walk;
    struct python_code code;
    char name[WIRE_NAME_MAX_BYTES];
    if (!python_code_read(walk->layout, walk->memory, frame, reading->code_type, &code))
        return PYTHON_NO_FRAME;
    reading->code_type = code.type;
    if (python_code_is_shim(walk->layout, &code))
        return PYTHON_HIDDEN_FRAME;
    if (!python_code_name(walk->layout, walk->memory, frame, &code, name))
        return PYTHON_NO_FRAME;
    return reading->thread->take(reading->thread->context, name,
                                 python_code_line(walk->layout, walk->memory, frame, &code));
}

bool remote_frames_insert(const struct remote_frames *thread, struct unwind_target *target,
                          struct mixed_stack *stack)
{
    SCOPED_MEMORY struct python_memory *memory = remote_memory_new(thread->tid);
    struct remote_reading reading = {
        .walk = {.layout = thread->layout, .memory = memory, .name = name_frame}, .thread = thread};
    uint64_t state =
        remote_thread_state(thread->layout, memory, thread->thread_states, thread->tid);
    return !state || python_insert_frames(&reading.walk, state, target, stack);
}
