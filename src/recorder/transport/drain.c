#include "recorder/transport/drain.h"

#include "recorder/governor/governor.h"
#include "recorder/process/ranks.h"
#include "recorder/process/shared_lists.h"
#include "recorder/transport/blocks.h"
#include "recorder/transport/requests.h"

static const struct {
    bool loses_events;
    const char *note;
} failure_effects[FAILURE_KINDS] = {
    [FAILURE_EVENT_DROPPED] =
        {true, "events were dropped: the recorder did not keep up (see --buffer-size)"},
    [FAILURE_EVENT_NESTED] = {true, "events were dropped in deeply nested signal handlers"},
    [FAILURE_THREAD_UNTRACKED] =
        {true, "some threads were not recorded: there was no memory for their state"},
    [FAILURE_THREAD_UNSAMPLED] =
        {false, "some threads were not sampled: no timer could be made (see ulimit -i)"},
    [FAILURE_PERF_FALLBACK] = {false, "some threads were sampled by timers, at the kernel's tick "
                                      "rate: no perf event could be had"},
    [FAILURE_REQUEST_DROPPED] = {false, "the recorder did not hear of some libraries or children"},
    [FAILURE_COUNTER_LOST] = {false, "counters are missing for some threads: they could not be "
                                     "opened (see ulimit -n), or the program closed them"},
    [FAILURE_OPENMP_TOOL] = {false,
                             "OpenMP was not recorded: the program has an OMPT tool of its own"},
    [FAILURE_OPENMP_BODIES] = {false, "the threads' work is missing for some OpenMP regions and "
                                      "tasks: there are too many different ones"},
    [FAILURE_MPI_UNKNOWN] =
        {false,
         "MPI calls have no ranks, bytes or waits: the library has neither the standard ABI, nor "
         "that of Open MPI or MPICH"},
    [FAILURE_THREAD_WITHOUT_CLOCK] =
        {false, "some threads have only metrics from when a sandbox took the clock from them, as "
                "seccomp's strict mode does"},
    [FAILURE_CHILD_SHARES_TLS] = {false, "some children were not recorded: clone(CLONE_VM) made "
                                         "them without thread-local storage of their own"},
    [FAILURE_NO_MEMORY] = {true, "events were dropped: kymo had no memory left for them inside the "
                                 "program (see ulimit -v)"},
    [FAILURE_DEVICE_DROPPED] = {true, "the GPU vendor's tracer dropped some kernels or copies"},
    [FAILURE_DEVICE_UNTIMED] = {true, "some kernels or copies are missing: the GPU vendor's tracer "
                                      "gave no times for them, as it does for unfinished work"},
    [FAILURE_PYTHON] = {false, "Python calls were not traced: it takes CPython 3.8 or newer, with "
                               "a free sys.monitoring tool id"},
};

// How much of the header's running totals has been counted.
struct image_header {
    uint64_t failures[FAILURE_KINDS], sampling_ticks, starting_ns;
};

struct drain {
    struct sink *out;
    struct ranks *ranks;
    struct governor *governor;
    struct blocks *blocks;
    struct requests *requests;
};

struct drain *drain_new(struct sink *out, struct ranks *ranks, struct governor *governor,
                        struct blocks *blocks, struct requests *requests)
{
    struct drain *drain = NEW(struct drain);
    *drain = (struct drain){
        .out = out, .ranks = ranks, .governor = governor, .blocks = blocks, .requests = requests};
    return drain;
}

static void read_header(struct drain *drain, struct process *process)
{
    struct address_space *space = &process->space;
    struct image_header *seen = STATE_OF(space->header);
    const struct arena_header *header = arena_header(&space->arena);
    for (size_t i = 0; i < COUNT_OF(header->untouched) && !space->is_damaged; i++)
        if (LOAD(header->untouched[i]))
            arena_count_damage(drain->out, process);
    if (space->arena.lacks_segment)
        arena_note_unmapped(drain->out);
    if (space->is_damaged)
        return;
    for (enum failure failure = 0; failure < FAILURE_KINDS; failure++) {
        uint64_t fresh = excess(LOAD(header->failures[failure]), seen->failures[failure]);
        if (!fresh)
            continue;
        if (!seen->failures[failure])
            catalog_note(drain->out->catalog, "%s", failure_effects[failure].note);
        seen->failures[failure] += fresh;
        if (failure == FAILURE_THREAD_UNSAMPLED || failure == FAILURE_THREAD_WITHOUT_CLOCK)
            fact_increase(drain->out->catalog, FACT_THREADS_UNSAMPLED, fresh);
        if (failure_effects[failure].loses_events) {
            drain->out->writer.lost_events += fresh;
            process_emit(
                drain->out, process,
                &(struct event){.kind = EVENT_LOSS, .ns = sink_now_ns(drain->out), .value = fresh});
        }
    }
    uint64_t sampling_ticks = excess(LOAD(header->sampling_ticks), seen->sampling_ticks),
             slope = drain->out->time.latest.slope;
    seen->sampling_ticks += sampling_ticks;
    fact_increase(drain->out->catalog, FACT_SAMPLING_NS, ticks_scaled(sampling_ticks, slope));
    governor_charge(process, ticks_scaled(sampling_ticks, slope), 0);
    uint64_t starting_ns = excess(LOAD(header->starting_ns), seen->starting_ns);
    seen->starting_ns += starting_ns;
    if (starting_ns)
        fact_increase(drain->out->catalog, FACT_STARTING_NS, starting_ns);
    uint32_t ranks = LOAD(header->ranks);
    ranks_offer(drain->ranks, process, RANK_FROM_MPI, header->rank, ranks);
    uint64_t probe_milliticks = LOAD(header->probe_milliticks);
    if (probe_milliticks && !fact_value(drain->out->catalog, FACT_PROBE_COST_PS))
        fact_set(drain->out->catalog, FACT_PROBE_COST_PS, ticks_scaled(probe_milliticks, slope));
}

void drain_process(struct drain *drain, struct process *process)
{
    if (!process_has_agent(process))
        return;
    // A block that is seen now can only name modules that were announced before it.
    blocks_adopt(drain->out, process);
    requests_take(drain->requests, process);
    read_header(drain, process);
    uint64_t earlier_events = drain->out->writer.events - drain->governor->probe_events;
    blocks_read(drain->blocks, process);
    governor_charge(
        process, 0,
        excess(drain->out->writer.events - drain->governor->probe_events, earlier_events));
    governor_check(drain->governor, process);
}

bool drain_is_awaited(const struct process *process)
{
    const struct arena_header *header = arena_header(&process->space.arena);
    return header && (LOAD(header->opened) || LOAD(header->requests));
}

void drain_end_image(struct process *process)
{
    blocks_end_image(process);
    free(process->space.header);
}

void drain_free(struct drain *drain)
{
    free(drain);
}
