#include "recorder/events/off_cpu.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "base/units.h"
#include "recorder/events/unfinished_locks.h"
#include "recorder/symbols/remote_stack.h"
#include "recorder/symbols/runtime_frames.h"
#include "wire/region_end.h"

#define BUDGET_NS (300 * NS_PER_US) // for each poll: 1.5% of one processor
// As often as the capture is flushed, so that a reader of a running job sees a wait grow.
#define REPORT_INTERVAL_NS (500 * NS_PER_MS)

// A wait that has been seen from outside.
struct sleep {
    uint64_t identity; // changes if the thread has run since
    uint64_t began_ns, unreported_from_ns, seen_ns;
    uint64_t weighed_ns; // what its stack was taken to weigh
    uint32_t stack;      // 0 while the thread is not known to sleep
    bool cut, in_wrapper;
    struct wait wait; // its kind, flags and object
};

struct thread_off_cpu {
    arena_ref wait_state;
    uint64_t polled_ns;
    uint64_t blocked_until_ns; // all before has been reported
    uint64_t waited_until_ns;  // a wait in progress has been reported as unfinished up to here
    struct sleep sleep;
    uint32_t last_stack; // of the sleep before, and when that was last seen
    uint64_t last_seen_ns;
};

struct off_cpu {
    struct sink *out;
    struct processes *processes;
    struct remote_unwinder *unwinder;
    size_t next_process, next_thread; // to be polled
    bool was_refused;
    struct buffer scratch;
};

struct off_cpu *off_cpu_new(struct sink *out, struct processes *processes,
                            struct remote_unwinder *unwinder)
{
    struct off_cpu *off_cpu = NEW(struct off_cpu);
    *off_cpu = (struct off_cpu){.out = out, .processes = processes, .unwinder = unwinder};
    return off_cpu;
}

void off_cpu_begin_thread(struct traced_thread *thread, arena_ref wait_state, uint64_t ns)
{
    struct thread_off_cpu *state = STATE_OF(thread->off_cpu);
    state->wait_state = wait_state;
    state->polled_ns = state->blocked_until_ns = ns;
}

static void report(struct sink *out, struct traced_thread *thread, uint64_t until_ns)
{
    struct sleep *sleep = &thread->off_cpu->sleep;
    uint64_t from_ns = MAX(sleep->unreported_from_ns, thread->off_cpu->blocked_until_ns);
    if (!sleep->stack || until_ns <= from_ns)
        return;
    struct wait wait = sleep->wait;
    wait.start_ns = from_ns;
    thread_emit_wait(out, thread, LANE_FOR_OFF_CPU,
                     (struct event){.kind = EVENT_BLOCKED,
                                    .id = sleep->stack,
                                    .detail = sleep->cut,
                                    .ns = until_ns,
                                    .value = until_ns - from_ns},
                     wait);
    thread->off_cpu->blocked_until_ns = sleep->unreported_from_ns = until_ns;
}

// The wrapper reports the rest of its own wait, with the exact end.
static void wake(struct sink *out, struct traced_thread *thread)
{
    if (!thread->off_cpu->sleep.in_wrapper)
        report(out, thread, thread->off_cpu->sleep.seen_ns);
    if (thread->off_cpu->sleep.stack) {
        thread->off_cpu->last_stack = thread->off_cpu->sleep.stack;
        thread->off_cpu->last_seen_ns = thread->off_cpu->sleep.seen_ns;
    }
    thread->off_cpu->sleep = (struct sleep){0};
}

void off_cpu_reconcile(struct sink *out, struct traced_thread *thread, struct event *blocked,
                       struct wait *wait)
{
    if (STATE_OF(thread->off_cpu)->sleep.began_ns < blocked->ns)
        wake(out, thread);
    uint64_t from_ns = MAX(thread->off_cpu->blocked_until_ns, out->resumed_ns);
    blocked->value = MIN(blocked->value, excess(blocked->ns, from_ns));
    from_ns = MAX(thread->off_cpu->waited_until_ns, out->resumed_ns);
    if (from_ns <= wait->end_ns)
        wait->start_ns = MAX(wait->start_ns, from_ns);
}

