// The tool interface of OpenMP 5, as LLVM's and Intel's runtimes have it. They ask their own
// ompt_start_tool for a tool, so hooking that needs neither an exported symbol nor a variable.
#include "sources/openmp/gomp.h"
#include "sources/openmp/locks.h"
#include "sources/openmp/team.h"
#include "wire/preload.h"

// The numbers of the OpenMP specification.
enum {
    ON_PARALLEL_BEGIN = 3,
    ON_PARALLEL_END = 4,
    ON_TASK_CREATE = 5,
    ON_TASK_SCHEDULE = 6,
    ON_IMPLICIT_TASK = 7,
    ON_SYNC_REGION_WAIT = 16,
    ON_MUTEX_RELEASED = 17,
    ON_WORK = 20,
    ON_MASKED = 21,
    ON_MUTEX_ACQUIRE = 26,
    ON_MUTEX_ACQUIRED = 27,
    ON_NEST_LOCK = 28,
    ON_FLUSH = 29,
    ON_CANCEL = 30,
};
enum { SCOPE_BEGIN = 1 };
enum { TASK_IS_INITIAL = 1, TASK_IS_EXPLICIT = 4 };
enum { TASK_YIELD = 2, TASK_EARLY_FULFILL = 5, TASK_LATE_FULFILL = 6, TASK_SWITCH = 7 };
enum {
    SYNC_IMPLICIT = 2,
    SYNC_TASKWAIT = 5,
    SYNC_TASKGROUP = 6,
    SYNC_REDUCTION = 7,
    SYNC_END_OF_REGION = 9
};
enum {
    WORK_SECTIONS = 2,
    WORK_SINGLE = 3,
    WORK_NOT_SINGLE = 4,
    WORK_WORKSHARE = 5,
    WORK_DISTRIBUTE = 6,
    WORK_TASKLOOP = 7,
    WORK_SCOPE = 8
};
enum {
    MUTEX_TEST = 2,
    MUTEX_TEST_NEST = 4,
    MUTEX_CRITICAL = 5,
    MUTEX_ATOMIC = 6,
    MUTEX_ORDERED = 7
};

// The runtime keeps one word for us with each region and task. A region's is the address of its
// directive, below its team's number. A task's is that address too, with these flags.
#define TEAM_SHIFT 52
#define ADDRESS_MASK ((UINT64_C(1) << TEAM_SHIFT) - 1)
#define TASK_EXPLICIT (UINT64_C(1) << 63)
#define TASK_RUNNING (UINT64_C(1) << 62)
#define TASK_IMPLICIT_ENDED (UINT64_C(1) << 61)
#define TASK_FLAGS (TASK_EXPLICIT | TASK_RUNNING | TASK_IMPLICIT_ENDED)

static uint64_t inside_call(uint64_t return_address)
{
    return excess(return_address, 1);
}

static void on_parallel_begin(UNUSED void *task, UNUSED void *frame, uint64_t *region,
                              UNUSED unsigned threads, UNUSED int flags, uint64_t caller)
{
    struct thread *thread = thread_current();
    unsigned team = team_number_for(caller ^ (uintptr_t)thread << 16);
    *region = caller | (uint64_t)team << TEAM_SHIFT;
    if (thread)
        region_begin(thread, inside_call(caller), team);
}

static void on_parallel_end(void)
{
    if (thread_current())
        region_end(thread_recorded());
}

// The end of a worker's implicit task is only reported when it is woken for the next region, so we
// end the task as the worker reaches the final barrier.
static void on_implicit_task(int scope, const uint64_t *region, uint64_t *task, unsigned threads,
                             unsigned number, int flags)
{
    struct thread *thread = flags & TASK_IS_INITIAL ? NULL : thread_current();
    if (thread && scope == SCOPE_BEGIN) {
        *task = *region & ADDRESS_MASK;
        implicit_task_begin(thread, inside_call(*task), (unsigned)(*region >> TEAM_SHIFT), number,
                            threads);
    } else if (thread && task && !(*task & TASK_IMPLICIT_ENDED)) {
        implicit_task_end(thread);
    }
}

