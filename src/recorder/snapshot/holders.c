#include "recorder/snapshot/holders.h"

#include <pthread.h>

#include "arch/abi.h"
#include "bare/lock_sites.h"
#include "base/files.h"
#include "recorder/process/procfs.h"

enum { MUTEX_IS_SHARED = 128, RWLOCK_READER_SHIFT = 3 };

// With more candidates than this, a wait for any of them is one for any thread of the process.
#define MOST_NAMED_CANDIDATES 16

struct glibc_barrier {
    uint32_t arrivals, current_round, count;
    int32_t is_shared;
};

static void add_thread(const struct process_reading *reading, struct thread_state *waiter,
                       enum target_role role, const struct thread_look *thread)
{
    VEC_PUSH(waiter->targets, {.role = role,
                               .pid = reading->look->pid,
                               .tid = thread->tid,
                               .has_ended = thread->activity == THREAD_ENDED});
}

void holder_add(const struct process_reading *reading, struct thread_state *waiter,
                enum target_role role, int own_tid)
{
    if (own_tid <= 0)
        return;
    VEC_EACH (thread, reading->look->threads) {
        if (thread->own_tid == own_tid) {
            add_thread(reading, waiter, role, thread);
            return;
        }
    }
    // It may have started since the threads were listed.
    struct proc_stat stat;
    VEC_PUSH(waiter->targets,
             {.role = role,
              .pid = reading->look->pid,
              .tid = own_tid,
              .has_ended = !proc_read_stat(reading->scratch, reading->look->pid, own_tid, &stat)});
}

int tid_of_pthread(const struct thread_look *reader, uint64_t pthread)
{
    int tid;
    return pthread &&
                   proc_read_memory(reader->tid, pthread + ABI_PTHREAD_TID_OFFSET, &tid, sizeof tid)
               ? tid
               : 0;
}

static void add_owner(const struct process_reading *reading, struct thread_state *waiter, int tid,
                      bool is_shared)
{
    int pid = is_shared && tid > 0 && !reading->process->has_own_pid_namespace
                  ? (int)proc_field(file_text(reading->scratch, "/proc/%d/status", tid), "Tgid:")
                  : 0;
    if (pid)
        VEC_PUSH(waiter->targets, {.role = TARGET_HOLDER, .pid = pid, .tid = tid});
    else
        holder_add(reading, waiter, TARGET_HOLDER, tid);
}

static void find_mutex_owner(const struct process_reading *reading,
                             const struct thread_look *thread)
{
    pthread_mutex_t mutex;
    if (proc_read_memory(thread->tid, thread->wait.address, &mutex, sizeof mutex))
        add_owner(reading, state_of(reading, thread), mutex.__data.__owner,
                  mutex.__data.__kind & MUTEX_IS_SHARED);
}

static bool may_hold_for_reading(const struct thread_look *thread, uint64_t lock)
{
    uint64_t site;
    return thread->published.lock_sites &&
           proc_read_memory(thread->tid,
                            thread->published.lock_sites +
                                lock_hash(lock) % LOCK_SITES * sizeof site,
                            &site, sizeof site) &&
           lock_site_is_of(site, lock) && site & LOCK_SITE_READS;
}

// The lock only counts its readers. Threads note the locks that they take, but releasing a lock
// that nobody waits for leaves the note, so there may be more candidates than readers.
static void find_readers(const struct process_reading *reading, const struct thread_look *thread,
                         size_t readers)
{
    struct thread_state *state = state_of(reading, thread);
    VEC_EACH (other, reading->look->threads)
        if (other != thread && may_hold_for_reading(other, thread->wait.address))
            add_thread(reading, state, TARGET_HOLDER, other);
    if (state->targets.count < readers && may_hold_for_reading(thread, thread->wait.address))
        add_thread(reading, state, TARGET_HOLDER, thread);
    state->flags |= state->targets.count > readers ? STATE_NEEDS_ANY : 0;
}

static void find_rwlock_holders(const struct process_reading *reading,
                                const struct thread_look *thread)
{
    pthread_rwlock_t lock;
    if (!proc_read_memory(thread->tid, thread->wait.address, &lock, sizeof lock))
        return;
    size_t readers = lock.__data.__readers >> RWLOCK_READER_SHIFT;
    if (lock.__data.__cur_writer)
        add_owner(reading, state_of(reading, thread), lock.__data.__cur_writer,
                  lock.__data.__shared);
    else if (readers && !lock.__data.__shared)
        find_readers(reading, thread, readers);
}

