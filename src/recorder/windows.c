#include "recorder/windows.h"

#include "recorder/watcher.h"

uint64_t windows_end_ns(const struct settings *settings)
{
    uint64_t end_ns;
    bool endless =
        !settings->duration || !settings->repeat ||
        __builtin_mul_overflow(settings->delay + settings->duration, settings->repeat, &end_ns);
    return endless ? UINT64_MAX : end_ns;
}

// Whether recording is on at `elapsed_ns`, and for how much longer that holds.
static bool window_at(const struct settings *settings, uint64_t elapsed_ns, uint64_t *left_ns)
{
    *left_ns = UINT64_MAX;
    if (elapsed_ns >= windows_end_ns(settings))
        return false;
    uint64_t period_ns = settings->delay + settings->duration,
             phase_ns = settings->duration ? elapsed_ns % period_ns : elapsed_ns;
    if (phase_ns < settings->delay)
        *left_ns = settings->delay - phase_ns;
    else if (settings->duration)
        *left_ns = period_ns - phase_ns;
    return phase_ns >= settings->delay;
}

uint64_t windows_update(struct recorder *recorder)
{
    uint64_t ticks = timebase_ticks_now(&recorder->time), ns = timebase_ns(&recorder->time, ticks),
             left_ns;
    // Attaching to a large program can take longer than a window lasts.
    uint64_t start_ns = recorder->recording->mode == RECORD_ATTACHED ? recorder->attached_ns
                                                                     : recorder->time.origin.ns;
    bool on = window_at(recorder->settings, start_ns ? excess(ns, start_ns) : 0, &left_ns);
    if (on == !!recorder->paused_since_ticks) {
        if (!on)
            watcher_report_all(recorder);
        recorder->paused_since_ticks = on ? 0 : ticks;
        recorder->resumed_ns = on ? ns : recorder->resumed_ns;
        STORE(recorder->job.page->paused, !on);
        fact_set(recorder->catalog, FACT_EVER_STOPPED, 1);
        stream_emit(&recorder->writer, recorder->system_stream,
                    &(struct event){.kind = EVENT_SWITCH, .detail = on, .ns = ns});
    }
    return left_ns == UINT64_MAX || !start_ns ? UINT64_MAX : ns + left_ns;
}