static void end_construct(struct thread *thread)
{
    if (thread && span_innermost_kind(thread) == SPAN_WORKSHARE)
        span_pop(thread, SPAN_WORKSHARE);
}

static void on_sync_wait(int kind, int scope, UNUSED void *region, uint64_t *task, uint64_t caller)
{
    struct thread *thread = thread_current();
    if (!thread || !task || *task & TASK_IMPLICIT_ENDED)
        return;
    if (scope != SCOPE_BEGIN) {
        synchronization_end(thread);
    } else if (kind == SYNC_END_OF_REGION ||
               (kind == SYNC_IMPLICIT && (!caller || caller == *task))) {
        *task |= TASK_IMPLICIT_ENDED;
        implicit_task_end(thread);
    } else {
        // In code from GCC a single has no end of its own, and no construct can hold a barrier.
        bool is_barrier = kind != SYNC_TASKWAIT && kind != SYNC_TASKGROUP && kind != SYNC_REDUCTION;
        if (is_barrier)
            end_construct(thread);
        synchronization_begin(thread,
                              kind == SYNC_TASKWAIT    ? OPENMP_NAME("omp taskwait")
                              : kind == SYNC_TASKGROUP ? OPENMP_NAME("omp taskgroup")
                              : kind == SYNC_REDUCTION ? OPENMP_NAME("omp reduction")
                                                       : OPENMP_NAME("omp barrier"),
                              is_barrier ? TEAM_AT_BARRIER : TEAM_AT_TASKWAIT, caller);
    }
}

static void mark_construct(int scope, const char *name)
{
    struct thread *thread = thread_current();
    if (thread && scope == SCOPE_BEGIN)
        span_push(thread, SPAN_WORKSHARE, name_intern(NAME_OPENMP, name), NULL);
    else
        end_construct(thread);
}

// Loops have several numbers, one for each schedule.
static void on_work(unsigned kind, int scope)
{
    static const char *const names[] = {
        [WORK_SECTIONS] = "omp sections",   [WORK_SINGLE] = "omp single",
        [WORK_WORKSHARE] = "omp workshare", [WORK_DISTRIBUTE] = "omp distribute",
        [WORK_TASKLOOP] = "omp taskloop",   [WORK_SCOPE] = "omp scope"};
    // Worksharing constructs do not nest, so a single from GCC that has no barrier ends here.
    if (scope == SCOPE_BEGIN && kind != WORK_TASKLOOP)
        end_construct(thread_current());
    if (kind != WORK_NOT_SINGLE)
        mark_construct(scope, kind < COUNT_OF(names) && names[kind] ? names[kind] : "omp for");
}

static void on_masked(int scope)
{
    mark_construct(scope, "omp masked");
}

static void on_task_create(UNUSED void *parent, UNUSED void *frame, uint64_t *task, int flags,
                           UNUSED int has_dependences, uint64_t caller)
{
    *task = flags & TASK_IS_EXPLICIT ? caller | TASK_EXPLICIT : 0;
    if (*task && thread_recorded())
        task_made(thread_recorded());
}

// A task that is switched away from stays open beneath the next, unless the thread goes back to one
// that was running: that is how an untied task ends one of its parts.
static void on_task_schedule(uint64_t *prior, int status, uint64_t *next)
{
    struct thread *thread = thread_current();
    if (!thread || status == TASK_LATE_FULFILL || status == TASK_EARLY_FULFILL)
        return;
    bool starts_next = next && (*next & (TASK_EXPLICIT | TASK_RUNNING)) == TASK_EXPLICIT &&
                       (status == TASK_SWITCH || status == TASK_YIELD);
    if (starts_next) {
        *next |= TASK_RUNNING;
        task_begin(thread, inside_call(*next & ~TASK_FLAGS));
    } else if (prior && *prior & TASK_RUNNING) {
        *prior &= ~TASK_RUNNING;
        task_end(thread);
    }
}

