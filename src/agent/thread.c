#include "agent/thread.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/delays.h"
#include "agent/modules.h"
#include "agent/sampler.h"
#include "agent/signals.h"
#include "agent/spans.h"
#include "agent/stack.h"
#include "bare/hash.h"

#define MAX_SLAB_THREADS 64u
#define MAX_MAIN_STACK_BYTES (1024 * MIB)
// The top of a stack of spare threads carries a change count above the pointer.
#define POINTER_BITS 48

static struct lanes no_lanes;
THREAD_LOCAL struct lanes *this_lanes = &no_lanes;
THREAD_LOCAL struct thread *this_thread;

static uint64_t spare_top;
static uint32_t threads_made;

static struct thread *top_thread(uint64_t top)
{
    return (struct thread *)(top & ((UINT64_C(1) << POINTER_BITS) - 1));
}

static uint64_t next_top(uint64_t top, const struct thread *thread)
{
    return ((top >> POINTER_BITS) + 1) << POINTER_BITS | (uintptr_t)thread;
}

static void spare_push(struct thread *thread)
{
    uint64_t top = LOAD(spare_top);
    do
        thread->next = top_thread(top);
    while (!COMPARE_SWAP(spare_top, top, next_top(top, thread)));
}

static struct thread *spare_pop(void)
{
    uint64_t top = LOAD(spare_top);
    while (top_thread(top) &&
           !COMPARE_SWAP(spare_top, top, next_top(top, LOAD(top_thread(top)->next)))) {
    }
    return top_thread(top);
}

// Slabs, because a process may have only some 65,000 mappings.
static bool slab_add(void)
{
    size_t count = MIN(LOAD(threads_made) + 1, MAX_SLAB_THREADS);
    size_t each = ALIGN_UP(THREAD_SIGNAL_STACK_BYTES + stack_walk_bytes() + sizeof(struct thread),
                           CPU_PAGE_BYTES);
    char *memory = sys_map(count * each);
    struct lanes *lanes = memory ? memory_wiped_on_fork(count * sizeof *lanes) : NULL;
    if (!lanes) {
        if (memory)
            sys_unmap(memory, count * each);
        return false;
    }
    SYS(madvise, memory, count * each, MADV_NOHUGEPAGE);
    FETCH_ADD(threads_made, (uint32_t)count);
    for (size_t i = 0; i < count; i++, memory += each) {
        struct thread *thread = (struct thread *)(memory + each - ALIGN_UP(sizeof *thread, 64));
        thread->lanes = &lanes[i];
        thread->signal_stack = memory;
        spare_push(thread);
    }
    return true;
}

static void leaving_push(struct thread *thread)
{
    struct thread *top = LOAD(agent.session->leaving_threads);
    do
        thread->next = top;
    while (!COMPARE_SWAP(agent.session->leaving_threads, top, thread));
}

static void reap_dead_threads(void)
{
    struct thread *next;
    for (struct thread *thread = EXCHANGE(agent.session->leaving_threads, NULL); thread;
         thread = next) {
        next = thread->next;
        if (SYS(tgkill, agent.session->pid, thread->tid, 0) == 0) {
            leaving_push(thread);
            continue;
        }
        sampler_disarm(thread);
        meters_close(thread);
        for (int i = 0; i < LANES; i++)
            lane_close(&thread->lanes->lane[i]);
        if (thread->exec_memory)
            sys_unmap(thread->exec_memory, thread->exec_bytes);
        FETCH_ADD(agent.session->threads_alive, -1u);
        spare_push(thread);
    }
}

static struct thread *thread_allocate(void)
{
    reap_dead_threads();
    struct thread *thread;
    while (!(thread = spare_pop())) {
        if (!slab_add()) {
            session_count(FAILURE_THREAD_UNTRACKED);
            return NULL;
        }
    }
    struct lanes *lanes = thread->lanes;
    struct lanes kept = {.seat = lanes->seat, .seat_ref = lanes->seat_ref};
    memcpy(kept.spare_states, lanes->spare_states, sizeof kept.spare_states);
    *lanes = kept;
    *thread = (struct thread){.lanes = lanes, .signal_stack = thread->signal_stack};
    return thread;
}

