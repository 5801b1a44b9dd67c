#include "recorder/metrics/scheduling.h"

void scheduling_name_cores(struct catalog *catalog, uint32_t track, const cpu_set_t *cores)
{
    if (!CPU_COUNT(cores))
        return;
    SCOPED_BUFFER(text);
    for (size_t first = 0, last, left = (size_t)CPU_COUNT(cores); left; first = last + 1) {
        for (last = first; CPU_ISSET(first, cores) && CPU_ISSET(last + 1, cores);)
            last++;
        left -= CPU_ISSET(first, cores) ? last + 1 - first : 0;
        if (CPU_ISSET(first, cores))
            buffer_print(&text, last > first ? "%s%zu-%zu" : "%s%zu", text.count ? "," : "", first,
                         last);
    }
    uint32_t name = catalog_string(catalog, buffer_text(&text));
    if (track_at(catalog, track)->cpus != name)
        track_edit(catalog, track)->cpus = name;
}

void scheduling_take_ready(struct sink *out, struct traced_thread *thread,
                           struct thread_scheduling *state, bool is_attached, uint64_t ready_ns,
                           uint64_t ns)
{
    if (!state->is_read && is_attached)
        state->earlier_ready_ns = ready_ns;
    state->is_read = true;
    // A reading of /proc may be newer than the thread's own last one.
    double value = MAX((double)excess(ready_ns, state->earlier_ready_ns), state->ready.value);
    struct event event = {.ns = ns};
    if (gauge_set(out, &state->ready, thread->track, (struct gauge_kind){COUNTER_READY_TIME, "ns"},
                  value, &event))
        thread_emit(out, thread, LANE_FOR_METRICS, &event);
}
