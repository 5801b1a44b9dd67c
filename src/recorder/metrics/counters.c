#include "recorder/metrics/counters.h"

#include <dlfcn.h>
#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>

#include "base/spelling.h"

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
#define CACHE(cache, operation, result)                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

// clang-format off
static const struct known_event {
    const char *names[3]; // perf's, another of perf's, and PAPI's
    uint32_t type;
    uint64_t config;
    const char *description;
} known_events[] = {
    {{"cycles", "cpu-cycles", "PAPI_TOT_CYC"}, HARDWARE(CPU_CYCLES), "cycles"},
    {{"ref-cycles", "", "PAPI_REF_CYC"}, HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency"},
    {{"bus-cycles", "", ""}, HARDWARE(BUS_CYCLES), "bus cycles"},
    {{"instructions", "", "PAPI_TOT_INS"}, HARDWARE(INSTRUCTIONS), "instructions retired"},
    {{"branches", "branch-instructions", "PAPI_BR_INS"}, HARDWARE(BRANCH_INSTRUCTIONS), "branches retired"},
    {{"branch-misses", "", "PAPI_BR_MSP"}, HARDWARE(BRANCH_MISSES), "branches mispredicted"},
    {{"cache-references", "", "PAPI_L3_TCA"}, HARDWARE(CACHE_REFERENCES), "accesses to the last cache, on most processors"},
    {{"cache-misses", "", "PAPI_L3_TCM"}, HARDWARE(CACHE_MISSES), "misses in it"},
    {{"stalled-cycles-frontend", "idle-cycles-frontend", "PAPI_STL_ICY"}, HARDWARE(STALLED_CYCLES_FRONTEND), "cycles with nothing to issue"},
    {{"stalled-cycles-backend", "idle-cycles-backend", "PAPI_RES_STL"}, HARDWARE(STALLED_CYCLES_BACKEND), "cycles stalled on a resource"},
    {{"L1-dcache-loads", "", "PAPI_LD_INS"}, CACHE(L1D, READ, ACCESS), "loads"},
    {{"L1-dcache-stores", "", "PAPI_SR_INS"}, CACHE(L1D, WRITE, ACCESS), "stores"},
    {{"L1-dcache-load-misses", "PAPI_L1_LDM", "PAPI_L1_DCM"}, CACHE(L1D, READ, MISS), "loads that miss the first cache"},
    {{"L1-dcache-store-misses", "", "PAPI_L1_STM"}, CACHE(L1D, WRITE, MISS), "stores that miss it"},
    {{"L1-icache-load-misses", "", "PAPI_L1_ICM"}, CACHE(L1I, READ, MISS), "fetches that miss the first cache"},
    {{"LLC-loads", "", "PAPI_L3_DCR"}, CACHE(LL, READ, ACCESS), "loads from the last cache"},
    {{"LLC-load-misses", "", "PAPI_L3_LDM"}, CACHE(LL, READ, MISS), "loads that miss it"},
    {{"LLC-stores", "", "PAPI_L3_DCW"}, CACHE(LL, WRITE, ACCESS), "stores to the last cache"},
    {{"LLC-store-misses", "", "PAPI_L3_STM"}, CACHE(LL, WRITE, MISS), "stores that miss it"},
    {{"dTLB-loads", "", ""}, CACHE(DTLB, READ, ACCESS), "lookups in the data TLB"},
    {{"dTLB-load-misses", "", "PAPI_TLB_DM"}, CACHE(DTLB, READ, MISS), "misses in it"},
    {{"iTLB-load-misses", "", "PAPI_TLB_IM"}, CACHE(ITLB, READ, MISS), "misses in the instruction TLB"},
    {{"task-clock", "", ""}, SOFTWARE(TASK_CLOCK), "nanoseconds on a processor"},
    {{"cpu-clock", "", ""}, SOFTWARE(CPU_CLOCK), "the same, by the processor's timer"},
    {{"page-faults", "faults", ""}, SOFTWARE(PAGE_FAULTS), "page faults"},
    {{"minor-faults", "", ""}, SOFTWARE(PAGE_FAULTS_MIN), "page faults that need no I/O"},
    {{"major-faults", "", ""}, SOFTWARE(PAGE_FAULTS_MAJ), "page faults that do"},
    {{"context-switches", "cs", ""}, SOFTWARE(CONTEXT_SWITCHES), "context switches"},
    {{"cpu-migrations", "migrations", ""}, SOFTWARE(CPU_MIGRATIONS), "moves to another processor"},
    {{"alignment-faults", "", ""}, SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses that the kernel mended"},
    {{"emulation-faults", "", ""}, SOFTWARE(EMULATION_FAULTS), "instructions that the kernel emulated"},
};
// clang-format on

// libpfm is loaded only when needed: its tables take a millisecond to relocate.
static struct {
    __typeof__(&pfm_get_os_event_encoding) encode;
    __typeof__(&pfm_get_pmu_info) unit_info;
    __typeof__(&pfm_get_event_info) event_info;
    __typeof__(&pfm_get_event_next) next_event;
} pfm;

static bool pfm_load(void)
{
    void *library = pfm.encode ? NULL : dlopen("libpfm.so.4", RTLD_NOW);
#define FIND(function) (__typeof__(&(function)))dlsym(library, #function)
    if (library && (FIND(pfm_initialize))() == PFM_SUCCESS)
        pfm = (__typeof__(pfm)){FIND(pfm_get_os_event_encoding), FIND(pfm_get_pmu_info),
                                FIND(pfm_get_event_info), FIND(pfm_get_event_next)};
    return pfm.encode;
}

static bool encode_by_pfm(const char *name, struct counter_choice *choice)
{
    struct perf_event_attr event = {.size = sizeof event};
    pfm_perf_encode_arg_t request = {.attr = &event, .size = sizeof request};
    if (!pfm_load() || pfm.encode(name, PFM_PLM3, PFM_OS_PERF_EVENT, &request) != PFM_SUCCESS)
        return false;
    *choice = (struct counter_choice){.type = event.type,
                                      .config = {event.config, event.config1, event.config2}};
    return true;
}

static struct error *encode(const char *name, struct counter_choice *choice)
{
    struct nearest nearest = {.typed = name};
    for (const struct known_event *event = known_events;
         event < known_events + COUNT_OF(known_events); event++) {
        for (size_t i = 0; i < COUNT_OF(event->names); i++) {
            *choice = (struct counter_choice){.type = event->type, .config = {event->config}};
            if (*name && strcmp(event->names[i], name) == 0)
                return NULL;
            if (*event->names[i])
                nearest_consider(&nearest, event->names[i]);
        }
    }
    if (*name == 'r' && name[1] && !name[1 + strspn(name + 1, "0123456789abcdefABCDEF")]) {
        *choice = (struct counter_choice){.type = PERF_TYPE_RAW,
                                          .config = {strtoull(name + 1, NULL, 16)}};
        return NULL;
    }
    return encode_by_pfm(name, choice)
               ? NULL
               : error_unknown(
                     "counter", &nearest,
                     pfm.encode
                         ? "kymo avail --list-counters lists them"
                         : "kymo avail --list-counters lists them, and libpfm4 is not installed");
}

// Gives 0 or an error number. The counter takes the kernel's share in too if that is allowed.
static int try_to_count(struct counter_choice *choice, uint64_t period)
{
    choice->counts_kernel = true;
    long fd = counter_open(choice, period);
    if (fd < 0) {
        choice->counts_kernel = false;
        fd = counter_open(choice, period);
    }
    if (fd >= 0)
        close((int)fd);
    bool only_in_kernel = choice->type == PERF_TYPE_SOFTWARE &&
                          (choice->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                           choice->config[0] == PERF_COUNT_SW_CPU_MIGRATIONS);
    if (fd >= 0 && only_in_kernel)
        return period ? EOPNOTSUPP : choice->counts_kernel ? 0 : EACCES;
    return fd < 0 ? (int)-fd : 0;
}

static const char *problem_text(int error)
{
    if (error == EACCES || error == EPERM || error == ENOSYS)
        return "perf_event_open does not allow it (see /proc/sys/kernel/perf_event_paranoid)";
    if (error == ENOENT || error == ENODEV)
        return "the processor has no such counter, or a virtual machine hides it";
    return error == EOPNOTSUPP ? "it cannot be used in this way" : strerror(error);
}

const char *counters_hardware_problem(void)
{
    int error = try_to_count(&(struct counter_choice){.type = PERF_TYPE_HARDWARE}, 0);
    return error ? problem_text(error) : NULL;
}

static struct error *choose(const char *name, uint64_t period, struct counter_choice *choice)
{
    TRY(encode(name, choice));
    text_append(choice->name, choice->name + sizeof choice->name, name);
    int error = try_to_count(choice, period);
    return error ? error_usage("the counter %s is not available: %s", name, problem_text(error))
                 : NULL;
}

static struct error *add_counter(const char *name, struct agent_options *options)
{
    for (uint32_t i = 0; i < options->counter_count; i++)
        if (strcmp(options->counters[i].name, name) == 0)
            return NULL;
    if (options->counter_count == MAX_COUNTERS)
        return error_usage("at most %d counters can be read in one run", MAX_COUNTERS);
    return choose(name, 0, &options->counters[options->counter_count++]);
}

static struct error *add_metric(const char *name, struct agent_options *options)
{
    static const char *const names[] = {"cpu", "memory", "faults", "switches", "io", "network"};
    uint32_t chosen = 0;
    for (unsigned i = 0; i < COUNT_OF(names); i++)
        chosen |= strcmp(name, names[i]) == 0 || strcmp(name, "all") == 0 ? 1u << i : 0;
    options->metrics |= chosen;
    return chosen ? NULL
                  : error_usage("unknown metric %s; there are cpu, memory, faults, switches, io, "
                                "network and all",
                                name);
}

static struct error *add_each(const char *list, struct agent_options *options,
                              struct error *(*add)(const char *, struct agent_options *))
{
    SCOPED_MEMORY char *names = text_copy(list);
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, ", ");
        if (*name)
            TRY(add(name, options));
    }
    return NULL;
}

