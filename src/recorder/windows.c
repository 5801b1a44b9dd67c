#include "recorder/windows.h"

#include "recorder/core/control_page.h"
#include "recorder/events/off_cpu.h"
#include "recorder/metrics/process_metrics.h"
#include "recorder/metrics/system_metrics.h"

struct windows {
    struct sink *out;
    struct control *control;
    struct system_metrics *system;
    struct process_metrics *metrics;
    struct off_cpu *off_cpu;
};

struct windows *windows_new(struct sink *out, struct control *control,
                            struct system_metrics *system, struct process_metrics *metrics,
                            struct off_cpu *off_cpu)
{
    struct windows *windows = NEW(struct windows);
    *windows = (struct windows){
        .out = out, .control = control, .system = system, .metrics = metrics, .off_cpu = off_cpu};
    return windows;
}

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

static void emit_switch(struct windows *windows, bool on, uint64_t ns)
{
    STORE(windows->control->page->paused, on ? NOT_PAUSED : PAUSED_FOR_NOW);
    fact_set(windows->out->catalog, FACT_EVER_STOPPED, STOPPED_WITH_CALLS);
    stream_emit(&windows->out->writer, windows->out->system_stream,
                &(struct event){.kind = EVENT_SWITCH, .detail = on, .ns = ns});
}

// Readings at both ends of a window tell what was used inside it.
static void read_metrics(struct windows *windows)
{
    system_metrics_read(windows->system);
    process_metrics_read_all(windows->metrics);
}

static void resume(struct windows *windows)
{
    windows->out->paused_since_ticks = 0;
    read_metrics(windows);
    windows->out->resumed_ns = sink_now_ns(windows->out);
    emit_switch(windows, true, windows->out->resumed_ns);
}

static void pause_at(struct windows *windows, uint64_t ticks, uint64_t ns)
{
    off_cpu_end_window(windows->off_cpu, ns);
    emit_switch(windows, false, ns);
    if (ns > windows->out->time.origin.ns)
        read_metrics(windows);
    windows->out->paused_since_ticks = ticks;
}

uint64_t windows_update(struct windows *windows, uint64_t start_ns, bool starts_paused)
{
    uint64_t ticks = timebase_ticks_now(&windows->out->time),
             ns = timebase_ns(&windows->out->time, ticks), left_ns;
    bool on = window_at(windows->out->settings, start_ns ? excess(ns, start_ns) : 0, &left_ns) &&
              (start_ns || !starts_paused);
    // The first window may lie ahead from the very start.
    bool never_began =
        !on && !windows->out->resumed_ns && (windows->out->settings->delay || starts_paused);
    if (on && windows->out->paused_since_ticks)
        resume(windows);
    else if (!on && !windows->out->paused_since_ticks)
        pause_at(windows, ticks, never_began ? windows->out->time.origin.ns : ns);
    if (!on && start_ns && left_ns == UINT64_MAX)
        STORE(windows->control->page->paused, PAUSED_FOR_GOOD);
    return left_ns == UINT64_MAX || !start_ns ? UINT64_MAX : ns + left_ns;
}

void windows_free(struct windows *windows)
{
    free(windows);
}
