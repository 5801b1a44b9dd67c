#include "recorder/governor.h"

#include <math.h>

#include "bare/sys.h"
#include "recorder/probes.h"
#include "recorder/processes.h"

// Lets short programs, and start-up, keep every call.
#define FIRST_CREDIT_NS (10.0 * NS_PER_MS)
#define MEMORY_NS (2.0 * NS_PER_S)
// Among a program's own code, a probe also costs jumps, cache lines and branch history.
#define COST_IN_PRACTICE 1.5
// Demoting stops at this share of the cap, which leaves room for sampling and for repaying the
// debt.
#define TARGET_SHARE 0.5
// With fewer, a function's rate is not known.
#define MIN_HITS 64
#define SLOW_PATH_COST 2
// Reading an event back at the end of the run, in units of a probe's cost.
#define SUMMARY_COST 1.5
#define EXPORT_COST 4.5

struct busy_unit {
    uint32_t unit, hits;
};

void allowance_count_slow(struct recorder *recorder, struct allowance *allowance, uint32_t unit)
{
    VEC_REACH(allowance->hits, recorder->unit_count);
    for (int i = 0; i < SLOW_PATH_COST; i++)
        allowance_count(allowance, unit);
    allowance->events += SLOW_PATH_COST;
    recorder->probe_events++;
}

void allowance_free(struct allowance *allowance)
{
    VEC_FREE(allowance->hits);
    VEC_FREE(allowance->hit_units);
    map_free(&allowance->demoted);
}

static int busiest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct busy_unit *)b)->hits, ((const struct busy_unit *)a)->hits);
}

static void post_orders(struct process *process, const struct module_file *file,
                        const id_vec *units)
{
    struct arena_view *arena = &process->space.arena;
    VEC_EACH (mapping, process->space.mappings) {
        bool is_module = mapping->file == file && mapping->start != mapping->unwind.code_address;
        for (size_t first = 0; is_module && first < units->count; first += ORDER_MAX_UNITS) {
            arena_ref ref = arena_take(arena, 0);
            struct order *order = arena_at(arena, ref, arena_class_bytes(0));
            if (!order)
                return;
            size_t count = MIN(units->count - first, ORDER_MAX_UNITS);
            order->module_start = mapping->start;
            order->count = (uint32_t)count;
            memcpy(order->units, units->items + first, count * sizeof *order->units);
            arena_push(&arena_header(arena)->orders, ref, &order->piece);
        }
    }
}

// The function, and the loops that it takes with it.
static void mark_demoted(struct recorder *recorder, struct process *process,
                         struct module_file *file, uint32_t unit, uint64_t ns)
{
    const struct catalogue *catalogue = &file->plan.catalogue;
    for (size_t i = VEC_RANK(catalogue->subjects, unit, unit);
         i-- && catalogue->subjects.items[i].unit == unit;) {
        uint32_t function = probes_function(recorder, file, (uint32_t)i);
        function_edit(recorder->catalog, function)->demoted = 1;
        process_emit(recorder, process,
                     &(struct event){.kind = EVENT_DEMOTED, .id = function, .ns = ns});
    }
}

static void demote(struct recorder *recorder, struct process *process,
                   const struct busy_unit *chosen, size_t count)
{
    uint64_t ns = recorder_now_ns(recorder);
    id_vec units = {0};
    VEC_EACH (probed, recorder->probed_files) {
        units.count = 0;
        for (size_t i = 0; i < count; i++)
            if (probes_file_of_unit(recorder, chosen[i].unit) == probed->file)
                VEC_PUSH(units, chosen[i].unit - probed->first_unit);
        post_orders(process, probed->file, &units);
        VEC_EACH (unit, units) {
            map_put(&process->space.allowance.demoted, probed->first_unit + *unit, 1);
            mark_demoted(recorder, process, probed->file, *unit, ns);
        }
    }
    VEC_FREE(units);
}

static void shed_load(struct recorder *recorder, struct process *process, double affordable_events)
{
    struct allowance *allowance = &process->space.allowance;
    VEC(struct busy_unit) busy = {0};
    double events = 0;
    VEC_EACH (unit, allowance->hit_units) {
        uint32_t hits = map_get(&allowance->demoted, *unit) ? 0 : allowance->hits.items[*unit];
        events += hits;
        if (hits >= MIN_HITS)
            VEC_PUSH(busy, {*unit, hits});
    }
    VEC_SORT(busy, busiest_first);
    size_t count = 0;
    while (count < busy.count && events > affordable_events)
        events -= busy.items[count++].hits;
    if (count)
        demote(recorder, process, busy.items, count);
    VEC_FREE(busy);
}

static void forget_half(struct allowance *allowance)
{
    size_t kept = 0;
    VEC_EACH (unit, allowance->hit_units)
        if (allowance->hits.items[*unit] /= 2)
            allowance->hit_units.items[kept++] = *unit;
    allowance->hit_units.count = kept;
    allowance->window_ns /= 2;
}

static double cost_afterwards(const struct settings *settings)
{
    bool exports = strcmp(settings->export_formats, "none") != 0 && !settings->summary_only;
    return (settings->quiet ? 0 : SUMMARY_COST) + (exports ? EXPORT_COST : 0);
}

void governor_check(struct recorder *recorder, struct process *process)
{
    struct allowance *allowance = &process->space.allowance;
    double share = recorder->settings->overhead / 100;
    clockid_t clock;
    if (share <= 0 || recorder->settings->causal || !allowance->hit_units.count ||
        !allowance->events || clock_getcpuclockid(process->pid, &clock) != 0)
        return;
    double probe_ns =
        (double)fact_value(recorder->catalog, FACT_PROBE_COST_PS) / 1000 * COST_IN_PRACTICE;
    double event_ns =
        probe_ns * (1 + cost_afterwards(recorder->settings)) +
        fmin((double)recorder->probe_drain_ns / (double)recorder->probe_events, 2 * probe_ns);
    uint64_t cpu_ns = sys_clock_ns(clock);
    double used_ns = allowance->cpu_ns ? (double)excess(cpu_ns, allowance->cpu_ns) : 0,
           events = (double)allowance->events;
    double own_ns = fmax(used_ns - events * probe_ns, used_ns / 10);
    if (!allowance->cpu_ns)
        allowance->credit_ns = FIRST_CREDIT_NS;
    allowance->cpu_ns = cpu_ns;
    allowance->events = 0;

    double limit_ns = fmax(FIRST_CREDIT_NS, share * MEMORY_NS);
    allowance->credit_ns =
        fmax(fmin(allowance->credit_ns + share * own_ns - events * event_ns, limit_ns), -limit_ns);
    allowance->window_ns += own_ns;
    if (allowance->credit_ns < 0)
        shed_load(recorder, process, TARGET_SHARE * share * allowance->window_ns / event_ns);
    if (allowance->window_ns > MEMORY_NS / 8)
        forget_half(allowance);
}
