// GCC's runtime has no tool interface, so the calls that the compiler makes to it are hooked.
#include "sources/openmp/gomp.h"

#include "agent/patching/modules.h"
#include "arch/agent/openmp_thunks.h"
#include "bare/hash.h"
#include "sources/openmp/locks.h"
#include "sources/openmp/team.h"

// Conda gives this name to LLVM's runtime, which has the same functions, but reports by itself.
#define IN_GOMP \
    .modules = "libgomp\0", .unless = "__kmpc_fork_call", .wanted = &agent.options.openmp
#define IS_TASK (UINT64_C(1) << 63)

__attribute__((visibility("hidden"))) extern const char body_thunks[];
__attribute__((visibility("hidden"))) void gomp_run_body(void *data, unsigned number);

LOCATE_EVERY_COPY(omp_get_thread_num, IN_GOMP);
LOCATE_EVERY_COPY(omp_get_num_threads, IN_GOMP);

static uint64_t bodies[BODY_THUNKS];
// For a region's body, these functions in the copy of the runtime that runs it.
static struct team_queries {
    const struct hook *thread_num, *num_threads;
} queries[BODY_THUNKS];

bool gomp_is_hooked(const struct hook_call *call)
{
    return hook_in_same_copy(call->copy, &hook_omp_get_thread_num);
}

static bool is_thunk(long function)
{
    return (uintptr_t)function - (uintptr_t)body_thunks < BODY_THUNKS * BODY_THUNK_BYTES;
}

static long thunk_for(long function, uint64_t flags)
{
    uint64_t body = (uint64_t)function | flags;
    for (size_t i = 0; i < BODY_THUNKS / 8 && !is_thunk(function); i++) {
        size_t number = (hash_word(body) + i) % BODY_THUNKS;
        uint64_t seen = LOAD(bodies[number]);
        if ((!seen && COMPARE_SWAP(bodies[number], seen, body)) || seen == body)
            return (long)(body_thunks + number * BODY_THUNK_BYTES);
    }
    if (!is_thunk(function))
        session_count(FAILURE_OPENMP_BODIES);
    return function;
}

static long thunk_for_region(const struct hook_call *call)
{
    struct team_queries own = {
        .thread_num = hook_in_same_copy(call->copy, &hook_omp_get_thread_num),
        .num_threads = hook_in_same_copy(call->copy, &hook_omp_get_num_threads)};
    long thunk = own.thread_num && own.num_threads ? thunk_for(call->a, 0) : call->a;
    if (!is_thunk(thunk))
        return thunk;
    struct team_queries *known = &queries[(thunk - (long)body_thunks) / BODY_THUNK_BYTES];
    // The whole team reads this cache line, so it is not written without need.
    if (known->thread_num != own.thread_num || known->num_threads != own.num_threads)
        *known = own;
    return thunk;
}

static unsigned ask(const struct hook *query)
{
    return (unsigned)((int (*)(void))query->original)();
}

// `data` lies on the primary thread's stack, or is NULL.
static unsigned team_running(uint64_t body, const void *data)
{
    return team_number_for(body ^ (uintptr_t)data << 16);
}

void gomp_run_body(void *data, unsigned number)
{
    uint64_t function = bodies[number] & ~IS_TASK;
    bool is_task = bodies[number] & IS_TASK;
    // The runtime may still hold a thunk from an earlier attach.
    struct thread *thread = agent.options.openmp ? thread_current() : NULL;
    if (thread && is_task)
        task_begin(thread, function);
    else if (thread)
        implicit_task_begin(thread, function, team_running(function, data),
                            ask(queries[number].thread_num), ask(queries[number].num_threads));
    ((void (*)(void *))function)(data);
    if (thread && (thread = thread_recorded()))
        (is_task ? task_end : implicit_task_end)(thread);
}

// One GOMP_parallel function may call another, which then finds a thunk as its body.
static long run_region(struct hook_call *call)
{
    struct thread *thread = is_thunk(call->a) ? NULL : thread_current();
    if (!thread)
        return hook_call_original_wide(call);
    region_begin(thread, (uint64_t)call->a, team_running((uint64_t)call->a, (void *)call->b));
    call->a = thunk_for_region(call);
    long result = hook_call_original_wide(call);
    if (thread_recorded())
        region_end(thread_recorded());
    return result;
}

static long make_tasks(struct hook_call *call)
{
    call->a = thunk_for(call->a, IS_TASK);
    if (thread_recorded())
        task_made(thread_recorded());
    return hook_call_original_wide(call);
}

