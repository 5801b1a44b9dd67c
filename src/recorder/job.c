#include "recorder/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/sys.h"
#include "base/units.h"
#include "recorder/counters.h"

#define MAX_BUSY_NS (120 * NS_PER_S)
#define DOORMAN_PERIOD_NS (500 * NS_PER_MS)
// Waits shorter than this are sampled; longer ones are recorded one by one.
#define WAIT_THRESHOLD_MS 4
// What a slice of a source costs in all, from the program to the exported trace.
#define SLICE_COST_NS 400.0

int job_shared_memory(const char *name, uint64_t *size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        *size = MIN(*size, limit.rlim_cur);
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, (off_t)*size) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

// A futex cannot be polled, so this thread turns it into a descriptor.
static void *mind_doorbell(void *argument)
{
    struct job *job = argument;
    while (!LOAD(job->closing)) {
        sys_futex_wait(&job->page->doorbell, 0, DOORMAN_PERIOD_NS);
        if (EXCHANGE(job->page->doorbell, 0))
            eventfd_write(job->wake_fd, 1);
        if (now_ns() < LOAD(job->busy_until_ns))
            FETCH_ADD(job->page->heartbeat, 1);
    }
    return NULL;
}

struct error *job_open(struct job *job, uint64_t page_bytes)
{
    uint64_t size = page_bytes;
    *job = (struct job){.page_fd = job_shared_memory("kymo-job", &size),
                        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    void *page = size < page_bytes
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, job->page_fd, 0);
    if (page == MAP_FAILED || job->wake_fd < 0)
        return error_errno("cannot make memory to share with the program");
    job->page = page;
    job->page->heartbeat = 1;

    _Static_assert(sizeof(pthread_mutex_t) <= sizeof job->page->alive, "room for the mutex");
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init((pthread_mutex_t *)&job->page->alive, &attributes);
    pthread_mutex_lock((pthread_mutex_t *)&job->page->alive);
    errno = pthread_create(&job->doorman, NULL, mind_doorbell, job);
    job->has_doorman = !errno;
    return job->has_doorman ? NULL : error_errno("cannot start the recorder's threads");
}

void job_set_busy(struct job *job, bool busy)
{
    STORE(job->busy_until_ns, busy ? now_ns() + MAX_BUSY_NS : 0);
}

// The page stays mapped, since the mutex stays on this thread's list of robust ones.
void job_close(struct job *job)
{
    if (job->page)
        STORE(job->page->alive.word, 0);
    if (job->page && job->has_doorman) {
        STORE(job->closing, true);
        STORE(job->page->doorbell, 1);
        sys_futex_wake(&job->page->doorbell);
        pthread_join(job->doorman, NULL);
    }
    close(job->page_fd);
    close(job->wake_fd);
}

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

struct error *job_pack_filters(const struct settings *settings, struct agent_options *options)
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

struct agent_options job_agent_options(const struct settings *settings, const struct timebase *time,
                                       char **warning)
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
        .openmp = settings->openmp,
        .kokkos = settings->kokkos,
        .heap = settings->heap,
        .io = settings->io,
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
    refusal = refusal ? refusal : job_pack_filters(settings, &options);
    *warning = refusal ? text_copy(refusal->message) : NULL;
    error_free(refusal);
    options.use_perf = *options.trigger.name;
    if (!options.sample_period_ns || options.use_perf || *warning)
        return options;
    bool above_tick = options.sample_period_ns < options.kernel_tick_ns * 99 / 100,
         asked = settings->sampling_trigger == TRIGGER_PERF;
    bool wants_perf = asked || (settings->sampling_trigger == TRIGGER_AUTO &&
                                (above_tick || timers_interrupt_sleeps()));
    int error = wants_perf ? perf_trigger_error() : 0;
    options.use_perf = wants_perf && !error;
    if (!options.use_perf && (above_tick || asked))
        *warning = text_format(
            "sampled by timers, which fire at most %" PRIu64 " times a second%s%s%s",
            NS_PER_S / options.kernel_tick_ns, error ? ": perf_event_open failed (" : "",
            error ? strerror(error) : "", error ? ")" : "");
    return options;
}
