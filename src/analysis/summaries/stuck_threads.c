#include "analysis/summaries/stuck_threads.h"

#include "capture/snapshot/snapshot.h"

// A wait that the run's end cuts short sooner than this may have been about to end.
#define SHORTEST_STUCK_NS (100 * NS_PER_MS)

static bool is_for_holder(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_SPINLOCK ||
           kind == WAIT_FILE_LOCK || kind == WAIT_OMP_LOCK || kind == WAIT_GIL;
}

// Threads wait for work on conditions, semaphores, barriers and pipes too.
static bool is_never_for_work(enum wait_kind kind)
{
    return is_for_holder(kind) || kind == WAIT_JOIN || kind == WAIT_PIPE_WRITE ||
           kind == WAIT_OMP_BARRIER;
}

struct map stuck_threads(const struct catalog *catalog, const struct totals *totals)
{
    struct map stuck = {0};
    VEC_EACH (waiting, totals->waits)
        if (waiting->unfinished_ns >= SHORTEST_STUCK_NS &&
            is_never_for_work((enum wait_kind)waiting->kind))
            map_put(&stuck, waiting->track, 1);
    SCOPED(snapshot_free) struct snapshot last;
    snapshot_load(&last, catalog);
    VEC_EACH (thread, last.threads) {
        // A run that ended by itself has got over its other waits.
        bool is_stuck = last.kind == SNAPSHOT_CANCELLED
                            ? thread->kind != WAIT_PIPE_READ || thread->tid == thread->pid
                            : is_for_holder(thread->kind) &&
                                  thread->since_ns < last.start_ns + (last.ns - last.start_ns) / 2;
        if (!is_stuck || !thread->targets.count)
            continue;
        map_put(&stuck, thread->track, 1);
        VEC_EACH (target, thread->targets) {
            const struct thread_state *awaited =
                target->tid ? snapshot_find(&last, target->pid, target->tid) : NULL;
            if (awaited)
                map_put(&stuck, awaited->track, 1);
        }
    }
    return stuck;
}