static enum lock_kind lock_kind_of(int kind)
{
    return kind == MUTEX_CRITICAL  ? KIND_OMP_CRITICAL
           : kind == MUTEX_ATOMIC  ? KIND_OMP_ATOMIC
           : kind == MUTEX_ORDERED ? KIND_OMP_ORDERED
                                   : KIND_OMP_LOCK;
}

static void on_mutex_acquire(int kind, UNUSED unsigned hint, UNUSED unsigned implementation,
                             uint64_t lock, uint64_t caller)
{
    struct thread *thread = thread_current();
    if (thread && (kind == MUTEX_TEST || kind == MUTEX_TEST_NEST))
        openmp_lock_tested(thread, lock, caller);
    else if (thread)
        openmp_lock_wanted(thread, lock_kind_of(kind), lock, caller);
}

static void on_mutex_acquired(UNUSED int kind, uint64_t lock)
{
    if (thread_current())
        openmp_lock_acquired(thread_recorded(), lock);
}

static void on_nest_lock(int scope, uint64_t lock)
{
    if (scope == SCOPE_BEGIN)
        on_mutex_acquired(0, lock);
    else
        openmp_lock_released(KIND_OMP_LOCK, lock);
}

static void on_mutex_released(int kind, uint64_t lock)
{
    openmp_lock_released(lock_kind_of(kind), lock);
}

static void mark_moment(const char *name)
{
    struct thread *thread = thread_if_recording();
    if (thread && slice_is_affordable(thread, ticks_now()))
        emit(thread, RECORD_INSTANT, name_intern(NAME_OPENMP, name), NULL);
}

static void on_flush(void)
{
    mark_moment("omp flush");
}

static void on_cancel(void)
{
    mark_moment("omp cancel");
}

static int initialize(void *(*look_up)(const char *))
{
    static void *const callbacks[] = {
        [ON_PARALLEL_BEGIN] = (void *)on_parallel_begin,
        [ON_PARALLEL_END] = (void *)on_parallel_end,
        [ON_TASK_CREATE] = (void *)on_task_create,
        [ON_TASK_SCHEDULE] = (void *)on_task_schedule,
        [ON_IMPLICIT_TASK] = (void *)on_implicit_task,
        [ON_SYNC_REGION_WAIT] = (void *)on_sync_wait,
        [ON_MUTEX_RELEASED] = (void *)on_mutex_released,
        [ON_WORK] = (void *)on_work,
        [ON_MASKED] = (void *)on_masked,
        [ON_MUTEX_ACQUIRE] = (void *)on_mutex_acquire,
        [ON_MUTEX_ACQUIRED] = (void *)on_mutex_acquired,
        [ON_NEST_LOCK] = (void *)on_nest_lock,
        [ON_FLUSH] = (void *)on_flush,
        [ON_CANCEL] = (void *)on_cancel,
    };
    int (*set_callback)(unsigned, void *) = (int (*)(unsigned, void *))look_up("ompt_set_callback");
    for (unsigned event = 0; set_callback && event < COUNT_OF(callbacks); event++)
        if (callbacks[event])
            set_callback(event, callbacks[event]);
    return set_callback != NULL;
}

static void finalize(void)
{
}

// A runtime has room for one tool, and the program's own comes first.
HOOK_EVERY_COPY(ompt_start_tool, .modules = "libomp.\0libomp-\0libomp5\0libiomp5\0libgomp\0",
                .wanted = &agent.options.openmp)
{
    static struct {
        void *initialize, *finalize;
        uint64_t data;
    } ours = {.initialize = (void *)initialize, .finalize = (void *)finalize};
    long theirs = hook_call_original(call);
    if (gomp_is_hooked(call))
        return theirs;
    const char *named = preload_find(agent.environment, "OMP_TOOL_LIBRARIES=");
    if (!theirs && !(named && *named))
        return (long)&ours;
    session_count(FAILURE_OPENMP_TOOL);
    return theirs;
}
