#include "recorder/agent_options.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/buffer.h"
#include "base/units.h"
#include "recorder/metrics/counters.h"

// Waits shorter than this are sampled; longer ones are recorded one by one.
#define WAIT_THRESHOLD_MS 4
// What a slice of a source costs in all, from the program to the exported trace.
#define SLICE_COST_NS 400.0

uint64_t kernel_tick_ns(void)
{
    struct timespec resolution = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return MAX(timespec_to_ns(resolution), NS_PER_US);
}

int perf_trigger_error(void)
{
    long fd = counter_open(
        &(struct counter_choice){.type = PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_TASK_CLOCK}},
        NS_PER_S);
    if (fd >= 0)
        close((int)fd);
    return fd < 0 ? (int)-fd : 0;
}

// Before Linux 5.10, a CPU timer can fire inside a system call that is about to sleep.
static bool timers_interrupt_sleeps(void)
{
    struct utsname system;
    uname(&system);
    char *rest;
    long major = strtol(system.release, &rest, 10), minor = strtol(rest + 1, NULL, 10);
    return major * 1000 + minor < 5010;
}

struct error *agent_options_pack_filters(const struct settings *settings,
                                         struct agent_options *options)
{
    const text_vec *lists[] = {[FILTER_RESTRICT] = &settings->function_restrict,
                               [FILTER_INCLUDE] = &settings->function_include,
                               [FILTER_EXCLUDE] = &settings->function_exclude,
                               [FILTER_MODULE_RESTRICT] = &settings->module_restrict,
                               [FILTER_MODULE_INCLUDE] = &settings->module_include,
                               [FILTER_MODULE_EXCLUDE] = &settings->module_exclude};
    SCOPED_BUFFER(packed);
    for (int kind = FILTER_RESTRICT; kind <= FILTER_MODULE_EXCLUDE; kind++)
        VEC_EACH (pattern, *lists[kind])
            buffer_print(&packed, "%c%s%c", kind, *pattern, 0);
    if (packed.count < sizeof options->python_filters)
        memcpy(options->python_filters, buffer_text(&packed), packed.count);
    else if (settings->python)
        return error_usage("with --python, all patterns together may have at most %zu characters",
                           sizeof options->python_filters - 1);
    return NULL;
}

struct agent_options agent_options_choose(const struct settings *settings,
                                          const struct timebase *time, char **warning)
{
    uint64_t ticks_per_ms = (NS_PER_MS << 32) / time->latest.slope;
    struct agent_options options = {
        .sample_period_ns = settings->sampling_freq ? NS_PER_S / settings->sampling_freq : 0,
        .kernel_tick_ns = kernel_tick_ns(),
        .buffer_bytes = settings->buffer_size,
        .wait_threshold_ticks =
            settings->blocked_time && settings->sampling_freq && !settings->causal
                ? WAIT_THRESHOLD_MS * ticks_per_ms
                : 0,
        .ticks_per_ms = ticks_per_ms,
        .sample_signal = (uint32_t)settings->sampling_signal,
        .stack_depth = (uint32_t)settings->stack_depth,
        .use_cycle_counter = time->uses_cycles,
        .start_stopped = settings->start_stopped,
        .profiler_api = settings->profiler_api,
        .roctx_pause = settings->profiler_api || settings->roctx_pause,
        .follow_children = settings->children,
        .slice_price_ticks = settings->overhead > 0
                                 ? (uint64_t)(SLICE_COST_NS * 100 / settings->overhead *
                                              (double)ticks_per_ms / NS_PER_MS)
                                 : 0,
        .lock_waits = settings->locks != LOCKS_OFF,
        .lock_calls = settings->locks == LOCKS_ALL,
        .gpu = settings->gpu,
        .gpu_hsa = settings->gpu_hsa,
        .offers_tools = settings->gpu || settings->kokkos,
        .causal = settings->causal,
        .hooks_locks = settings->locks != LOCKS_OFF || settings->causal,
        .passes_every_lock = settings->locks == LOCKS_ALL || settings->causal,
        .mpi = settings->mpi,
        .shmem = settings->shmem,
        .ucx = settings->ucx != UCX_OFF,
        .ucx_inside_mpi = settings->ucx == UCX_ALL,
        .torch = settings->torch,
        .openmp = settings->openmp,
        .kokkos = settings->kokkos,
        .heap = settings->heap,
        .io = settings->io,
        .python_frames = settings->python_frames,
        .python = settings->python,
        .python_c_calls = settings->python_c_calls,
        .python_arguments = settings->python_arguments,
        .python_lines = settings->python_lines,
        .trigger = {.type = PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_TASK_CLOCK}},
    };
    text_append(options.gpu_counters, options.gpu_counters + sizeof options.gpu_counters,
                settings->gpu_counters);
    options.trigger_period = options.sample_period_ns;
    struct error *refusal = counters_choose(settings, &options);
    refusal = refusal ? refusal : agent_options_pack_filters(settings, &options);
    *warning = refusal ? text_copy(refusal->message) : NULL;
    error_free(refusal);
    options.use_perf = *options.trigger.name;
    if (!options.sample_period_ns || options.use_perf || *warning)
        return options;
    // The margin keeps a rate that equals the tick, but for rounding, on timers.
    bool above_tick = options.sample_period_ns < options.kernel_tick_ns * 99 / 100,
         asked = settings->sampling_trigger == TRIGGER_PERF;
    bool wants_perf = asked || (settings->sampling_trigger == TRIGGER_AUTO &&
                                (above_tick || timers_interrupt_sleeps()));
    int error = wants_perf ? perf_trigger_error() : 0;
    options.use_perf = wants_perf && !error;
    if (settings->sampling_trigger == TRIGGER_TIMER)
        options.trigger_period = 0; // not even for a thread that timers miss
    if (!options.use_perf && (above_tick || asked))
        *warning = text_format(
            "sampled by timers, which fire at most %" PRIu64 " times a second%s%s%s",
            NS_PER_S / options.kernel_tick_ns, error ? ": perf_event_open failed (" : "",
            error ? strerror(error) : "", error ? ")" : "");
    return options;
}
