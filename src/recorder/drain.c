#include "recorder/drain.h"

#include "bare/sys.h"
#include "base/units.h"
#include "recorder/governor.h"
#include "recorder/processes.h"
#include "recorder/requests.h"
#include "recorder/runs.h"

#define MAX_STACK_DEPTH (16 * MIB)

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
         "MPI calls have no ranks, bytes or waits: the library is neither Open MPI nor like MPICH"},
    [FAILURE_DEVICE_DROPPED] = {true, "the GPU vendor's tracer dropped some kernels or copies"},
    [FAILURE_PYTHON] = {false, "Python calls were not traced: it takes CPython 3.8 or newer, with "
                               "the GIL and a free sys.monitoring tool id"},
};

void drain_stack(struct arena_view *arena, arena_ref *stack, id_vec *refs)
{
    const struct piece *piece;
    for (arena_ref ref = LOAD(*stack) ? EXCHANGE(*stack, 0) : 0;
         refs->count < MAX_STACK_DEPTH && (piece = arena_at(arena, ref, sizeof *piece));
         ref = LOAD(piece->next))
        VEC_PUSH(*refs, ref);
    id_vec_reverse(refs);
}

void drain_count_damage(struct recorder *recorder, struct process *process)
{
    process->space.is_damaged = true;
    recorder->writer.lost_events++;
    catalog_note(recorder->catalog, "the program wrote into kymo's buffers: events were lost, and "
                                    "its figures from then on may be wrong");
}

static void adopt_blocks(struct recorder *recorder, struct process *process)
{
    struct address_space *space = &process->space;
    id_vec refs = {0};
    drain_stack(&space->arena, &arena_header(&space->arena)->opened, &refs);
    VEC_EACH (ref, refs) {
        const struct block *shared = arena_at(&space->arena, *ref, sizeof *shared);
        struct block block = shared ? *shared : (struct block){.lane = LANES};
        unsigned size_class = block.piece.size_class;
        if (size_class > BLOCK_LARGEST_CLASS || block.lane >= LANES ||
            !arena_at(&space->arena, *ref, arena_class_bytes(size_class))) {
            drain_count_damage(recorder, process);
            continue;
        }
        struct traced_thread *thread = thread_for_block(recorder, process, &block);
        thread->open_blocks++;
        VEC_PUSH(space->blocks, {*ref, size_class, block.lane, thread});
    }
    VEC_FREE(refs);
}

// Whether the block is finished with.
static bool read_block(struct recorder *recorder, struct process *process, struct open_block *block,
                       uint64_t recent_ticks)
{
    uint64_t size = arena_class_bytes(block->size_class),
             capacity = size - sizeof(struct block) - sizeof(struct block_tail);
    const char *memory = arena_at(&process->space.arena, block->ref, size);
    const struct block_tail *tail = (const struct block_tail *)(memory + size) - 1;
    bool closed = LOAD(tail->closed);
    uint64_t written = capacity + (uint64_t)LOAD(tail->left);
    if (written == block->read_bytes)
        return closed;
    const struct record *records = (const struct record *)(memory + sizeof(struct block));
    struct record_origin origin = {block->thread, block->lane, recent_ticks};
    if (written > capacity || written < block->read_bytes || written % RECORD_BYTES ||
        !runs_take(recorder, process, &origin, records + block->read_bytes / RECORD_BYTES,
                   records + written / RECORD_BYTES))
        drain_count_damage(recorder, process);
    if (written <= capacity && written % RECORD_BYTES == 0)
        block->read_bytes = written;
    return closed;
}

static void recycle(struct arena_view *arena, const struct open_block *block)
{
    struct arena_header *header = arena_header(arena);
    block->thread->open_blocks--;
    arena_give(arena, block->ref, block->size_class);
    FETCH_ADD(header->recycled, 1);
    if (EXCHANGE(header->starved, 0))
        sys_futex_wake(&header->recycled);
}

static void read_blocks(struct recorder *recorder, struct process *process)
{
    struct address_space *space = &process->space;
    uint64_t recent_ticks = timebase_ticks_now(&recorder->time),
             events_before = recorder->probe_events;
    uint64_t start_ns = recorder->probes.count ? thread_cpu_ns() : 0;
    size_t kept = 0;
    VEC_EACH (block, space->blocks) {
        if (read_block(recorder, process, block, recent_ticks))
            recycle(&space->arena, block);
        else
            space->blocks.items[kept++] = *block;
    }
    bool any_closed = kept < space->blocks.count;
    space->blocks.count = kept;
    if (recorder->probe_events > events_before)
        recorder->probe_drain_ns += thread_cpu_ns() - start_ns;
    if (any_closed)
        threads_reap(recorder, process);
}

void drain_blocks(struct recorder *recorder, struct process *process)
{
    adopt_blocks(recorder, process);
    read_blocks(recorder, process);
}

static void read_header(struct recorder *recorder, struct process *process)
{
    struct address_space *space = &process->space;
    const struct arena_header *header = arena_header(&space->arena);
    for (size_t i = 0; i < COUNT_OF(header->untouched) && !space->is_damaged; i++)
        if (LOAD(header->untouched[i]))
            drain_count_damage(recorder, process);
    if (space->is_damaged)
        return;
    for (enum failure failure = 0; failure < FAILURE_KINDS; failure++) {
        uint64_t fresh = excess(LOAD(header->failures[failure]), space->failures[failure]);
        if (!fresh)
            continue;
        if (!space->failures[failure])
            catalog_note(recorder->catalog, "%s", failure_effects[failure].note);
        space->failures[failure] += fresh;
        if (failure == FAILURE_THREAD_UNSAMPLED)
            fact_increase(recorder->catalog, FACT_THREADS_UNSAMPLED, fresh);
        if (failure_effects[failure].loses_events) {
            recorder->writer.lost_events += fresh;
            process_emit(recorder, process,
                         &(struct event){
                             .kind = EVENT_LOSS, .ns = recorder_now_ns(recorder), .value = fresh});
        }
    }
    uint64_t sampling_ticks = excess(LOAD(header->sampling_ticks), space->sampling_ticks),
             slope = recorder->time.latest.slope;
    space->sampling_ticks += sampling_ticks;
    fact_increase(recorder->catalog, FACT_SAMPLING_NS, ticks_scaled(sampling_ticks, slope));
    uint32_t ranks = LOAD(header->ranks);
    if (ranks && !track_at(recorder->catalog, process_track(recorder, process))->ranks) {
        struct track_item *track = track_edit(recorder->catalog, process->track);
        track->ranks = ranks;
        track->rank = header->rank;
    }
    uint64_t probe_milliticks = LOAD(header->probe_milliticks);
    if (probe_milliticks && !fact_value(recorder->catalog, FACT_PROBE_COST_PS))
        fact_set(recorder->catalog, FACT_PROBE_COST_PS, ticks_scaled(probe_milliticks, slope));
}

void drain_process(struct recorder *recorder, struct process *process)
{
    if (!process_has_agent(process))
        return;
    // A block that is seen now can only name modules that were announced before it.
    adopt_blocks(recorder, process);
    requests_take(recorder, process);
    read_header(recorder, process);
    read_blocks(recorder, process);
    governor_check(recorder, process);
}
