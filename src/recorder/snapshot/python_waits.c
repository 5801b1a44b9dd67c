#include "recorder/snapshot/python_waits.h"

#include "bare/text.h"
#include "recorder/python/interpreter.h"
#include "recorder/python/lock_source.h"
#include "recorder/python/remote_frames.h"
#include "recorder/python/running_frames.h"
#include "recorder/snapshot/holders.h"
#include "unwind/python/objects.h"

// The positions of fields after an object's head.
enum {
    LOCK_SEMAPHORE = 0, // from 3.13 on, the PyMutex itself
    RLOCK_OWNER = 1,
    METHOD_SELF = 1, // of a built-in method
    WEAKREF_OBJECT = 0,
};

// A module with more globals than this is generated, and has no locks among them.
#define MOST_GLOBALS 4096
// How far the GIL's last holder lies before its conditions and mutexes.
#define GIL_WORDS 24
// How far a thread's pthread_t lies before the event that its joiners wait for.
#define HANDLE_WORDS 6
// How much of a thread state is searched for the lock that its end releases.
#define THREAD_STATE_WORDS 32

struct python_reading {
    const struct python_layout *layout;
    struct python_memory *memory;
    struct map *thread_states;
};

static void python_reading_free(struct python_reading *python)
{
    free(python->memory);
}

static bool python_reading_begin(struct python_reading *python,
                                 const struct process_reading *reading, int tid)
{
    struct image_python *image = python_of(reading->out, reading->process);
    if (image)
        *python = (struct python_reading){.layout = &image->layout,
                                          .memory = remote_memory_new(tid),
                                          .thread_states = &image->thread_states};
    return image;
}

static uint64_t state_of_thread(const struct python_reading *python,
                                const struct thread_look *thread)
{
    return remote_thread_state(python->layout, python->memory, python->thread_states,
                               thread->own_tid);
}

static bool has_type(const struct python_reading *python, uint64_t object, const char *name)
{
    uint64_t type = object
                        ? python_read_word(python->memory,
                                           object + python->layout->object_bytes - sizeof(uint64_t))
                        : 0;
    return type && python_type_has_name(python->layout, python->memory, type, name);
}

static uint64_t field(const struct python_reading *python, uint64_t object, size_t position)
{
    return python_field(python->layout, python->memory, object, position);
}

static bool is_rlock(const struct python_reading *python, uint64_t object)
{
    return has_type(python, object, "_thread.RLock");
}

// A `with` statement keeps its lock on the frame's stack: as a bound __exit__, or from 3.14 itself.
static uint64_t object_in_slot(const struct python_reading *python, uint64_t slot)
{
    uint64_t object = python_untagged(python_read_word(python->memory, slot));
    return has_type(python, object, "builtin_function_or_method")
               ? field(python, object, METHOD_SELF)
               : object;
}

// A thread that waits for a PyMutex sleeps on a semaphore of its own, which follows that address.
static uint64_t parked_address(const struct python_reading *python, uint64_t semaphore)
{
    return python->layout->minor >= 13
               ? python_read_word(python->memory, semaphore - sizeof(uint64_t))
               : 0;
}

static uint64_t find_awaited_lock(const struct python_reading *python,
                                  const struct running_frame *frame, uint64_t semaphore)
{
    uint64_t mutex = parked_address(python, semaphore);
    for (uint64_t slot = frame->variables; slot < frame->stack_end; slot += sizeof slot) {
        uint64_t object = object_in_slot(python, slot);
        if (object &&
            (field(python, object, LOCK_SEMAPHORE) == semaphore ||
             object + python->layout->object_bytes == mutex) &&
            (has_type(python, object, "_thread.lock") || is_rlock(python, object)))
            return object;
    }
    return 0;
}

static char *global_name(const struct python_reading *python, uint64_t globals, uint64_t object)
{
    struct python_entries entries = python_entries_of(python->layout, python->memory, globals);
    for (size_t i = 0; i < MIN(entries.count, MOST_GLOBALS); i++) {
        uint64_t place = entries.first_key + i * entries.bytes_each;
        if (python_read_word(python->memory, place + sizeof place) != object)
            continue;
        char name[LOCK_NAME_BYTES];
        python_string_append(python->layout, python->memory,
                             python_read_word(python->memory, place), name, name + sizeof name);
        return text_copy(name);
    }
    return NULL;
}

static bool is_of_threading(const struct running_frame *frame)
{
    return text_equal(text_base_name(frame->file), "threading.py");
}