struct wait_state off_cpu_wait_state(struct process *process, const struct traced_thread *thread)
{
    const struct wait_state *shared =
        thread->off_cpu
            ? arena_at(&process->space.arena, thread->off_cpu->wait_state, sizeof *shared)
            : NULL;
    if (!shared || shared->thread_serial != thread->serial)
        return (struct wait_state){0};
    uint64_t since_ticks = LOAD(shared->wait_since_ticks),
             scope_since_ticks = LOAD(shared->scope_since_ticks);
    return (struct wait_state){.wait_since_ticks = since_ticks,
                               .wait_frame = shared->wait_frame,
                               .wait_function = shared->wait_function,
                               .wait_object = shared->wait_object,
                               .scope_since_ticks = scope_since_ticks,
                               .scope_object = shared->scope_object,
                               .wait_kind = shared->wait_kind % WAIT_KIND_COUNT,
                               .scope_kind = shared->scope_kind % WAIT_KIND_COUNT,
                               .waits_ended = LOAD(shared->waits_ended),
                               .sums = shared->sums,
                               .omp_team = shared->omp_team,
                               .lock_sites = shared->lock_sites,
                               .session = shared->session,
                               .omp_lock = LOAD(shared->omp_lock),
                               .omp_owner = shared->omp_owner,
                               .omp_lock_since_ticks = shared->omp_lock_since_ticks};
}

// The wait that the agent will report when it ends. It has no start if there is none.
static struct wait published_wait(const struct sink *out, const struct wait_state *state)
{
    bool in_scope = state->scope_since_ticks;
    uint64_t since_ticks = in_scope ? state->scope_since_ticks : state->wait_since_ticks;
    return (struct wait){.kind = in_scope ? state->scope_kind : state->wait_kind,
                         .flags = WAIT_PART,
                         .start_ns = since_ticks ? timebase_ns(&out->time, since_ticks) : 0,
                         .object = in_scope ? state->scope_object : state->wait_object};
}

// What the system call in /proc/PID/task/TID/syscall waits for.
static struct wait polled_wait(const char *call)
{
    char *arguments;
    bool is_futex = strtol(call, &arguments, 10) == SYS_futex;
    return (struct wait){.kind = is_futex ? WAIT_FUTEX : WAIT_UNKNOWN,
                         .flags = WAIT_POLLED,
                         .object = is_futex ? strtoull(arguments, NULL, 16) : 0};
}

static bool is_recorded(const struct sink *out, struct process *process,
                        const struct traced_thread *thread)
{
    return !out->paused_since_ticks && !thread->stopped_since_ticks &&
           !LOAD(arena_header(&process->space.arena)->stopped_since_ticks);
}

// Takes it off the start of a worker's idleness; see struct region_end.
static void report_last_barrier(struct sink *out, struct process *process,
                                struct traced_thread *thread, struct wait *idle, uint64_t ns)
{
    const struct region_end *shared =
        arena_at(&process->space.arena, (arena_ref)idle->object, sizeof *shared);
    struct region_end end = shared ? *shared : (struct region_end){0};
    uint64_t last_ns = end.last.thread && end.generation == idle->object >> 32
                           ? timebase_ns(&out->time, end.last.ticks)
                           : 0;
    idle->object = end.region;
    if (last_ns <= idle->start_ns || last_ns > ns)
        return;
    thread_emit_wait(
        out, thread, LANE_FOR_WAITS,
        (struct event){.kind = EVENT_BLOCKED, .id = thread->sampled_stack, .ns = last_ns},
        (struct wait){.kind = WAIT_OMP_BARRIER,
                      .flags = WAIT_SPINS,
                      .start_ns = idle->start_ns,
                      .end_ns = last_ns,
                      .object = end.region,
                      .waker = track_of_waker(out, process->all, end.last.thread, last_ns),
                      .waker_ns = last_ns});
    idle->start_ns = last_ns;
}

