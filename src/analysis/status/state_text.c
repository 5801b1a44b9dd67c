#include "analysis/status/state_text.h"

#include <inttypes.h>

// Beyond these, the others are only counted.
#define MOST_NAMED_TARGETS 8

const char *state_word(const struct thread_state *thread)
{
    static const char *const words[THREAD_ACTIVITIES] = {
        [THREAD_UNKNOWN] = "unknown",   [THREAD_RUNNING] = "running",
        [THREAD_SLEEPING] = "sleeping", [THREAD_UNINTERRUPTIBLE] = "disk",
        [THREAD_STOPPED] = "stopped",   [THREAD_ENDED] = "ended"};
    bool waits = wait_is_for_track(thread->kind);
    return waits && thread->activity == THREAD_RUNNING    ? "spinning"
           : waits && thread->activity == THREAD_SLEEPING ? "waiting"
                                                          : words[thread->activity];
}

static bool is_communication(enum wait_kind kind)
{
    return kind == WAIT_MPI || kind == WAIT_COLLECTIVE;
}

char *state_call_text(const struct thread_state *thread)
{
    if (!*thread->call)
        return text_copy("");
    // OpenMP's constructs, such as "omp barrier", are no functions.
    const char *brackets = strchr(thread->call, ' ') || is_communication(thread->kind) ? "" : "()";
    const char *link = !*thread->object ? "" : is_communication(thread->kind) ? " " : " of ";
    return text_format("%s%s%s%s", thread->call, brackets, link, thread->object);
}

static void print_range(struct buffer *text, uint64_t first, uint64_t last)
{
    buffer_print(text, "%" PRIu64, first);
    if (last > first)
        buffer_print(text, "-%" PRIu64, last);
}

void ranges_print(struct buffer *text, const number_vec *numbers)
{
    for (size_t i = 0, last; i < numbers->count; i = last + 1) {
        for (last = i;
             last + 1 < numbers->count && numbers->items[last + 1] <= numbers->items[last] + 1;)
            last++;
        buffer_print(text, "%s", i ? "," : "");
        print_range(text, numbers->items[i], numbers->items[last]);
    }
}

static void print_local_target(struct buffer *text, const struct snapshot *snapshot,
                               const struct thread_state *waiter, const struct wait_target *target)
{
    const struct thread_state *process = snapshot_find(snapshot, target->pid, 0),
                              *thread = target->tid
                                            ? snapshot_find(snapshot, target->pid, target->tid)
                                            : NULL;
    bool is_own = target->pid == waiter->pid;
    if (target->tid)
        buffer_print(text, "thread %d", target->tid);
    if (thread)
        buffer_print(text, " (%s)", thread == waiter ? "itself" : thread->name);
    buffer_print(text, "%s", target->tid && !is_own ? " of " : "");
    if (is_own)
        buffer_print(text, "%s", target->tid ? "" : "its own process");
    else if (process && process->ranks)
        buffer_print(text, "rank %u", process->rank);
    else if (process)
        buffer_print(text, "process %d (%s)", target->pid, process->program);
    else
        buffer_print(text, "process %d", target->pid);
}

char *state_waits_for_text(const struct snapshot *snapshot, const struct thread_state *thread)
{
    SCOPED_BUFFER(text);
    const struct wait_target *targets = thread->targets.items;
    size_t count = thread->targets.count;
    if (count && thread->flags & STATE_NEEDS_ANY && (count > 1 || targets->rank_count > 1))
        buffer_print(&text, "any of ");
    for (size_t i = 0; i < MIN(count, MOST_NAMED_TARGETS); i++) {
        const struct wait_target *target = &targets[i];
        bool goes_on = i && target->rank_count && target[-1].rank_count && !target->has_ended &&
                       !target[-1].has_ended,
             has_more = i + 1 < count && target[1].rank_count && !target->has_ended &&
                        !target[1].has_ended;
        buffer_print(&text, "%s", goes_on ? "," : i ? ", " : "");
        if (target->rank_count && !goes_on)
            buffer_print(&text, target->rank_count > 1 || has_more ? "ranks " : "rank ");
        if (target->rank_count)
            print_range(&text, target->first_rank,
                        (uint64_t)target->first_rank + target->rank_count - 1);
        else
            print_local_target(&text, snapshot, thread, target);
        buffer_print(&text, "%s", target->has_ended ? " (ended)" : "");
    }
    if (count > MOST_NAMED_TARGETS)
        buffer_print(&text, " and more");
    return text_copy(buffer_text(&text));
}
