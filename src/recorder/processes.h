// The lives of recorded processes and threads.
#pragma once
#include "recorder/state.h"

struct process *process_find(const struct recorder *recorder, int pid);
// The known process with that id, or else a new one.
struct process *process_expect(struct recorder *recorder, int pid, uint64_t ns);
uint32_t process_track(struct recorder *recorder, struct process *process);
void process_emit(struct recorder *recorder, struct process *process, const struct event *event);
void process_announce_exec(struct process *process, const char *path, enum loadable verdict);

// Gives it a new address space, with the arena in `arena_fd`.
bool process_begin_image(struct recorder *recorder, struct process *process,
                         const struct hello *hello, int arena_fd, uint64_t arena_bytes);
// Reads what is left of it.
void process_end(struct recorder *recorder, struct process *process);
// Ends those that are gone, or with `all` every one, and forgets them.
void processes_reap(struct recorder *recorder, bool all);

struct traced_thread *thread_for_block(struct recorder *recorder, struct process *process,
                                       const struct block *block);

static inline struct stream *thread_stream(struct traced_thread *thread, unsigned lane)
{
    if (!thread->streams[lane])
        thread->streams[lane] = stream_open(thread->track);
    return thread->streams[lane];
}

void thread_emit(struct recorder *recorder, struct traced_thread *thread, unsigned lane,
                 const struct event *event);
void threads_reap(struct recorder *recorder, struct process *process);

const char *loadable_text(enum loadable verdict);