// Of a wait that began at `start_ns`. A thread that a signal kills is no longer seen asleep, and
// may have no sample from within the wait.
static uint32_t stack_of_wait(const struct traced_thread *thread, bool sleeps, uint64_t start_ns)
{
    const struct thread_off_cpu *state = thread->off_cpu;
    return sleeps                           ? state->sleep.stack
           : state->last_seen_ns > start_ns ? state->last_stack
                                            : thread->sampled_stack;
}

// Its sleep has been reported already.
static void report_unfinished(struct sink *out, struct process *process,
                              struct traced_thread *thread, uint64_t ns, bool is_last)
{
    struct wait_state state = off_cpu_wait_state(process, thread);
    const struct sleep *sleep = &thread->off_cpu->sleep;
    // A runtime with OMPT opens no scope for a lock.
    if (is_last && state.omp_lock && state.omp_lock_since_ticks && !state.scope_since_ticks &&
        stack_is_in_openmp(out->catalog,
                           stack_of_wait(thread, sleep->stack,
                                         timebase_ns(&out->time, state.omp_lock_since_ticks)))) {
        state.scope_since_ticks = state.omp_lock_since_ticks;
        state.scope_kind = WAIT_OMP_LOCK;
        state.scope_object = state.omp_lock;
    }
    struct wait wait = published_wait(out, &state);
    bool in_scope = state.scope_since_ticks,
         sleeps = sleep->stack && (in_scope || sleep->identity == state.wait_since_ticks),
         is_too_recent = wait.start_ns + OFF_CPU_PERIOD_NS / 2 >= thread->off_cpu->polled_ns;
    // A call that was not seen asleep may be all work, or have been left by longjmp.
    bool waits = sleeps || in_scope || (is_too_recent && wait_is_for_track(wait.kind));
    if (!wait.start_ns || !waits || !is_recorded(out, process, thread))
        return;
    bool spins = in_scope && !sleeps;
    uint32_t stack = sleeps || spins ? stack_of_wait(thread, sleeps, wait.start_ns) : 0;
    wait.start_ns = MAX(wait.start_ns, out->resumed_ns);
    if (is_last && (sleeps || spins))
        lock_count_unfinished(out, process, &wait, stack, ns);
    wait.start_ns = MAX(wait.start_ns, thread->off_cpu->waited_until_ns);
    wait.flags = WAIT_UNFINISHED | (spins ? WAIT_SPINS : 0);
    thread->off_cpu->waited_until_ns = ns;
    if (wait.kind == WAIT_OMP_IDLE)
        report_last_barrier(out, process, thread, &wait, ns);
    if (wait.start_ns < ns)
        thread_emit_wait(
            out, thread, LANE_FOR_OFF_CPU,
            (struct event){
                .kind = EVENT_BLOCKED, .id = stack, .detail = sleeps && sleep->cut, .ns = ns},
            wait);
}

// After a change, the sleep that was seen may be that of a wrapper, which has counted it.
static bool wait_state_has_changed(struct process *process, const struct traced_thread *thread,
                                   const struct wait_state *before)
{
    struct wait_state now = off_cpu_wait_state(process, thread);
    return now.wait_since_ticks != before->wait_since_ticks ||
           now.waits_ended != before->waits_ended;
}

static void note_refusal(struct off_cpu *off_cpu)
{
    if (errno != EPERM && errno != EACCES)
        return;
    if (!EXCHANGE(off_cpu->was_refused, true))
        catalog_note(off_cpu->out->catalog,
                     "waits on locks, and waits that never end, are missing: the system does not "
                     "let kymo read the program's memory (see kymo doctor)");
}