static void find_stack_bounds(struct thread *thread)
{
    uintptr_t high = 0, size = 0;
    struct rlimit limit = {0};
    if (thread->stack_bytes) {
        // glibc puts the thread's control block in the top page of the stack that it was given.
        high = cpu_thread_pointer();
        size = excess(thread->stack_bytes, CPU_PAGE_BYTES);
    } else if (SYS(prlimit64, 0, RLIMIT_STACK, 0, &limit) == 0) {
        high = agent.initial_sp;
        size = MIN(limit.rlim_cur, MAX_MAIN_STACK_BYTES);
    }
    uintptr_t sp = cpu_stack_pointer();
    if (sp < high && high - sp < size) {
        thread->stack_low = high - size;
        thread->stack_high = high;
    }
}

// Runs on the thread itself, with all signals blocked. `mask` is the one that it will get back.
static void thread_begin(struct thread *thread, uint64_t *mask, enum first_sample first)
{
    struct session *session = agent.session;
    struct lanes *lanes = thread->lanes;
    if (!lanes->seat) {
        lanes->seat_ref = arena_carve(&session->arena, sizeof *lanes->seat);
        lanes->seat = arena_at(&session->arena, lanes->seat_ref, sizeof *lanes->seat);
    }
    bool is_new = thread != this_thread;
    this_thread = thread;
    this_lanes = lanes;
    if (is_new) {
        find_stack_bounds(thread);
        signals_adopt_thread(thread, mask);
    }
    if (!lanes->seat) {
        session_count(FAILURE_THREAD_UNTRACKED);
        return;
    }

    thread->tid = (int)SYS(gettid);
    thread->serial = FETCH_ADD(session->thread_serials, 1) + 1;
    thread->leaving = false;
    thread->waits = (struct thread_waits){.checked_wall_ns = monotonic_ns(),
                                          .checked_cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID)};
    FETCH_ADD(session->threads_alive, 1);
    *lanes->seat = (struct seat){.thread_serial = thread->serial};
    lanes->thread = thread;

    struct record_thread details = {thread->stack_low, thread->stack_high};
    record_emit(thread, RECORD_THREAD_START, lanes->seat_ref, &details, sizeof details);
    if (thread->stopped)
        record_emit(thread, RECORD_SWITCH, 0, NULL, 0);
    if (agent.stopped && thread->serial == 1)
        record_emit(thread, RECORD_SWITCH, SWITCH_PROCESS, NULL, 0);
    if (agent.options.meters_regions)
        meters_open(thread);
    if (agent.causal)
        delays_adopt(thread);
    sampler_arm(thread, first);
}

struct thread *thread_adopt(void)
{
    if (agent.session->pid && !session_alive())
        return NULL;
    uint64_t mask = signals_block_all();
    if (!agent.session->pid && session_join(HELLO_FORK, NULL))
        modules_announce_inherited();
    if (session_alive() && !session_is_borrowed() && !this_lanes->thread) {
        struct thread *thread = this_thread ? this_thread : thread_allocate();
        if (thread)
            thread_begin(thread, &mask, FIRST_SAMPLE_EARLY);
    }
    signals_restore(mask);
    return this_lanes->thread;
}

uint64_t thread_adopt_running(uint64_t mask, uintptr_t stack_low, uintptr_t stack_high)
{
    struct thread *thread = this_thread ? this_thread : thread_allocate();
    if (!thread)
        return mask;
    if (this_thread) {
        sampler_disarm(thread);
        *thread->lanes = (struct lanes){0};
        signals_adopt_thread(thread, &mask);
    }
    if (!thread->stack_high) {
        thread->stack_low = stack_low;
        thread->stack_high = stack_high;
    }
    thread_begin(thread, &mask, FIRST_SAMPLE_AFTER_PERIOD);
    if (this_lanes->thread) {
        thread_report_usage(thread, USAGE_THREAD_BEFORE);
        if (thread->serial == 1)
            thread_report_usage(thread, USAGE_PROCESS_BEFORE);
    }
    return mask;
}

void thread_drop_spares(void)
{
    spare_top = 0;
}

struct kernel_io thread_read_kernel_io(void)
{
    char text[256] = "";
    long fd = SYS(open, "/proc/thread-self/io", O_RDONLY | O_CLOEXEC),
         size = SYS(read, fd, text, sizeof text - 1);
    SYS(close, fd);
    const char *at = text;
    uint64_t numbers[6];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = text_take_number(&at);
    return (struct kernel_io){numbers[0], numbers[1], numbers[4], numbers[5],
                              (uint64_t)MAX(size, 0)};
}

