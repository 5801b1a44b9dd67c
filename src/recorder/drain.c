#include "recorder/drain.h"

#include "bare/sys.h"
#include "base/units.h"
#include "recorder/governor.h"
#include "recorder/probes.h"
#include "recorder/processes.h"
#include "recorder/records.h"
#include "recorder/requests.h"
#include "recorder/wire_names.h"

#define MAX_STACK_DEPTH (16 * MIB)
// The encoder's buffers are checked against the chunk size after this many probes.
#define PROBE_RUN 4096
#define PREFETCHED_RECORDS 64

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

// Probes keep firing while recording is off. What is certain to lie in such a time is dropped
// here; the reader, which sees all switches in order, drops the rest.
static uint64_t unwanted_from_ticks(const struct recorder *recorder, const struct process *process,
                                    const struct traced_thread *thread)
{
    uint64_t stopped_ticks = LOAD(arena_header(&process->space.arena)->stopped_since_ticks);
    return MIN(MIN(recorder->paused_since_ticks - 1, stopped_ticks - 1),
               thread->stopped_since_ticks - 1);
}

struct familiar {
    const struct probe_entry *probes;
    size_t probe_count;
    uint32_t *hits;
    struct time_segment time;
    uint64_t span_ticks; // of that segment, as far as events are wanted
};

// The recorder's inner loop, which calls nothing and so stays in registers. It takes the entries
// and exits of functions that have been counted before.
static NOINLINE const struct record *take_familiar(const struct familiar *familiar,
                                                   struct probe_run *shared,
                                                   const struct record *at,
                                                   const struct record *end)
{
    const struct familiar known = *familiar;
    struct probe_run run = *shared;
    const struct record *first = at;
    for (; at < end; at++) {
        __builtin_prefetch(at + PREFETCHED_RECORDS);
        uint64_t words[2];
        memcpy(&words[0], (const char *)at + offsetof(struct record, detail_low), 8);
        memcpy(&words[1], (const char *)at + offsetof(struct record, detail_high), 8);
        // Rotated, any other kind than a probe is too large a number.
        uint32_t tag = at->tag, id = tag >> RECORD_KIND_BITS | tag << (32 - RECORD_KIND_BITS);
        uint64_t ticks = ((words[1] >> 16) - known.time.ticks) & RECORD_FIELD_MASK;
        if (UNLIKELY(id >= known.probe_count || ticks >= known.span_ticks))
            break;
        const struct probe_entry *probe = &known.probes[id];
        if (UNLIKELY(!probe->resolved || probe->role > PROBE_EXIT || !known.hits[probe->unit]))
            break;
        known.hits[probe->unit]++;
        probe_run_append(&run, (enum event_kind)probe->role, probe->subject,
                         known.time.ns + ticks_scaled(ticks, known.time.slope),
                         (words[0] & RECORD_FIELD_MASK) + probe->sp_offset);
    }
    run.count += (uint32_t)(at - first);
    *shared = run;
    return at;
}

// Takes probes for as long as they come, and says where it stopped.
static const struct record *take_probes(struct recorder *recorder, struct process *process,
                                        const struct record_origin *origin, const struct record *at,
                                        const struct record *end)
{
    struct traced_thread *thread = origin->thread;
    struct stream *stream = thread_stream(thread, origin->lane);
    struct allowance *allowance = &process->space.allowance;
    VEC_REACH(allowance->hits, recorder->unit_count);
    const struct record *first = at;
    end = MIN(end, at + PROBE_RUN);
    const struct probe_entry *probes = recorder->probes.items;
    uint64_t unwanted_ticks = unwanted_from_ticks(recorder, process, thread),
             recent_ticks = origin->recent_ticks;
    size_t probe_count = recorder->probes.count;
    struct probe_run run = probe_run_begin(&stream->encoder, (size_t)(end - at));
    uint64_t end_ticks;
    struct familiar known = {
        probes, probe_count, allowance->hits.items,
        timebase_segment(&recorder->time, record_ticks(at, recent_ticks), &end_ticks)};
    known.span_ticks =
        excess(MIN(MIN(end_ticks, unwanted_ticks), recent_ticks + RECORD_FIELD_MASK / 2),
               known.time.ticks);
    for (; at < end && (!run.count || (at = take_familiar(&known, &run, at, end)) < end); at++) {
        struct record record = *at;
        if (record_kind(&record) != RECORD_PROBE || record_id(&record) >= probe_count)
            break;
        const struct probe_entry *probe = &probes[record_id(&record)];
        if (UNLIKELY(!probe->resolved))
            probe_resolve(recorder, record_id(&record));
        if (UNLIKELY(probe->role == PROBE_COUNT)) {
            recorder->counts.items[probe->subject]++;
            recorder->counts_changed = true;
            continue;
        }
        if (UNLIKELY(probe->role >= PROBE_JUMP && probe->role != PROBE_UNWOUND))
            break;
        allowance_count(allowance, probe->unit);
        uint64_t ticks = record_ticks(&record, recent_ticks);
        if (UNLIKELY(ticks >= unwanted_ticks))
            continue;
        enum event_kind kind =
            probe->role == PROBE_UNWOUND ? EVENT_UNWOUND : (enum event_kind)probe->role;
        probe_run_add(&run, kind, probe->subject, timebase_ns(&recorder->time, ticks),
                      record_detail(&record) + probe->sp_offset, probe->callee);
    }
    probe_run_end(&run, &stream->encoder);
    thread->last_ns = MAX(thread->last_ns, stream->encoder.last_ns);
    allowance->events += (uint64_t)(at - first);
    recorder->writer.events += (uint64_t)(at - first);
    recorder->probe_events += (uint64_t)(at - first);
    stream_settle(&recorder->writer, stream);
    return at;
}