// Whether the thread sleeps in the kernel, and if so where.
static bool read_position(struct off_cpu *off_cpu, const struct process *process,
                          struct remote_walk *walk)
{
    char *text = file_text(&off_cpu->scratch, "/proc/%d/task/%d/syscall", process->pid, walk->tid);
    char *last = text ? strrchr(text, ' ') : NULL;
    if (!text)
        note_refusal(off_cpu);
    if (!last)
        return false;
    *last = '\0';
    char *before = strrchr(text, ' ');
    walk->pc = strtoull(last + 1, NULL, 16);
    walk->sp = before ? strtoull(before, NULL, 16) : 0;
    return walk->sp;
}

static void see_asleep(struct sink *out, struct traced_thread *thread, uint64_t ns)
{
    struct sleep *sleep = &thread->off_cpu->sleep;
    sleep->seen_ns = ns;
    // A long wait is reported ever more rarely, so that thousands of idle threads do not fill the
    // capture.
    if (excess(ns, sleep->unreported_from_ns) > MAX(REPORT_INTERVAL_NS, (ns - sleep->began_ns) / 8))
        report(out, thread, ns);
}

static void poll_thread(struct off_cpu *off_cpu, struct process *process,
                        struct traced_thread *thread)
{
    struct sleep *sleep = &thread->off_cpu->sleep;
    struct wait_state wait_state = off_cpu_wait_state(process, thread);
    uint64_t ns = sink_now_ns(off_cpu->out),
             from_ns = MAX(thread->off_cpu->polled_ns, off_cpu->out->resumed_ns),
             identity = wait_state.wait_since_ticks;
    thread->off_cpu->polled_ns = ns;
    // A folded stack is walked again as the sleep goes on, until it weighs enough to be whole.
    uint64_t slept_ns = sleep->stack ? ns - sleep->began_ns : 0;
    bool is_weighed_again =
        hidden_callers_has(&off_cpu->out->hidden, sleep->stack) && slept_ns > 2 * sleep->weighed_ns;
    if (is_weighed_again)
        sleep->identity = ~sleep->identity;
    struct remote_walk walk = {.tid = thread->tid,
                               .labels = thread->labels,
                               .slept_ns = is_weighed_again ? slept_ns : OFF_CPU_PERIOD_NS,
                               .stack_high =
                                   track_at(off_cpu->out->catalog, thread->track)->stack_high};
    struct wait wait = published_wait(off_cpu->out, &wait_state);
    bool recorded = is_recorded(off_cpu->out, process, thread);
    if (!recorded) {
        report(off_cpu->out, thread, sleep->seen_ns);
        thread->off_cpu->blocked_until_ns = ns;
    }
    if (identity && identity != sleep->identity) {
        // Short waits are left to the wrapper. And a large read may be all work.
        from_ns = MAX(timebase_ns(&off_cpu->out->time, wait_state.wait_since_ticks),
                      off_cpu->out->resumed_ns);
        identity = from_ns + OFF_CPU_PERIOD_NS / 2 < ns && read_position(off_cpu, process, &walk)
                       ? identity
                       : 0;
        walk.frame = wait_state.wait_frame;
        walk.innermost = wait_state.wait_function;
    } else if (!identity && read_position(off_cpu, process, &walk)) {
        wait = wait.start_ns ? wait : polled_wait(buffer_text(&off_cpu->scratch));
        const char *runs =
            file_text(&off_cpu->scratch, "/proc/%d/task/%d/schedstat", process->pid, thread->tid);
        identity =
            hash_word(walk.pc ^ walk.sp << 16) ^ (runs ? hash_bytes(runs, strlen(runs)) : ns);
    }
    if (!identity || !recorded) {
        wake(off_cpu->out, thread);
        return;
    }

    if (identity != sleep->identity) {
        bool cut;
        uint32_t stack = remote_stack(off_cpu->unwinder, process, &walk, &cut);
        if (!stack)
            note_refusal(off_cpu);
        if (stack != sleep->stack || sleep->in_wrapper || wait_state.wait_since_ticks ||
            wait.start_ns != sleep->wait.start_ns)
            wake(off_cpu->out, thread);
        if (!stack || wait_state_has_changed(process, thread, &wait_state))
            return;
        if (!sleep->stack)
            *sleep = (struct sleep){.began_ns = from_ns,
                                    .unreported_from_ns = from_ns,
                                    .stack = stack,
                                    .cut = cut,
                                    .in_wrapper = wait_state.wait_since_ticks,
                                    .wait = wait};
        sleep->identity = identity;
        sleep->weighed_ns = walk.slept_ns;
    }
    see_asleep(off_cpu->out, thread, ns);
}

