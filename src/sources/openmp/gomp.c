// GCC's runtime has no tool interface, so the calls that the compiler makes to it are hooked.
#include <stdint.h>

#include "bare/hash.h"
#include "sources/openmp/bodies.h"
#include "sources/openmp/team.h"

#define IN_GOMP .modules = "libgomp\0", .wanted = &agent.options.openmp
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define IS_TASK (UINT64_C(1) << 63)

// GOMP_taskloop has the most arguments.
#define GOMP_WORDS \
    (long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k)
#define PASS_ON(function, first) \
    ((long(*) GOMP_WORDS)hook_##function.original)(first, b, c, d, e, f, g, h, i, j, k)

__attribute__((visibility("hidden"))) extern const char body_thunks[];
__attribute__((visibility("hidden"))) void gomp_run_body(void *data, unsigned number);

int omp_get_thread_num(void);
int omp_get_num_threads(void);
LOCATE(omp_get_thread_num, IN_GOMP);
LOCATE(omp_get_num_threads, IN_GOMP);

static uint64_t bodies[BODY_THUNKS];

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

void gomp_run_body(void *data, unsigned number)
{
    uint64_t function = bodies[number] & ~IS_TASK;
    bool is_task = bodies[number] & IS_TASK;
    struct thread *thread = thread_current();
    if (thread && is_task)
        task_begin(thread, openmp_task_name(function));
    else if (thread)
        share_begin(thread, openmp_region_name(function), (unsigned)ORIGINAL(omp_get_thread_num)(),
                    (unsigned)ORIGINAL(omp_get_num_threads)());
    ((void (*)(void *))function)(data);
    if (thread && (thread = this_lanes->thread))
        (is_task ? task_end : share_end)(thread);
}

// One of these may pass the call on to another.
#define PARALLEL(function)                                             \
    HOOK(long, function, GOMP_WORDS, IN_GOMP)                          \
    {                                                                  \
        struct thread *thread = is_thunk(a) ? NULL : thread_current(); \
        if (!thread)                                                   \
            return PASS_ON(function, a);                               \
        region_begin(thread, openmp_region_name((uint64_t)a));         \
        long result = PASS_ON(function, thunk_for(a, 0));              \
        if (this_lanes->thread)                                        \
            region_end(this_lanes->thread);                            \
        return result;                                                 \
    }

#define TASKS(function)                                  \
    HOOK(long, function, GOMP_WORDS, IN_GOMP)            \
    {                                                    \
        return PASS_ON(function, thunk_for(a, IS_TASK)); \
    }

static void workshare_begin(arena_ref name)
{
    struct thread *thread = this_lanes->thread;
    if (span_innermost_kind(thread) != SPAN_WORKSHARE)
        span_push(thread, SPAN_WORKSHARE, name, NULL);
}

#define WORKSHARE(function, name)               \
    HOOK(long, function, GOMP_WORDS, IN_GOMP)   \
    {                                           \
        if (thread_current())                   \
            workshare_begin(OPENMP_NAME(name)); \
        return PASS_ON(function, a);            \
    }
#define LOOP(schedule) \
    WORKSHARE(GOMP_loop_##schedule, "omp for") WORKSHARE(GOMP_loop_ull_##schedule, "omp for")

enum { ENDS_WORKSHARE = 1, WAITS = 2 };

static long synchronize(long argument, const struct hook *hook, unsigned effects, arena_ref name)
{
    struct thread *thread = this_lanes->thread;
    if (thread && effects & ENDS_WORKSHARE && span_innermost_kind(thread) == SPAN_WORKSHARE)
        span_pop(thread, SPAN_WORKSHARE);
    if (thread && effects & WAITS)
        synchronization_begin(thread, name);
    long result = ((long (*)(long))hook->original)(argument);
    if (thread && effects & WAITS && this_lanes->thread)
        synchronization_end(this_lanes->thread);
    return result;
}

#define SYNCHRONIZES(function, effects, name)                         \
    HOOK(long, function, (long argument), IN_GOMP)                    \
    {                                                                 \
        return synchronize(argument, &hook_##function, effects,       \
                           thread_current() ? OPENMP_NAME(name) : 0); \
    }

// Nothing tells where the construct ends.
HOOK(bool, GOMP_single_start, (void), IN_GOMP)
{
    bool chosen = ((bool (*)(void))hook_GOMP_single_start.original)();
    struct thread *thread = chosen ? thread_if_recording() : NULL;
    if (thread && slice_is_affordable(thread, ticks_now()))
        emit(thread, RECORD_INSTANT, OPENMP_NAME("omp single"), NULL);
    return chosen;
}

// A lock without an address is known by the function that takes it.
#define LOCK(take, release, kind, has_address)                                     \
    HOOK(void, take, (uint64_t address), IN_GOMP)                                  \
    {                                                                              \
        struct thread *thread = thread_current();                                  \
        uint64_t lock = (has_address) ? address : hook_##take.address;             \
        if (thread)                                                                \
            openmp_lock_wanted(thread, kind, lock, CALLER);                        \
        ((void (*)(uint64_t))hook_##take.original)(address);                       \
        if (thread)                                                                \
            openmp_lock_acquired(thread, lock);                                    \
    }                                                                              \
    HOOK(void, release, (uint64_t address), IN_GOMP)                               \
    {                                                                              \
        openmp_lock_released(kind, (has_address) ? address : hook_##take.address); \
        ((void (*)(uint64_t))hook_##release.original)(address);                    \
    }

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
SYNCHRONIZES(GOMP_taskwait, WAITS, "omp taskwait") SYNCHRONIZES(GOMP_taskwait_depend, WAITS, "omp taskwait")
SYNCHRONIZES(GOMP_taskgroup_end, WAITS, "omp taskgroup") SYNCHRONIZES(GOMP_ordered_start, WAITS, "omp ordered")

LOCK(GOMP_critical_start, GOMP_critical_end, KIND_OMP_CRITICAL, false)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end, KIND_OMP_CRITICAL, true)
LOCK(GOMP_atomic_start, GOMP_atomic_end, KIND_OMP_ATOMIC, false)
LOCK(omp_set_lock, omp_unset_lock, KIND_OMP_LOCK, true)
LOCK(omp_set_lock_, omp_unset_lock_, KIND_OMP_LOCK, true)
LOCK(omp_set_nest_lock, omp_unset_nest_lock, KIND_OMP_LOCK, true)
LOCK(omp_set_nest_lock_, omp_unset_nest_lock_, KIND_OMP_LOCK, true)
    // clang-format on