static int joined_tid(const struct thread_look *thread)
{
    const struct open_wait *wait = &thread->wait;
    // Without a wrapper, only the futex is known. Its value is the other thread's id.
    return wait->is_published ? tid_of_pthread(thread, wait->address)
                              : (int)wait->system_call.arguments[2];
}

static bool waits_alike(const struct thread_look *a, const struct thread_look *b)
{
    return a->wait.kind == b->wait.kind && a->wait.address == b->wait.address;
}

// A barrier knows only how many are to come. A thread that joins others is no member, as a rule.
static void find_absent_from_barrier(const struct process_reading *reading,
                                     const struct thread_look *thread)
{
    struct thread_state *state = state_of(reading, thread);
    struct glibc_barrier barrier;
    if (!proc_read_memory(
            thread->tid,
            thread->wait.address -
                (thread->wait.is_published ? 0 : offsetof(struct glibc_barrier, current_round)),
            &barrier, sizeof barrier) ||
        barrier.is_shared || !barrier.count)
        return;
    size_t missing = barrier.count - barrier.arrivals % barrier.count;
    for (int joins = 0; joins < 2 && state->targets.count < missing; joins++)
        VEC_EACH (other, reading->look->threads)
            if (!waits_alike(other, thread) && (other->wait.kind == WAIT_JOIN) == joins &&
                other->activity != THREAD_ENDED)
                add_thread(reading, state, TARGET_ABSENT, other);
    if (state->targets.count <= missing)
        return;
    state->flags |= STATE_NEEDS_ANY;
    if (state->targets.count > MOST_NAMED_CANDIDATES) {
        state->targets.count = 1;
        state->targets.items->tid = 0;
    }
}

static bool has_arrived(const struct thread_look *thread)
{
    return thread->wait.kind == WAIT_OMP_BARRIER || thread->wait.kind == WAIT_OMP_IDLE;
}

// A worker's wait at a region's end turns into idleness unnoticed, once the last has come.
static void find_absent_from_team(const struct process_reading *reading,
                                  const struct thread_look *thread)
{
    struct thread_state *state = state_of(reading, thread);
    uint16_t team = thread->published.omp_team;
    VEC_EACH (other, reading->look->threads)
        if (team && other->published.omp_team == team && !has_arrived(other) &&
            !(other->wait.kind == WAIT_OMP_TASK && thread->wait.kind == WAIT_OMP_TASK))
            add_thread(reading, state, TARGET_ABSENT, other);
    if (thread->wait.kind == WAIT_OMP_TASK)
        state->flags |= STATE_NEEDS_ANY;
    if (thread->wait.kind == WAIT_OMP_IDLE && state->targets.count) {
        state->kind = WAIT_OMP_BARRIER;
        state->call = wait_kind_name(WAIT_OMP_BARRIER);
    }
}

static void find_openmp_owner(const struct process_reading *reading,
                              const struct thread_look *thread)
{
    struct lock_owner owner;
    if (thread->published.omp_lock != thread->wait.address ||
        !proc_read_memory(thread->tid, thread->published.omp_owner, &owner, sizeof owner) ||
        owner.lock != thread->wait.address || !owner.session)
        return;
    VEC_EACH (other, reading->look->threads)
        if (other->published.session == owner.session)
            add_thread(reading, state_of(reading, thread), TARGET_HOLDER, other);
}

static void find_targets(const struct process_reading *reading, const struct thread_look *thread)
{
    switch (thread->wait.kind) {
    case WAIT_MUTEX:
        if (!thread->wait.python_object)
            find_mutex_owner(reading, thread);
        break;
    case WAIT_RWLOCK:
        find_rwlock_holders(reading, thread);
        break;
    case WAIT_JOIN:
        if (!thread->wait.python_object)
            holder_add(reading, state_of(reading, thread), TARGET_ENDING, joined_tid(thread));
        break;
    case WAIT_BARRIER:
        find_absent_from_barrier(reading, thread);
        break;
    case WAIT_OMP_BARRIER:
    case WAIT_OMP_IDLE:
    case WAIT_OMP_TASK:
        find_absent_from_team(reading, thread);
        break;
    case WAIT_OMP_LOCK:
        find_openmp_owner(reading, thread);
        break;
    default:
        break;
    }
}

void holders_find(const struct process_reading *reading)
{
    VEC_EACH (thread, reading->look->threads)
        find_targets(reading, thread);
}