// False unless the thread has been seen asleep since its process last ran.
static bool sleeps_on(struct sink *out, struct process *process, struct traced_thread *thread)
{
    const struct sleep *sleep = &thread->off_cpu->sleep;
    if (!process->is_dormant || !sleep->stack || sleep->seen_ns < process->activity.still_since_ns)
        return false;
    if (sleep->seen_ns >= process->activity.checked_ns)
        return true;
    if (!is_recorded(out, process, thread) || sleep->seen_ns < out->resumed_ns)
        return false;
    see_asleep(out, thread, thread->off_cpu->polled_ns = process->activity.checked_ns);
    return true;
}

static bool can_poll(const struct sink *out, const struct process *process)
{
    return out->options.wait_threshold_ticks && process_has_agent(process) &&
           !process->has_own_pid_namespace && !process->exec_path;
}

void off_cpu_poll(struct off_cpu *off_cpu)
{
    uint64_t deadline_ns = now_ns() + BUDGET_NS;
    for (size_t visited = 0; visited < off_cpu->processes->list.count;
         visited++, off_cpu->next_process++) {
        struct process *process =
            off_cpu->processes->list.items[off_cpu->next_process % off_cpu->processes->list.count];
        struct address_space *space = &process->space;
        for (; can_poll(off_cpu->out, process) && off_cpu->next_thread < space->threads.count;
             off_cpu->next_thread++) {
            struct traced_thread *thread = space->threads.items[off_cpu->next_thread];
            if (thread->has_exited || !thread->off_cpu || !thread->off_cpu->wait_state ||
                sleeps_on(off_cpu->out, process, thread))
                continue;
            if (now_ns() > deadline_ns)
                return;
            poll_thread(off_cpu, process, thread);
        }
        off_cpu->next_thread = 0;
    }
}

void off_cpu_report_all(struct off_cpu *off_cpu)
{
    VEC_EACH (process, off_cpu->processes->list)
        VEC_EACH (thread, (*process)->space.threads)
            if ((*thread)->off_cpu)
                report(off_cpu->out, *thread, (*thread)->off_cpu->sleep.seen_ns);
}

void off_cpu_end_window(struct off_cpu *off_cpu, uint64_t ns)
{
    off_cpu_report_all(off_cpu);
    VEC_EACH (process, off_cpu->processes->list)
        VEC_EACH (thread, (*process)->space.threads)
            if ((*thread)->off_cpu && !(*thread)->has_exited && can_poll(off_cpu->out, *process))
                report_unfinished(off_cpu->out, *process, *thread, ns, false);
}

void off_cpu_end_thread(struct sink *out, struct process *process, struct traced_thread *thread,
                        uint64_t end_ns)
{
    if (!thread->off_cpu)
        return;
    struct sleep *sleep = &thread->off_cpu->sleep;
    bool woke = thread->has_exited ||
                (sleep->in_wrapper &&
                 off_cpu_wait_state(process, thread).wait_since_ticks != sleep->identity);
    if (!woke && sleep->wait.flags & WAIT_POLLED)
        sleep->wait.flags |= WAIT_UNFINISHED;
    report(out, thread, woke ? sleep->seen_ns : MAX(end_ns, sleep->seen_ns));
    if (!thread->has_exited && process_has_agent(process))
        report_unfinished(out, process, thread, MAX(end_ns, sleep->seen_ns), true);
    free(thread->off_cpu);
}

void off_cpu_free(struct off_cpu *off_cpu)
{
    buffer_free(&off_cpu->scratch);
    free(off_cpu);
}