// By a global that holds it, or else as the program's line spells it.
static char *lock_name(const struct python_reading *python, const running_frame_vec *frames,
                       uint64_t lock)
{
    uint64_t searched = 0;
    VEC_EACH (frame, *frames) {
        char *name = EXCHANGE(searched, frame->globals) == frame->globals
                         ? NULL
                         : global_name(python, frame->globals, lock);
        if (name)
            return name;
    }
    VEC_EACH (frame, *frames)
        if (!is_of_threading(frame))
            return lock_source_name(frame->file, frame->line);
    return NULL;
}

// Until 3.12, a thread's state has a weak reference to a lock that is released when it ends.
static uint64_t pthread_releasing(const struct process_reading *reading,
                                  const struct python_reading *python, uint64_t lock)
{
    VEC_EACH (thread, reading->look->threads) {
        uint64_t state = python->layout->minor <= 12 ? state_of_thread(python, thread) : 0;
        for (size_t i = 0; state && i < THREAD_STATE_WORDS; i++) {
            uint64_t word = python_read_word(python->memory, state + i * sizeof word);
            if (word && field(python, word, WEAKREF_OBJECT) == lock)
                return python_read_word(python->memory, state + python->layout->thread.pthread);
        }
    }
    return 0;
}

// From 3.13, a thread's handle has its pthread_t twice, shortly before the event.
static uint64_t pthread_of_handle(const struct python_reading *python,
                                  const struct thread_look *thread, uint64_t event)
{
    for (uint64_t i = 1, at = ALIGN_DOWN(event, sizeof at); event && i <= HANDLE_WORDS; i++) {
        uint64_t word = python_read_word(python->memory, at - i * sizeof at);
        if (word == python_read_word(python->memory, at - (i + 1) * sizeof at) &&
            tid_of_pthread(thread, word) > 0)
            return word;
    }
    return 0;
}

// In struct _gil_runtime_state, the state of the last holder comes before the flag `locked`.
static int gil_holder(const struct process_reading *reading, const struct python_reading *python,
                      uint64_t address)
{
    SCOPED(map_free) struct map tids = {0};
    VEC_EACH (thread, reading->look->threads)
        map_put(&tids, state_of_thread(python, thread), (uint32_t)thread->own_tid);
    for (uint64_t i = 1, at = ALIGN_DOWN(address, sizeof at); i <= GIL_WORDS; i++) {
        uint64_t state = python_read_word(python->memory, at - (i + 1) * sizeof at);
        if (state && (uint32_t)python_read_word(python->memory, at - i * sizeof at) == 1 &&
            map_get(&tids, state))
            return (int)map_get(&tids, state);
    }
    return 0;
}

static void become(struct open_wait *wait, enum wait_kind kind, const char *call, char *object)
{
    wait->kind = kind;
    wait->call = call;
    free(wait->object);
    wait->object = object;
}

static void describe_lock(const struct process_reading *reading,
                          const struct python_reading *python, struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    SCOPED(running_frames_free)
    running_frame_vec frames =
        running_frames_read(python->layout, python->memory, state_of_thread(python, thread));
    uint64_t lock = frames.count ? find_awaited_lock(python, frames.items, wait->address) : 0;
    bool is_in_threading = frames.count && is_of_threading(frames.items);
    if (lock && is_in_threading && text_equal(frames.items->name, "wait")) {
        // Conditions, events and queues wake a waiter by releasing a lock of its own.
        bool is_event = frames.count > 1 && is_of_threading(&frames.items[1]) &&
                        text_equal(frames.items[1].name, "wait");
        become(wait, WAIT_CONDITION, is_event ? "Event.wait" : "Condition.wait", NULL);
        return;
    }
    uint64_t joined = !lock
                          ? pthread_of_handle(python, thread, parked_address(python, wait->address))
                      : is_in_threading ? pthread_releasing(reading, python, lock)
                                        : 0;
    if (joined) {
        become(wait, WAIT_JOIN, "Thread.join", NULL);
        wait->address = wait->python_object = joined;
    } else if (lock) {
        char *name = lock_name(python, &frames, lock);
        become(wait, WAIT_MUTEX, is_rlock(python, lock) ? "RLock.acquire" : "Lock.acquire",
               name ? name : text_format("%p", (void *)lock));
        wait->address = wait->python_object = lock;
    }
}