void thread_report_usage(struct thread *thread, enum usage_scope scope)
{
    struct rusage usage = {0};
    sys_clock_ns(CLOCK_THREAD_CPUTIME_ID); // brings the kernel's accounts up to date
    bool of_process = scope == USAGE_PROCESS_END || scope == USAGE_PROCESS_BEFORE;
    SYS(getrusage, of_process ? RUSAGE_SELF : RUSAGE_THREAD, &usage);
    struct record_usage record = {
        .user_ns = timeval_to_ns(usage.ru_utime),
        .system_ns = timeval_to_ns(usage.ru_stime),
        .minor_faults = (uint64_t)usage.ru_minflt,
        .major_faults = (uint64_t)usage.ru_majflt,
        .voluntary_switches = (uint64_t)usage.ru_nvcsw,
        .involuntary_switches = (uint64_t)usage.ru_nivcsw,
        .peak_bytes = (uint64_t)usage.ru_maxrss * KIB,
    };
    if (agent.options.io && !of_process) {
        struct kernel_io io = thread_read_kernel_io();
        record.read_bytes = io.read;
        record.written_bytes = io.written;
        record.fetched_bytes = io.fetched;
    }
    SYS(prctl, PR_GET_NAME, record.name);
    if (agent.options.meters_regions && thread_is_recording(thread))
        meters_charge_region(thread);
    record_emit(thread, RECORD_USAGE, scope, &record, sizeof record);
}

static NOINLINE void thread_enter(struct thread *thread)
{
    uint64_t link = thread->start_link, mask = signals_block_all();
    // A probe in libc may have adopted the thread on its way here.
    if (this_thread)
        spare_push(thread);
    else
        thread_begin(thread, &mask, FIRST_SAMPLE_EARLY);
    signals_restore(mask);
    if (link && thread_if_recording()) {
        struct arguments arguments = {0};
        ADD_ARGUMENT(&arguments, "thread start", ARGUMENT_LINK_TO, link);
        emit(this_thread, RECORD_DETAIL, 0, &arguments);
    }
}

static void *thread_main(void *state)
{
    struct thread *thread = state;
    void *(*start)(void *) = thread->start;
    void *argument = thread->start_argument;
    thread_enter(thread);
    return start(argument); // a tail call: the program's backtraces show no frame of ours
}

LOCATE(pthread_attr_init, IN_LIBC);
LOCATE(pthread_attr_getstacksize, IN_LIBC);

static size_t stack_bytes_for(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    if (!ORIGINAL(pthread_attr_init) || !ORIGINAL(pthread_attr_getstacksize))
        return 0;
    if (!attributes)
        ORIGINAL(pthread_attr_init)(&defaults);
    ORIGINAL(pthread_attr_getstacksize)(attributes ? attributes : &defaults, &size);
    return size;
}

HOOK(int, pthread_create,
     (pthread_t * handle, const pthread_attr_t *attributes, void *(*start)(void *), void *argument),
     IN_LIBC, .reports = &agent.options.lock_waits)
{
    struct thread *creator = thread_current();
    struct thread *thread = creator && session_alive() ? thread_allocate() : NULL;
    if (!thread) {
        bool blocked = signals_make_mask_real();
        int error = ORIGINAL(pthread_create)(handle, attributes, start, argument);
        signals_make_mask_virtual(blocked);
        return error;
    }
    delays_pass(0);
    thread->start = start;
    thread->start_argument = argument;
    thread->stack_bytes = stack_bytes_for(attributes);
    thread->signals.blocked = creator->signals.blocked;
    struct span span = {0};
    if (agent.options.lock_waits) {
        struct arguments arguments = {0};
        thread->start_link = hash_word(ticks_now() ^ (uint64_t)creator->tid << 40);
        ADD_ARGUMENT(&arguments, "thread start", ARGUMENT_LINK_FROM, thread->start_link);
        span = span_begin(creator, hook_name(&hook_pthread_create, NAME_PTHREAD), &arguments);
    }
    int error = ORIGINAL(pthread_create)(handle, attributes, thread_main, thread);
    span_end(creator, span, NULL);
    if (error)
        spare_push(thread);
    return error;
}

// glibc calls this whichever way a thread ends: by returning, pthread_exit or cancellation. It
// calls it in exit() too, and then the thread goes on to run the exit handlers.
void __call_tls_dtors(void);
HOOK(void, __call_tls_dtors, (void), IN_LIBC)
{
    ORIGINAL(__call_tls_dtors)();
    struct thread *thread = this_lanes->thread;
    if (!thread || thread->leaving || session_is_borrowed())
        return;
    delays_pass(0);
    thread->leaving = true;
    thread->lanes->seat->wait_since_ticks = 0;
    thread_report_usage(thread, USAGE_THREAD_END);
    leaving_push(thread);
}