// Likewise for the ends of regions that have a known name and no arguments.
static const struct record *take_bare_regions(struct recorder *recorder, struct process *process,
                                              const struct record_origin *origin,
                                              const struct record *at, const struct record *end)
{
    struct stream *stream = thread_stream(origin->thread, origin->lane);
    const struct record *first = at;
    end = MIN(end, at + PROBE_RUN);
    struct probe_run run = probe_run_begin(&stream->encoder, (size_t)(end - at));
    for (; at < end; at++) {
        struct record record = *at;
        uint64_t ticks = record_ticks(&record, origin->recent_ticks);
        uint32_t function = record_is_bare_region(&record)
                                ? name_known(process, record_id(&record), USE_REGION)
                                : 0;
        if (!function || ticks > origin->recent_ticks)
            break;
        probe_run_add_region(&run, record_kind(&record) == RECORD_BEGIN ? EVENT_BEGIN : EVENT_END,
                             function, timebase_ns(&recorder->time, ticks));
    }
    probe_run_end(&run, &stream->encoder);
    origin->thread->last_ns = MAX(origin->thread->last_ns, stream->encoder.last_ns);
    recorder->writer.events += (uint64_t)(at - first);
    stream_settle(&recorder->writer, stream);
    return at;
}

_Static_assert((int)PROBE_ENTER == (int)EVENT_ENTER && (int)PROBE_EXIT == (int)EVENT_EXIT &&
                   (int)PROBE_TAIL_EXIT == (int)EVENT_TAIL_EXIT,
               "the same order");

static bool take_jump(struct recorder *recorder, struct process *process,
                      const struct record_origin *origin, const struct record *pair)
{
    struct record target = pair[0], record = pair[1];
    uint64_t ticks = record_ticks(&record, origin->recent_ticks);
    if (record_kind(&record) != RECORD_PROBE || !record_id(&record) ||
        record_id(&record) >= recorder->probes.count)
        return false;
    allowance_count_slow(recorder, &process->space.allowance,
                         recorder->probes.items[record_id(&record)].unit);
    struct event event = {.kind = EVENT_TAIL_EXIT,
                          .ns = timebase_ns(&recorder->time, ticks),
                          .sp = record_detail(&record)};
    if (probe_follow_jump(recorder, process, record_id(&record), record_detail(&target), &event))
        thread_emit(recorder, origin->thread, origin->lane, &event);
    return true;
}

static bool take_records(struct recorder *recorder, struct process *process,
                         const struct record_origin *origin, const struct record *at,
                         const struct record *end)
{
    while (at < end) {
        struct record record = *at;
        const struct record *next;
        if (record_is_bare_region(&record) &&
            (next = take_bare_regions(recorder, process, origin, at, end)) > at) {
            at = next;
        } else if (record_kind(&record) == RECORD_PROBE) {
            next = take_probes(recorder, process, origin, at, end);
            // A jump through a null pointer comes without its target.
            if (next == at && record_id(&record) >= recorder->probes.count)
                return false;
            at = MAX(next, at + 1);
        } else if (record_kind(&record) == RECORD_TAIL_TARGET) {
            if (end - at < 2 || !take_jump(recorder, process, origin, at))
                return false;
            at += 2;
        } else {
            uint64_t payload_bytes = record_detail(&record),
                     payload_records = ALIGN_UP(payload_bytes, RECORD_BYTES) / RECORD_BYTES;
            if (payload_records >= (uint64_t)(end - at) ||
                !record_take(recorder, process, origin, &record,
                             (struct bytes){(const uint8_t *)(at + 1), payload_bytes}))
                return false;
            at += 1 + payload_records;
        }
    }
    return true;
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
        !take_records(recorder, process, &origin, records + block->read_bytes / RECORD_BYTES,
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