#define GOMP(function, result)         \
    HOOK_EVERY_COPY(function, IN_GOMP) \
    {                                  \
        return result;                 \
    }
#define PARALLEL(function) GOMP(function, run_region(call))
#define TASKS(function) GOMP(function, make_tasks(call))

static NOINLINE long share_work(const struct hook_call *call, arena_ref name)
{
    struct thread *thread = thread_recorded();
    if (thread && span_innermost_kind(thread) != SPAN_WORKSHARE)
        span_push(thread, SPAN_WORKSHARE, name, NULL);
    return hook_call_original_wide(call);
}

#define WORKSHARE(function, name) \
    GOMP(function, share_work(call, thread_current() ? OPENMP_NAME(name) : 0))
#define LOOP(schedule) \
    WORKSHARE(GOMP_loop_##schedule, "omp for") WORKSHARE(GOMP_loop_ull_##schedule, "omp for")

enum { ENDS_WORKSHARE = 1, WAITS = 2, FOR_TASKS = 4 };

static long synchronize(const struct hook_call *call, unsigned effects, arena_ref name)
{
    struct thread *thread = thread_recorded();
    if (thread && effects & ENDS_WORKSHARE && span_innermost_kind(thread) == SPAN_WORKSHARE)
        span_pop(thread, SPAN_WORKSHARE);
    if (thread && effects & WAITS)
        synchronization_begin(
            thread, name, effects & FOR_TASKS ? TEAM_AT_TASKWAIT : TEAM_AT_BARRIER, call->caller);
    long result = hook_call_original(call);
    if (thread && effects & WAITS && thread_recorded())
        synchronization_end(thread_recorded());
    return result;
}

#define SYNCHRONIZES(function, effects, name) \
    GOMP(function, synchronize(call, effects, thread_current() ? OPENMP_NAME(name) : 0))

// libgomp is not called at the end of a single construct, so it is an instant.
HOOK_EVERY_COPY(GOMP_single_start, IN_GOMP)
{
    bool chosen = ((bool (*)(void))call->copy->hook.original)();
    struct thread *thread = chosen ? thread_if_recording() : NULL;
    if (thread && slice_is_affordable(thread, ticks_now()))
        emit(thread, RECORD_INSTANT, OPENMP_NAME("omp single"), NULL);
    return chosen;
}

static ALWAYS_INLINE long call_on_lock(const struct hook_copy *copy, long argument)
{
    return ((long (*)(long))copy->hook.original)(argument);
}

static NOINLINE long take_slowly(long argument, uint64_t lock, uint64_t caller, enum lock_kind kind,
                                 const struct hook_copy *copy)
{
    struct thread *thread = thread_current();
    if (!thread)
        return call_on_lock(copy, argument);
    openmp_lock_wanted(thread, kind, lock, caller);
    struct wait_scope scope = wait_begin(WAIT_OMP_LOCK, lock);
    call_on_lock(copy, argument);
    wait_cancel(scope);
    // The runtime waits for its turn in the same function before it passes the turn on.
    if (kind == KIND_OMP_ORDERED && module_holds(copy->module, caller))
        openmp_lock_skipped(thread, lock);
    else
        openmp_lock_acquired(thread, lock);
    return 0;
}

static ALWAYS_INLINE long take_lock(long argument, uint64_t lock, uint64_t caller,
                                    enum lock_kind kind, const struct hook_copy *copy)
{
    if (kind == KIND_OMP_ORDERED || !openmp_lock_wanted_quickly(lock, caller))
        return take_slowly(argument, lock, caller, kind, copy);
    call_on_lock(copy, argument);
    taken_set_owner(lock, caller, 0);
    return 0;
}

static NOINLINE long release_slowly(long argument, uint64_t lock, enum lock_kind kind,
                                    const struct hook_copy *copy)
{
    openmp_lock_released(kind, lock);
    return call_on_lock(copy, argument);
}

static ALWAYS_INLINE long release_lock(long argument, uint64_t lock, enum lock_kind kind,
                                       const struct hook_copy *copy)
{
    return openmp_lock_released_quickly(lock) ? call_on_lock(copy, argument)
                                              : release_slowly(argument, lock, kind, copy);
}

static long test_lock(long lock, uint64_t caller, const struct hook_copy *copy)
{
    struct thread *thread = thread_current();
    if (thread)
        openmp_lock_tested(thread, (uint64_t)lock, caller);
    int depth = (int)call_on_lock(copy, lock);
    if (thread && depth)
        openmp_lock_acquired(thread, (uint64_t)lock);
    return depth;
}

static uint64_t address_in_same_copy(const struct hook_copy *copy, const struct hook *declared)
{
    const struct hook *hook = hook_in_same_copy(copy, declared);
    return hook ? hook->address : 0;
}

#define LIGHT(function, result)              \
    LIGHT_HOOK_EVERY_COPY(function, IN_GOMP) \
    {                                        \
        return result;                       \
    }
#define LOCK(take, release, kind)                              \
    LIGHT(take, take_lock(a, (uint64_t)a, CALLER, kind, copy)) \
    LIGHT(release, release_lock(a, (uint64_t)a, kind, copy))
// Such a lock goes by the address of the function that takes it.
#define LOCK_WITHOUT_ADDRESS(take, release, kind)                     \
    LIGHT(take, take_lock(a, copy->hook.address, CALLER, kind, copy)) \
    LIGHT(release, release_lock(a, address_in_same_copy(copy, &hook_##take), kind, copy))

// clang-format off
PARALLEL(GOMP_parallel) PARALLEL(GOMP_parallel_reductions) PARALLEL(GOMP_parallel_sections)
PARALLEL(GOMP_parallel_loop_static) PARALLEL(GOMP_parallel_loop_dynamic)
PARALLEL(GOMP_parallel_loop_guided) PARALLEL(GOMP_parallel_loop_runtime)
PARALLEL(GOMP_parallel_loop_nonmonotonic_dynamic) PARALLEL(GOMP_parallel_loop_nonmonotonic_guided)
PARALLEL(GOMP_parallel_loop_nonmonotonic_runtime) PARALLEL(GOMP_parallel_loop_maybe_nonmonotonic_runtime)
TASKS(GOMP_task) TASKS(GOMP_taskloop) TASKS(GOMP_taskloop_ull)

LOOP(start) LOOP(static_start) LOOP(dynamic_start) LOOP(guided_start) LOOP(runtime_start)
LOOP(nonmonotonic_dynamic_start) LOOP(nonmonotonic_guided_start) LOOP(nonmonotonic_runtime_start)
LOOP(maybe_nonmonotonic_runtime_start) LOOP(ordered_start) LOOP(ordered_static_start)
LOOP(ordered_dynamic_start) LOOP(ordered_guided_start) LOOP(ordered_runtime_start) LOOP(doacross_start)
LOOP(doacross_static_start) LOOP(doacross_dynamic_start) LOOP(doacross_guided_start) LOOP(doacross_runtime_start)
WORKSHARE(GOMP_sections_start, "omp sections") WORKSHARE(GOMP_sections2_start, "omp sections")

SYNCHRONIZES(GOMP_loop_end, ENDS_WORKSHARE | WAITS, "omp barrier")
SYNCHRONIZES(GOMP_loop_end_cancel, ENDS_WORKSHARE | WAITS, "omp barrier")
SYNCHRONIZES(GOMP_loop_end_nowait, ENDS_WORKSHARE, "omp barrier")
SYNCHRONIZES(GOMP_sections_end, ENDS_WORKSHARE | WAITS, "omp barrier")
SYNCHRONIZES(GOMP_sections_end_cancel, ENDS_WORKSHARE | WAITS, "omp barrier")
SYNCHRONIZES(GOMP_sections_end_nowait, ENDS_WORKSHARE, "omp barrier")
SYNCHRONIZES(GOMP_barrier, WAITS, "omp barrier") SYNCHRONIZES(GOMP_barrier_cancel, WAITS, "omp barrier")
SYNCHRONIZES(GOMP_taskwait, WAITS | FOR_TASKS, "omp taskwait") SYNCHRONIZES(GOMP_taskwait_depend, WAITS | FOR_TASKS, "omp taskwait")
SYNCHRONIZES(GOMP_taskgroup_end, WAITS | FOR_TASKS, "omp taskgroup")

LOCK_WITHOUT_ADDRESS(GOMP_critical_start, GOMP_critical_end, KIND_OMP_CRITICAL)
LOCK_WITHOUT_ADDRESS(GOMP_atomic_start, GOMP_atomic_end, KIND_OMP_ATOMIC)
LOCK_WITHOUT_ADDRESS(GOMP_ordered_start, GOMP_ordered_end, KIND_OMP_ORDERED)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end, KIND_OMP_CRITICAL)
// Fortran's names jump to these.
LOCK(omp_set_lock, omp_unset_lock, KIND_OMP_LOCK) LOCK(omp_set_nest_lock, omp_unset_nest_lock, KIND_OMP_LOCK)
LIGHT(omp_test_lock, test_lock(a, CALLER, copy)) LIGHT(omp_test_nest_lock, test_lock(a, CALLER, copy))
    // clang-format on
