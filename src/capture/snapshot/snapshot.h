// What every thread of a node is doing at one moment, and whom it waits for.
//
// The recorder keeps its newest snapshot in a file beside the capture (status_file.h), and at its
// end puts the last one into the capture. Both hold it as items of a catalog.
#pragma once
#include "bare/waits.h"
#include "capture/catalog.h"

// Captures hold these numbers, so the lists only grow at their ends.
enum thread_activity {
    THREAD_UNKNOWN, // the system does not tell
    THREAD_RUNNING, // or ready to; with a wait's kind, it spins in that wait
    THREAD_SLEEPING,
    THREAD_UNINTERRUPTIBLE, // mostly for a disk or a file server
    THREAD_STOPPED,         // by a signal or a debugger
    THREAD_ENDED,
    THREAD_ACTIVITIES,
};

enum {
    STATE_NEEDS_ANY = 1,      // one of its targets can end the wait; otherwise it needs all
    STATE_HAS_TIMEOUT = 2,    // the call will return by itself
    STATE_AWAITS_INPUT = 4,   // from a terminal, or a connection to accept
    STATE_PROGRESSED = 8,     // since the snapshot before, it has computed or ended a wait
    STATE_STACK_IS_CUT = 16,  // its outer frames are missing
    STATE_STACK_SAMPLED = 32, // the stack is that of its latest sample
};

enum target_role {
    TARGET_HOLDER, // of the lock
    TARGET_ENDING, // the thread or child that is to end
    TARGET_PEER,   // has the other end of the pipe, or is to send or receive the message
    TARGET_ABSENT, // has not reached the barrier or collective
    TARGET_ROLES,
};

// A thread or process of the same node, or else ranks.
struct wait_target {
    enum target_role role;
    int pid, tid; // with no tid, any thread of the process but the one that waits
    uint32_t first_rank, rank_count;
    bool has_ended; // so it will never end the wait
};

// Texts are never NULL, and last as long as the snapshot.
struct thread_state {
    int pid, tid;
    uint32_t rank, ranks; // no ranks if its process is in no job
    uint32_t track;       // in the node's capture
    const char *program, *name;
    enum thread_activity activity;
    uint32_t flags;
    enum wait_kind kind;  // WAIT_UNKNOWN also if it does not wait
    const char *call;     // "pthread_mutex_lock", "read"
    const char *object;   // "cache_lock", "/data/x", "peer 3, tag 7"
    uint64_t address;     // of the lock; or the pipe's inode
    uint64_t since_ns;    // when the wait began, or was first seen; 0 if there is none
    uint64_t progress_ns; // when it was last seen to make progress, or else its start
    uint32_t stack;       // in the snapshot's catalog
    VEC(struct wait_target) targets;
};

// What a source such as MPI has published about a thread, or with no tid about a process: an open
// call, a request, or a group and how far it has got. Only that source's analysis interprets it.
struct source_state {
    int pid, tid;
    uint32_t kind, flags;
    const char *name, *text;
    int64_t peer, tag;
    uint64_t group, number, since_ns;
};

enum snapshot_kind {
    SNAPSHOT_NONE,      // the node has none
    SNAPSHOT_LIVE,      // its recorder has just answered, or has written it lately
    SNAPSHOT_STALE,     // its recorder does not answer, or was killed
    SNAPSHOT_LAST,      // from before the run's end
    SNAPSHOT_CANCELLED, // from before the signal that ended the run
};

struct snapshot {
    enum snapshot_kind kind;
    const char *host;
    uint64_t ns, calendar_ns; // its moment by the capture's clock, like all its times, and by date
    uint64_t start_ns;        // of the recording
    uint64_t request;         // the last that its recorder had seen; see status_file.h
    VEC(struct thread_state) threads; // sorted by pid and tid
    VEC(struct source_state) sources;
    const struct catalog *catalog; // of its stacks
    struct catalog *own_catalog;   // the same, if the snapshot is to free it
    struct strings texts;
};

// One for each node.
typedef VEC(struct snapshot) snapshot_vec;

// A copy of `text` that the snapshot owns. NULL gives "".
static inline const char *snapshot_text(struct snapshot *snapshot, const char *text)
{
    return strings_text(&snapshot->texts, strings_add(&snapshot->texts, text));
}

// The new thread has empty texts. Call snapshot_sort after the last.
struct thread_state *snapshot_add_thread(struct snapshot *snapshot, int pid, int tid);
void snapshot_sort(struct snapshot *snapshot);
// With no tid, the process's first thread, which its others follow. NULL if there is none.
const struct thread_state *snapshot_find(const struct snapshot *snapshot, int pid, int tid);

// Adds it to a catalog that has none, with copies of its stacks if they lie in another.
void snapshot_store(const struct snapshot *snapshot, struct catalog *catalog);
// The one in a settled catalog, which must outlast it. Without one, its kind is SNAPSHOT_NONE.
void snapshot_load(struct snapshot *snapshot, const struct catalog *catalog);

void snapshot_free(struct snapshot *snapshot);
void snapshots_free(snapshot_vec *snapshots);