void python_wait_describe(const struct process_reading *reading, struct thread_look *thread)
{
    struct open_wait *wait = &thread->wait;
    bool may_be_lock =
             wait->kind == WAIT_SEMAPHORE || (wait->kind == WAIT_FUTEX && !wait->is_published),
         may_be_gil = wait->kind == WAIT_CONDITION && !wait->is_published;
    SCOPED(python_reading_free) struct python_reading python = {0};
    if ((may_be_lock || may_be_gil) && python_reading_begin(&python, reading, thread->tid)) {
        if (may_be_lock)
            describe_lock(reading, &python, thread);
        else if (gil_holder(reading, &python, wait->address))
            wait->kind = WAIT_GIL;
    }
    if (wait->kind == WAIT_GIL) {
        become(wait, WAIT_GIL, "take_gil", text_copy("the GIL"));
        wait->flags &= ~(uint32_t)STATE_HAS_TIMEOUT; // it only wakes to ask again
    }
}

static bool has_in_slots(const struct python_reading *python, uint64_t first, uint64_t end,
                         uint64_t lock)
{
    for (uint64_t slot = first; slot < end; slot += sizeof slot)
        if (object_in_slot(python, slot) == lock)
            return true;
    return false;
}

// A call of acquire() leaves no trace, so the function's source must tell. Only a global is known
// for sure to be that lock; a thread that waits for it has it under some name in any case.
static bool has_called_acquire(const struct python_reading *python,
                               const struct running_frame *frame, const struct open_wait *wait,
                               bool waits_for_it)
{
    SCOPED(text_vec_free)
    text_vec acquired = is_of_threading(frame)
                            ? (text_vec){0}
                            : lock_source_acquired(frame->file, frame->first_line, frame->line);
    VEC_EACH (spelled, acquired) {
        const char *attribute = strrchr(*spelled, '.'), *own = strrchr(wait->object, '.');
        uint64_t global = attribute
                              ? 0
                              : python_dictionary_find(python->layout, python->memory,
                                                       frame->globals, *spelled, MOST_GLOBALS);
        if (global ? global == wait->python_object
                   : !waits_for_it &&
                         (attribute ? text_equal(attribute + 1, own ? own + 1 : wait->object)
                                    : has_in_slots(python, frame->variables, frame->stack,
                                                   wait->python_object)))
            return true;
    }
    return false;
}

static bool seems_to_hold(const struct python_reading *python, const struct thread_look *thread,
                          const struct open_wait *wait, bool by_source)
{
    SCOPED(running_frames_free)
    running_frame_vec frames =
        running_frames_read(python->layout, python->memory, state_of_thread(python, thread));
    VEC_EACH (frame, frames)
        if (by_source ? has_called_acquire(python, frame, wait,
                                           thread->wait.python_object == wait->python_object)
                      : has_in_slots(python, frame->stack, frame->held_end, wait->python_object))
            return true;
    return false;
}

// Gives an own_tid, or 0. Of those that seem to have called acquire(), only a single one counts.
static int find_lock_holder(const struct process_reading *reading,
                            const struct python_reading *python, const struct thread_look *waiter)
{
    uint64_t lock = waiter->wait.python_object;
    if (is_rlock(python, lock))
        return tid_of_pthread(waiter, field(python, lock, RLOCK_OWNER));
    VEC_EACH (thread, reading->look->threads)
        if (seems_to_hold(python, thread, &waiter->wait, false))
            return thread->own_tid;
    int acquirer = 0;
    VEC_EACH (thread, reading->look->threads)
        if (seems_to_hold(python, thread, &waiter->wait, true) &&
            EXCHANGE(acquirer, thread->own_tid))
            return 0;
    return acquirer;
}

void python_holders_find(const struct process_reading *reading)
{
    SCOPED(python_reading_free) struct python_reading python = {0};
    SCOPED(map_free) struct map holders = {0}; // by address, each plus one
    VEC_EACH (thread, reading->look->threads) {
        const struct open_wait *wait = &thread->wait;
        if ((!wait->python_object && wait->kind != WAIT_GIL) ||
            (!python.memory && !python_reading_begin(&python, reading, thread->tid)))
            continue;
        if (!map_get(&holders, wait->address)) {
            int holder = wait->kind == WAIT_GIL    ? gil_holder(reading, &python, wait->address)
                         : wait->kind == WAIT_JOIN ? tid_of_pthread(thread, wait->address)
                                                   : find_lock_holder(reading, &python, thread);
            map_put(&holders, wait->address, (uint64_t)MAX(holder, 0) + 1);
        }
        holder_add(reading, state_of(reading, thread),
                   wait->kind == WAIT_JOIN ? TARGET_ENDING : TARGET_HOLDER,
                   (int)map_get(&holders, wait->address) - 1);
    }
}
