// What sources keep about a thread or the process. The core only provides the room: each macro
// registers a key in a linker section, and defines `name` as the function that gives a `type *`.
//
//   macro                  function       zeroed at first, and     for
//   THREAD_STATE           name(thread)   after a fork or attach   most things; made on first use
//   PROCESS_STATE          name()         after a fork or attach   likewise
//   THREAD_FIELD           name(thread)   never again              a few words; always there
//   THREAD_SESSION_FIELD   name()         after a fork or attach   likewise, one step from TLS
//   PROCESS_FIELD          name()         after a fork or attach   likewise
//
// The first two give NULL without memory. Threads that are not recorded share one set of
// THREAD_SESSION_FIELDs.
#pragma once
#include "agent/threads/thread.h"

enum state_room { ROOM_THREAD_STATES, ROOM_THREAD, ROOM_THREAD_SESSION, ROOM_PROCESS, STATE_ROOMS };

struct __attribute__((aligned(16))) state_key {
    size_t offset; // in its room
    uint32_t bytes;
    enum state_room room;
};

// Gives each key its offset, before any hook is placed.
void state_lay_out(void);

void *thread_state_make(struct thread *thread, size_t offset, size_t size);

static ALWAYS_INLINE struct thread_state *thread_state_at(const struct thread *thread,
                                                          size_t offset)
{
    return (struct thread_state *)((char *)thread->session->states + offset);
}

// A field that a header's inline functions use is declared there, and defined in one file.
#define DECLARE_KEY(name, room, bytes)                     \
    enum { name##_room = (room), name##_bytes = (bytes) }; \
    extern __attribute__((visibility("hidden"))) struct state_key name##_key
#define DEFINE_FIELD(name)                                                                    \
    struct state_key name##_key __attribute__((used, section("state_keys"), aligned(16))) = { \
        .bytes = name##_bytes, .room = (enum state_room)name##_room}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses
#define DECLARE_FIELD(type, name, room, parameters, base) \
    DECLARE_KEY(name, room, sizeof(type));                \
    static UNUSED ALWAYS_INLINE type *name parameters     \
    {                                                     \
        return (type *)((base) + name##_key.offset);      \
    }                                                     \
    _Static_assert(_Alignof(type) <= sizeof(uint64_t), "fields are aligned to words")

#define DECLARE_THREAD_FIELD(type, name) \
    DECLARE_FIELD(type, name, ROOM_THREAD, (struct thread * thread), thread->fields)
#define DECLARE_THREAD_SESSION_FIELD(type, name) \
    DECLARE_FIELD(type, name, ROOM_THREAD_SESSION, (void), this_thread_session->fields)

#define THREAD_FIELD(type, name)      \
    DECLARE_THREAD_FIELD(type, name); \
    DEFINE_FIELD(name)
#define THREAD_SESSION_FIELD(type, name)      \
    DECLARE_THREAD_SESSION_FIELD(type, name); \
    DEFINE_FIELD(name)
#define PROCESS_FIELD(type, name)                                           \
    DECLARE_FIELD(type, name, ROOM_PROCESS, (void), agent.session->fields); \
    DEFINE_FIELD(name)

// `name##_if_made` never makes it.
#define THREAD_STATE(type, name)                                                                   \
    DECLARE_KEY(name, ROOM_THREAD_STATES, sizeof(struct thread_state));                            \
    static UNUSED ALWAYS_INLINE type *name##_if_made(const struct thread *thread)                  \
    {                                                                                              \
        return thread_state_at(thread, name##_key.offset)->in_use;                                 \
    }                                                                                              \
    static UNUSED ALWAYS_INLINE type *name(struct thread *thread)                                  \
    {                                                                                              \
        type *state = name##_if_made(thread);                                                      \
        return LIKELY(state) ? state : thread_state_make(thread, name##_key.offset, sizeof(type)); \
    }                                                                                              \
    DEFINE_FIELD(name)

#define PROCESS_STATE(type, name)                                                       \
    DECLARE_FIELD(void *, name##_pointer, ROOM_PROCESS, (void), agent.session->fields); \
    static ALWAYS_INLINE type *name(void)                                               \
    {                                                                                   \
        return memory_get_or_map(name##_pointer(), sizeof(type));                       \
    }                                                                                   \
    DEFINE_FIELD(name##_pointer)
// NOLINTEND(bugprone-macro-parentheses)
