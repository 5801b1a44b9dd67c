// The node's table of stamps; see wire/waits.h. A key names an object in every process that has it.
#pragma once
#include "bare/hash.h"
#include "sources/waits/wait.h"
#include "wire/causal.h"

static ALWAYS_INLINE struct wake_tables *wake_tables(void)
{
    return (struct wake_tables *)((char *)agent.control + WAKE_TABLES_OFFSET);
}

// What a key's number is. An address of a single process has its pid in this place.
enum key_space {
    KEY_SHARED_ADDRESS = 1,
    KEY_DATA,  // of a stream: somebody has written to it, or closed it
    KEY_SPACE, // of a stream: somebody has read from it
    KEY_FILE_LOCK,
    KEY_THREAD_END, // the key of its handle
    KEY_LAST_EXIT,  // of any process
    KEY_CREATION,   // a pid
    KEY_EXIT,       // a pid
    KEY_SIGNAL,     // the pid that it goes to
};

static inline uint64_t key_of(enum key_space space, uint64_t number)
{
    return hash_word(number ^ (uint64_t)space << 56);
}

static inline uint64_t key_of_address(uint64_t address)
{
    return hash_word(address ^ (uint64_t)agent.session->recorded_pid << 42);
}

// Processes that share memory since a fork have it at one address.
static inline uint64_t key_of_shared_address(uint64_t address)
{
    return key_of(KEY_SHARED_ADDRESS, address);
}

// `detail` is for the caller to use.
void stamp_write(uint64_t key, struct wake wake, uint64_t detail);
// Changes only that, and only if the stamp is still the calling thread's.
void stamp_set_detail(uint64_t key, uint64_t detail);
// Zeros if the key has none.
struct stamp stamp_find(uint64_t key);

static inline void stamp_now(uint64_t key)
{
    stamp_write(key, wake_now(), 0);
}

static inline struct wake stamp_read(uint64_t key, uint64_t since_ticks)
{
    struct wake wake = stamp_find(key).wake;
    return wake.ticks >= since_ticks ? wake : (struct wake){0};
}
