#include "recorder/governor/governor.h"

#include <math.h>

#include "bare/sys.h"
#include "recorder/probes/probes.h"
#include "recorder/symbols/module_files.h"

// Lets short programs, and start-up, keep every call.
#define FIRST_CREDIT_NS (10.0 * NS_PER_MS)
// Credit and debt are capped at what this much work earns, so that an old phase counts for nothing.
#define MEMORY_NS (2.0 * NS_PER_S)
// Among a program's own code, a probe also costs jumps, cache lines and branch history.
#define COST_IN_PRACTICE 1.5
// Whatever else costs the process, probes keep this share of the cap.
#define LEAST_SHARE 0.2
// Events that cost this many times what they earn meanwhile are a new phase of the program.
#define NEW_PHASE_FACTOR 8
// Any other event, with its arguments, from the program to the exported trace.
#define OTHER_EVENT_NS 800
// Demoting stops at this share of what probes may cost, which leaves room for repaying the debt.
#define TARGET_SHARE 0.5
// With fewer hits, a function's rate is not known.
#define MIN_HITS 64
// In units of a probe's cost: the slow path saves more registers, and writes two records.
#define SLOW_PATH_COST 2
// Reading an event back at the end of the run, in units of a probe's cost.
#define SUMMARY_COST 1.5
#define EXPORT_COST 9
// And each function, stack, tally and file of the catalog, in the web report's tables.
#define ITEM_NS 7000
// What any run costs: the recorder's start, names, and the results' fixed part.
#define FIXED_NS (60 * NS_PER_MS)
// They read only so much of a long run, and take about this long for it.
#define MOST_RESULTS_NS (3.0 * NS_PER_S)

struct busy_unit {
    uint32_t unit, hits;
};

struct governor *governor_new(struct sink *out, struct probes *probes)
{
    struct governor *governor = NEW(struct governor);
    *governor = (struct governor){.out = out, .probes = probes};
    return governor;
}

struct budget *governor_budget(const struct governor *governor, struct process *process)
{
    struct budget *budget = STATE_OF(process->space.budget);
    VEC_REACH(budget->hits, governor->probes->unit_count);
    return budget;
}

void governor_count_slow(struct governor *governor, struct process *process, uint32_t unit)
{
    struct budget *budget = governor_budget(governor, process);
    for (int i = 0; i < SLOW_PATH_COST; i++)
        budget_count(budget, unit);
    budget->events += SLOW_PATH_COST;
    governor->probe_events++;
}

void governor_charge(struct process *process, uint64_t ns, uint64_t other_events)
{
    if (process->space.budget)
        process->space.budget->other_ns += ns + other_events * OTHER_EVENT_NS;
}

void governor_end_image(struct process *process)
{
    struct budget *budget = process->space.budget;
    if (!budget)
        return;
    VEC_FREE(budget->hits);
    VEC_FREE(budget->hit_units);
    map_free(&budget->demoted);
    free(budget);
}

static int busiest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct busy_unit *)b)->hits, ((const struct busy_unit *)a)->hits);
}

static void post_disable_commands(struct process *process, const struct module_file *file,
                                  const id_vec *units)
{
    struct arena_view *arena = &process->space.arena;
    VEC_EACH (mapping, process->space.mappings) {
        bool is_module = mapping->file == file && mapping->start != mapping->unwind.code_address;
        for (size_t first = 0; is_module && first < units->count; first += DISABLE_MAX_UNITS) {
            arena_ref ref = arena_take(arena, 0);
            struct disable_command *command = arena_at(arena, ref, arena_class_bytes(0));
            if (!command)
                return;
            size_t count = MIN(units->count - first, DISABLE_MAX_UNITS);
            command->module_start = mapping->start;
            command->count = (uint32_t)count;
            memcpy(command->units, units->items + first, count * sizeof *command->units);
            arena_push(&arena_header(arena)->disable_commands, ref, &command->node);
        }
    }
}

// Marks the function, and the loops that are switched off with it.
static void mark_demoted(struct governor *governor, struct process *process,
                         struct module_file *file, uint32_t unit, uint64_t ns)
{
    const struct probe_table *probe_table = &file->plan.probe_table;
    for (size_t i = VEC_RANK(probe_table->scopes, unit, unit);
         i-- && probe_table->scopes.items[i].unit == unit;) {
        uint32_t function = probes_function(governor->probes, file, (uint32_t)i);
        function_edit(governor->out->catalog, function)->demoted = 1;
        process_emit(governor->out, process,
                     &(struct event){.kind = EVENT_DEMOTED, .id = function, .ns = ns});
    }
}

static void demote(struct governor *governor, struct process *process,
                   const struct busy_unit *chosen, size_t count)
{
    uint64_t ns = sink_now_ns(governor->out);
    id_vec units = {0};
    VEC_EACH (probed, governor->probes->files) {
        units.count = 0;
        for (size_t i = 0; i < count; i++)
            if (probes_file_of_unit(governor->probes, chosen[i].unit) == probed->file)
                VEC_PUSH(units, chosen[i].unit - probed->first_unit);
        post_disable_commands(process, probed->file, &units);
        VEC_EACH (unit, units) {
            map_put(&process->space.budget->demoted, probed->first_unit + *unit, 1);
            mark_demoted(governor, process, probed->file, *unit, ns);
        }
    }
    VEC_FREE(units);
}

