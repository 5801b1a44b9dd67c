#include "recorder/watcher.h"

#include <errno.h>

#include "base/files.h"
#include "base/units.h"
#include "recorder/processes.h"
#include "recorder/remote_stack.h"

#define BUDGET_NS (300 * NS_PER_US) // for each look: 1.5% of one processor
#define REPORT_INTERVAL_NS (500 * NS_PER_MS)

static void report(struct recorder *recorder, struct traced_thread *thread, uint64_t until_ns)
{
    struct sleep *sleep = &thread->sleep;
    uint64_t from_ns = MAX(sleep->unreported_from_ns, thread->blocked_until_ns);
    if (!sleep->stack || until_ns <= from_ns)
        return;
    thread_emit(recorder, thread, LANE_FOR_WATCHER,
                &(struct event){.kind = EVENT_BLOCKED,
                                .id = sleep->stack,
                                .detail = sleep->cut,
                                .ns = until_ns,
                                .value = until_ns - from_ns});
    thread->blocked_until_ns = sleep->unreported_from_ns = until_ns;
}

// The wrapper reports the rest of its own wait, with the exact end.
static void wake(struct recorder *recorder, struct traced_thread *thread)
{
    if (!thread->sleep.in_wrapper)
        report(recorder, thread, thread->sleep.seen_ns);
    thread->sleep = (struct sleep){0};
}

void watcher_reconcile(struct recorder *recorder, struct traced_thread *thread,
                       struct event *blocked)
{
    if (thread->sleep.began_ns < blocked->ns)
        wake(recorder, thread);
    uint64_t from_ns = MAX(thread->blocked_until_ns, recorder->resumed_ns);
    blocked->value = MIN(blocked->value, excess(blocked->ns, from_ns));
}

static struct seat read_seat(struct process *process, const struct traced_thread *thread)
{
    const struct seat *shared = arena_at(&process->space.arena, thread->seat, sizeof *shared);
    if (!shared || shared->thread_serial != thread->serial)
        return (struct seat){0};
    uint64_t since_ticks = LOAD(shared->wait_since_ticks);
    return (struct seat){since_ticks, shared->wait_frame, shared->wait_function};
}

static void note_refusal(struct recorder *recorder)
{
    if (errno != EPERM && errno != EACCES)
        return;
    if (!EXCHANGE(recorder->watching_refused, true))
        catalog_note(recorder->catalog,
                     "waits on locks, and waits that never end, are missing: the system does not "
                     "let kymo read the program's memory (see kymo doctor)");
}

// Whether the thread sleeps in the kernel, and if so where.
static bool read_position(struct recorder *recorder, const struct process *process,
                          struct remote_walk *walk)
{
    char *text = file_text(&recorder->scratch, "/proc/%d/task/%d/syscall", process->pid, walk->tid);
    char *last = text ? strrchr(text, ' ') : NULL;
    if (!text)
        note_refusal(recorder);
    if (!last)
        return false;
    *last = '\0';
    char *before = strrchr(text, ' ');
    walk->pc = strtoull(last + 1, NULL, 16);
    walk->sp = before ? strtoull(before, NULL, 16) : 0;
    return walk->sp;
}

static void look_at(struct recorder *recorder, struct process *process,
                    struct traced_thread *thread)
{
    struct sleep *sleep = &thread->sleep;
    struct seat seat = read_seat(process, thread);
    uint64_t ns = recorder_now_ns(recorder),
             from_ns = MAX(thread->watched_ns, recorder->resumed_ns),
             identity = seat.wait_since_ticks;
    thread->watched_ns = ns;
    struct remote_walk walk = {thread->tid, track_at(recorder->catalog, thread->track)->stack_high};
    bool recorded = !recorder->paused_since_ticks && !thread->stopped_since_ticks &&
                    !LOAD(arena_header(&process->space.arena)->stopped_since_ticks);
    if (!recorded) {
        report(recorder, thread, sleep->seen_ns);
        thread->blocked_until_ns = ns;
    }
    if (identity && identity != sleep->identity) {
        // Short waits are left to the wrapper. And a large read may be all work.
        from_ns = MAX(timebase_ns(&recorder->time, seat.wait_since_ticks), recorder->resumed_ns);
        identity = from_ns + WATCHER_PERIOD_NS / 2 < ns && read_position(recorder, process, &walk)
                       ? identity
                       : 0;
        walk.frame = seat.wait_frame;
        walk.innermost = seat.wait_function;
    } else if (!identity && read_position(recorder, process, &walk)) {
        const char *runs =
            file_text(&recorder->scratch, "/proc/%d/task/%d/schedstat", process->pid, thread->tid);
        identity =
            hash_word(walk.pc ^ walk.sp << 16) ^ (runs ? hash_bytes(runs, strlen(runs)) : ns);
    }
    if (!identity || !recorded) {
        wake(recorder, thread);
        return;
    }

    if (identity != sleep->identity) {
        bool cut;
        uint32_t stack = remote_stack(recorder, process, &walk, &cut);
        if (!stack)
            note_refusal(recorder);
        if (stack != sleep->stack || sleep->in_wrapper || seat.wait_since_ticks)
            wake(recorder, thread);
        if (!stack || read_seat(process, thread).wait_since_ticks != seat.wait_since_ticks)
            return;
        if (!sleep->stack)
            *sleep = (struct sleep){.began_ns = from_ns,
                                    .unreported_from_ns = from_ns,
                                    .stack = stack,
                                    .cut = cut,
                                    .in_wrapper = seat.wait_since_ticks};
        sleep->identity = identity;
    }
    sleep->seen_ns = ns;
    // Ever more rarely, so that thousands of idle threads do not fill the capture.
    if (ns - sleep->unreported_from_ns > MAX(REPORT_INTERVAL_NS, (ns - sleep->began_ns) / 8))
        report(recorder, thread, ns);
}

static bool can_watch(const struct recorder *recorder, const struct process *process)
{
    return recorder->options.wait_threshold_ticks && process_has_agent(process) &&
           !process->has_own_pid_namespace && !process->exec_path;
}

void watcher_look(struct recorder *recorder)
{
    uint64_t deadline_ns = now_ns() + BUDGET_NS;
    for (size_t visited = 0; visited < recorder->processes.count;
         visited++, recorder->next_watched++) {
        struct process *process =
            recorder->processes.items[recorder->next_watched % recorder->processes.count];
        struct address_space *space = &process->space;
        for (; can_watch(recorder, process) && space->next_watched < space->threads.count;
             space->next_watched++) {
            struct traced_thread *thread = space->threads.items[space->next_watched];
            if (thread->has_left || !thread->seat)
                continue;
            if (now_ns() > deadline_ns)
                return;
            look_at(recorder, process, thread);
        }
        space->next_watched = 0;
    }
}

void watcher_report_all(struct recorder *recorder)
{
    VEC_EACH (process, recorder->processes)
        VEC_EACH (thread, (*process)->space.threads)
            report(recorder, *thread, (*thread)->sleep.seen_ns);
}

void watcher_end_thread(struct recorder *recorder, struct process *process,
                        struct traced_thread *thread, uint64_t end_ns)
{
    struct sleep *sleep = &thread->sleep;
    bool woke =
        thread->has_left ||
        (sleep->in_wrapper && read_seat(process, thread).wait_since_ticks != sleep->identity);
    report(recorder, thread, woke ? sleep->seen_ns : MAX(end_ns, sleep->seen_ns));
}