struct error *counters_choose(const struct settings *settings, struct agent_options *options)
{
    TRY(add_each(settings->counters, options, add_counter));
    TRY(add_each(settings->metrics, options, add_metric));
    if (*settings->sampling_event) {
        if (!settings->sampling_period || !settings->sampling_freq)
            return error_usage("--sampling-event needs a --sampling-period and an -f above 0");
        TRY(choose(settings->sampling_event, settings->sampling_period, &options->trigger));
        TRY(add_counter(settings->sampling_event, options));
        options->trigger_period = settings->sampling_period;
    }
    options->has_metrics = options->metrics || options->counter_count;
    return NULL;
}

static void list_by_pfm(void (*take)(void *, const char *, const char *), void *context)
{
    for (pfm_pmu_t unit = PFM_PMU_NONE; unit < PFM_PMU_MAX && pfm_load(); unit++) {
        pfm_pmu_info_t info = {.size = sizeof info};
        if (pfm.unit_info(unit, &info) != PFM_SUCCESS || !info.is_present ||
            info.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int index = info.first_event; index >= 0; index = pfm.next_event(index)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm.event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
                continue;
            SCOPED_MEMORY char *name = text_format("%s::%s", info.name, event.name);
            take(context, name, event.desc);
        }
    }
}

void counters_list(void (*take)(void *context, const char *name, const char *description),
                   void *context)
{
    for (const struct known_event *event = known_events;
         event < known_events + COUNT_OF(known_events); event++) {
        struct counter_choice choice = {.type = event->type, .config = {event->config}};
        bool exists = try_to_count(&choice, 0) == 0;
        for (size_t i = 0; exists && i < COUNT_OF(event->names); i++)
            if (*event->names[i])
                take(context, event->names[i], event->description);
    }
    if (!counters_hardware_problem())
        list_by_pfm(take, context);
}