static void shed_load(struct governor *governor, struct process *process, double affordable_events)
{
    struct budget *budget = process->space.budget;
    VEC(struct busy_unit) busy = {0};
    double events = 0;
    VEC_EACH (unit, budget->hit_units) {
        uint32_t hits = map_get(&budget->demoted, *unit) ? 0 : budget->hits.items[*unit];
        events += hits;
        if (hits >= MIN_HITS)
            VEC_PUSH(busy, {.unit = *unit, .hits = hits});
    }
    VEC_SORT(busy, busiest_first);
    size_t count = 0;
    while (count < busy.count && events > affordable_events)
        events -= busy.items[count++].hits;
    if (count)
        demote(governor, process, busy.items, count);
    VEC_FREE(busy);
}

static void forget_half(struct budget *budget)
{
    size_t kept = 0;
    VEC_EACH (unit, budget->hit_units)
        if (budget->hits.items[*unit] /= 2)
            budget->hit_units.items[kept++] = *unit;
    budget->hit_units.count = kept;
    budget->window_ns /= 2;
}

static double cost_afterwards(const struct settings *settings)
{
    bool exports = strcmp(settings->export_formats, "none") != 0 && !settings->summary_only;
    return (settings->quiet ? 0 : SUMMARY_COST) + (exports ? EXPORT_COST : 0);
}

static double probe_cost_ns(const struct governor *governor)
{
    return (double)fact_value(governor->out->catalog, FACT_PROBE_COST_PS) / 1000 * COST_IN_PRACTICE;
}

void governor_store_costs(const struct governor *governor)
{
    struct sink *out = governor->out;
    double afterwards = cost_afterwards(out->settings),
           other_events = (double)excess(out->writer.events, governor->probe_events),
           items = (double)function_count(out->catalog) + stack_count(out->catalog) +
                   tally_count(out->catalog) + file_count(out->catalog),
           events_ns = (double)governor->probe_events * probe_cost_ns(governor) * afterwards +
                       (other_events * OTHER_EVENT_NS + items * ITEM_NS) * afterwards /
                           (SUMMARY_COST + EXPORT_COST);
    fact_set(out->catalog, FACT_PROBE_EVENTS, governor->probe_events);
    fact_set(out->catalog, FACT_RECORDER_CPU_NS, sys_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    fact_set(out->catalog, FACT_RESULTS_NS, (uint64_t)fmin(events_ns, MOST_RESULTS_NS));
}

void governor_check(struct governor *governor, struct process *process)
{
    struct budget *budget = process->space.budget;
    double share = governor->out->settings->overhead / 100;
    clockid_t clock;
    if (share <= 0 || governor->out->settings->causal || !budget || !budget->hit_units.count ||
        !budget->events || clock_getcpuclockid(process->pid, &clock) != 0)
        return;
    double probe_ns = probe_cost_ns(governor);
    // The drain's share is capped, since its first readings include making names.
    double event_ns =
        probe_ns * (1 + cost_afterwards(governor->out->settings)) +
        fmin((double)governor->probe_drain_ns / (double)governor->probe_events, 2 * probe_ns);
    uint64_t cpu_ns = sys_clock_ns(clock);
    double used_ns = budget->cpu_ns ? (double)excess(cpu_ns, budget->cpu_ns) : 0,
           events = (double)budget->events;
    // At least a tenth counts as work, in case the cost of a probe is overestimated.
    double own_ns = fmax(used_ns - events * probe_ns, used_ns / 10);
    if (!budget->cpu_ns) {
        budget->credit_ns = FIRST_CREDIT_NS;
        budget->other_ns += FIXED_NS;
    }
    budget->cpu_ns = cpu_ns;
    budget->events = 0;
    budget->window_ns += own_ns;
    budget->recent_ns += own_ns;
    budget->recent_other_ns += (double)EXCHANGE(budget->other_ns, 0);
    share = fmax(share - budget->recent_other_ns / fmax(budget->recent_ns, 1), share * LEAST_SHARE);

    double limit_ns = fmax(FIRST_CREDIT_NS, share * MEMORY_NS), cost_ns = events * event_ns;
    budget->credit_ns =
        fmax(fmin(budget->credit_ns + share * own_ns - cost_ns, limit_ns), -limit_ns);
    if (budget->credit_ns < 0) {
        // The calm before would excuse most of its functions, and each round of demoting is dear.
        bool is_new_phase = cost_ns > NEW_PHASE_FACTOR * share * own_ns;
        shed_load(governor, process,
                  TARGET_SHARE * share * (is_new_phase ? own_ns : budget->window_ns) / event_ns);
    }
    if (budget->window_ns > MEMORY_NS / 8)
        forget_half(budget);
    if (budget->recent_ns > MEMORY_NS) {
        budget->recent_ns /= 2;
        budget->recent_other_ns /= 2;
    }
}

void governor_free(struct governor *governor)
{
    free(governor);
}
