#include "recorder/events/batches.h"

#include "recorder/events/paused_calls.h"
#include "recorder/governor/governor.h"
#include "recorder/metrics/tallies.h"
#include "recorder/probes/probes.h"
#include "recorder/symbols/wire_names.h"
#include "wire/sources/page_fault.h"

// The encoder's buffers are checked against the chunk size after this many probes.
#define BATCH_RECORDS 4096
// The records were written on another core. This is 16 cache lines ahead.
#define PREFETCHED_RECORDS 64
// Looking for repeats only this seldom costs other programs next to nothing.
#define UNCHECKED_RECORDS 128
// A record's tag and address. Its time follows.
#define PLACE_BYTES (offsetof(struct record, detail_high) + 2)

struct batches {
    struct sink *out;
    struct probes *probes;
    struct governor *governor;
    struct records *records;
    struct paused_calls paused;
};

struct batches *batches_new(struct sink *out, struct probes *probes, struct governor *governor,
                            struct records *records)
{
    struct batches *batches = NEW(struct batches);
    *batches = (struct batches){.out = out,
                                .probes = probes,
                                .governor = governor,
                                .records = records,
                                .paused = {.out = out, .probes = probes, .governor = governor}};
    return batches;
}

// All that the fast path reads.
struct fast_path {
    const struct probe_entry *probes;
    size_t probe_count;
    uint32_t *hits;
    struct time_segment time;
    uint64_t length_ticks; // of that segment
};

static ALWAYS_INLINE uint64_t ticks_since(const struct record *record, uint64_t ticks)
{
    uint64_t word;
    memcpy(&word, (const char *)record + offsetof(struct record, detail_high), sizeof word);
    return ((word >> 16) - ticks) & RECORD_FIELD_MASK;
}

// The recorder's inner loop, which calls nothing and so stays in registers. It takes the entries
// and exits of functions that have been counted before.
static NOINLINE const struct record *take_probes_fast(const struct fast_path *path,
                                                      struct probe_run *shared,
                                                      const struct record *at,
                                                      const struct record *end)
{
    const struct fast_path known = *path;
    struct probe_run run = *shared;
    const struct record *first = at;
    for (; at < end; at++) {
        __builtin_prefetch(at + PREFETCHED_RECORDS);
        uint64_t address;
        memcpy(&address, (const char *)at + offsetof(struct record, detail_low), sizeof address);
        // Rotating puts the kind into the top bits, so only a probe's tag gives a valid id.
        uint32_t tag = at->tag, id = tag >> RECORD_KIND_BITS | tag << (32 - RECORD_KIND_BITS);
        uint64_t ticks = ticks_since(at, known.time.ticks);
        if (UNLIKELY(id >= known.probe_count || ticks >= known.length_ticks))
            break;
        const struct probe_entry *probe = &known.probes[id];
        if (UNLIKELY(!probe->resolved || probe->role > PROBE_EXIT || !known.hits[probe->unit]))
            break;
        known.hits[probe->unit]++;
        probe_run_append(&run, (enum event_kind)probe->role, probe->scope,
                         known.time.ns + ticks_scaled(ticks, known.time.slope),
                         (address & RECORD_FIELD_MASK) + probe->sp_offset);
    }
    run.count += (uint32_t)(at - first);
    *shared = run;
    return at;
}

// Whether two records differ only in their times.
static ALWAYS_INLINE bool is_same_place(const struct record *a, const struct record *b)
{
    return memcmp(a, b, PLACE_BYTES) == 0;
}

// Codes the times of the pairs of records that repeat the pair before `at`, and then copies that
// pair's shapes for each. Records come fastest from such a loop around one short call or region.
static NOINLINE const struct record *take_repeats(const struct fast_path *path,
                                                  struct probe_run *run, size_t pair_bytes,
                                                  const struct record *at, const struct record *end)
{
    const struct time_segment time = path->time;
    const struct record *first = at, entry = at[-2], exit = at[-1];
    uint64_t last_ns = run->last_ns, length_ticks = path->length_ticks;
    uint8_t *numbers = run->numbers;
    for (end--; at < end && is_same_place(at, &entry) && is_same_place(at + 1, &exit); at += 2) {
        __builtin_prefetch(at + PREFETCHED_RECORDS);
        uint64_t entry_ticks = ticks_since(at, time.ticks),
                 exit_ticks = ticks_since(at + 1, time.ticks);
        if (UNLIKELY(entry_ticks > exit_ticks || exit_ticks >= length_ticks))
            break;
        uint64_t entry_ns = time.ns + ticks_scaled(entry_ticks, time.slope),
                 exit_ns = time.ns + ticks_scaled(exit_ticks, time.slope);
        if (UNLIKELY(entry_ns < last_ns))
            break;
        numbers = varint_write(varint_write(numbers, entry_ns - last_ns), exit_ns - entry_ns);
        last_ns = exit_ns;
    }
    const uint8_t *pair = run->shapes - pair_bytes;
    for (size_t left = (size_t)(at - first) / 2 * pair_bytes, size; left; left -= size) {
        size = MIN(left, (size_t)(run->shapes - pair));
        run->shapes = mempcpy(run->shapes, pair, size);
    }
    run->numbers = numbers;
    run->last_ns = last_ns;
    run->count += (uint32_t)(at - first);
    return at;
}

// Whether the records from `at` on begin with the same pair three times.
static ALWAYS_INLINE bool begins_repeats(const struct record *at, const struct record *end)
{
    return end - at >= 6 && is_same_place(at, at + 2) && is_same_place(at + 1, at + 3) &&
           is_same_place(at, at + 4) && is_same_place(at + 1, at + 5);
}

// As take_probes_fast, but it looks for repeats now and then.
static const struct record *take_known_probes(const struct fast_path *path, struct probe_run *run,
                                              const struct record *at, const struct record *end)
{
    for (const struct record *until = at; at == until && at < end;) {
        bool repeats = begins_repeats(at, end);
        until = at + (repeats ? 2 : MIN(end - at, UNCHECKED_RECORDS));
        at = take_probes_fast(path, run, at, until);
        if (!repeats || at < until)
            continue;
        // Only the second pair has the changes of the stack pointer that the later ones have.
        const uint8_t *shapes = run->shapes;
        until += 2;
        at = take_probes_fast(path, run, at, until);
        if (at < until)
            break;
        until = take_repeats(path, run, (size_t)(run->shapes - shapes), at, end);
        for (const struct record *record = at - 2; record < at; record++)
            path->hits[path->probes[record_id(record)].unit] += (uint32_t)(until - at) / 2;
        at = until;
    }
    return at;
}

// Takes probes for as long as they come, and says where it stopped.
static const struct record *take_probes(struct batches *batches, struct process *process,
                                        const struct record_origin *origin, const struct record *at,
                                        const struct record *end)
{
    struct traced_thread *thread = origin->thread;
    struct stream *stream = thread_stream(thread, origin->lane);
    struct budget *budget = governor_budget(batches->governor, process);
    const struct record *first = at;
    end = MIN(end, at + BATCH_RECORDS);
    const struct probe_entry *probes = batches->probes->entries.items;
    uint64_t recent_ticks = origin->recent_ticks;
    size_t probe_count = batches->probes->entries.count;
    struct probe_run run = probe_run_begin(&stream->encoder, (size_t)(end - at));
    uint64_t end_ticks;
    struct fast_path known = {
        .probes = probes,
        .probe_count = probe_count,
        .hits = budget->hits.items,
        .time = timebase_segment(&batches->out->time, record_ticks(at, recent_ticks), &end_ticks)};
    known.length_ticks =
        excess(MIN(end_ticks, recent_ticks + RECORD_FIELD_MASK / 2), known.time.ticks);
    for (; at < end && (!run.count || (at = take_known_probes(&known, &run, at, end)) < end);
         at++) {
        struct record record = *at;
        if (record_short_kind(&record) != RECORD_PROBE || record_id(&record) >= probe_count)
            break;
        const struct probe_entry *probe = &probes[record_id(&record)];
        if (UNLIKELY(!probe->resolved))
            probe_resolve(batches->probes, record_id(&record));
        if (UNLIKELY(probe->role == PROBE_COUNT)) {
            batches->probes->counts.items[probe->scope]++;
            batches->probes->counts_changed = true;
            continue;
        }
        if (UNLIKELY(probe->role >= PROBE_JUMP && probe->role != PROBE_UNWOUND))
            break;
        budget_count(budget, probe->unit);
        uint64_t ticks = record_ticks(&record, recent_ticks);
        enum event_kind kind =
            probe->role == PROBE_UNWOUND ? EVENT_UNWOUND : (enum event_kind)probe->role;
        probe_run_add(&run, kind, probe->scope, timebase_ns(&batches->out->time, ticks),
                      record_address(&record) + probe->sp_offset, probe->callee);
    }
    probe_run_end(&run, &stream->encoder);
    thread->last_ns = MAX(thread->last_ns, stream->encoder.last_ns);
    budget->events += (uint64_t)(at - first);
    batches->out->writer.events += (uint64_t)(at - first);
    batches->governor->probe_events += (uint64_t)(at - first);
    stream_settle(&batches->out->writer, stream);
    return at;
}

// Likewise for the beginnings and ends of regions that have a known name and no arguments.
static const struct record *take_bare_regions(struct sink *out, struct process *process,
                                              const struct record_origin *origin,
                                              const struct record *at, const struct record *end)
{
    struct stream *stream = thread_stream(origin->thread, origin->lane);
    const struct record *first = at;
    end = MIN(end, at + BATCH_RECORDS);
    struct probe_run run = probe_run_begin(&stream->encoder, (size_t)(end - at));
    uint64_t recent_ticks = timebase_ticks_now(&out->time);
    const uint8_t *pair = NULL, *last = NULL; // the shapes of the last two records, and of the last
    for (uint32_t name = 0, function = 0; at < end; at++) {
        if ((at - first) % UNCHECKED_RECORDS == 2 && begins_repeats(at - 2, end)) {
            uint64_t end_ticks;
            struct fast_path known = {
                .time = timebase_segment(&out->time, record_ticks(at, recent_ticks), &end_ticks)};
            known.length_ticks = excess(MIN(end_ticks, recent_ticks), known.time.ticks);
            struct probe_run repeated = run;
            at = take_repeats(&known, &repeated, (size_t)(run.shapes - pair), at, end);
            run = repeated;
            break;
        }
        struct record record = *at;
        pair = EXCHANGE(last, run.shapes);
        uint64_t ticks = record_ticks(&record, recent_ticks);
        if (!record_is_bare_region(&record) || ticks > recent_ticks)
            break;
        if (record_id(&record) != name)
            function = name_known(process, name = record_id(&record), USE_REGION);
        if (!function)
            break;
        probe_run_add_region(&run,
                             record_short_kind(&record) == RECORD_BEGIN ? EVENT_BEGIN : EVENT_END,
                             function, timebase_ns(&out->time, ticks));
    }
    probe_run_end(&run, &stream->encoder);
    origin->thread->last_ns = MAX(origin->thread->last_ns, stream->encoder.last_ns);
    out->writer.events += (uint64_t)(at - first);
    stream_settle(&out->writer, stream);
    return at;
}

_Static_assert((int)PROBE_ENTER == (int)EVENT_ENTER && (int)PROBE_EXIT == (int)EVENT_EXIT &&
                   (int)PROBE_TAIL_EXIT == (int)EVENT_TAIL_EXIT,
               "a probe's role is used as the kind of its event");

static bool take_jump(struct batches *batches, struct process *process,
                      const struct record_origin *origin, const struct record *pair)
{
    struct record target = pair[0], record = pair[1];
    uint64_t ticks = record_ticks(&record, origin->recent_ticks);
    if (record_short_kind(&record) != RECORD_PROBE || !record_id(&record) ||
        record_id(&record) >= batches->probes->entries.count)
        return false;
    governor_count_slow(batches->governor, process,
                        batches->probes->entries.items[record_id(&record)].unit);
    struct event event = {.kind = EVENT_TAIL_EXIT,
                          .ns = timebase_ns(&batches->out->time, ticks),
                          .sp = record_address(&record)};
    if (probe_follow_jump(batches->probes, process, record_id(&record), record_address(&target),
                          &event))
        thread_emit(batches->out, origin->thread, origin->lane, &event);
    return true;
}

// The agent had no room for the record's name, and has counted that.
static bool lacks_name(const struct process *process, const struct record *record)
{
    return !record_id(record) &&
           LOAD(arena_header(&process->space.arena)->failures[FAILURE_NO_MEMORY]);
}

static bool take_all(struct batches *batches, struct process *process,
                     const struct record_origin *origin, const struct record *at,
                     const struct record *end)
{
    while (at < end) {
        struct record record = *at;
        const struct record *next;
        if (record_is_bare_region(&record) &&
            (next = take_bare_regions(batches->out, process, origin, at, end)) > at) {
            at = next;
        } else if (record_short_kind(&record) == RECORD_PROBE) {
            next = take_probes(batches, process, origin, at, end);
            // A jump through a null pointer comes without its target.
            if (next == at && record_id(&record) >= batches->probes->entries.count)
                return false;
            at = MAX(next, at + 1);
        } else if (record_short_kind(&record) == RECORD_TAIL_TARGET) {
            if (end - at < 2 || !take_jump(batches, process, origin, at))
                return false;
            at += 2;
        } else {
            uint64_t payload_bytes = record_payload_bytes(&record),
                     payload_records = ALIGN_UP(payload_bytes, RECORD_BYTES) / RECORD_BYTES;
            if (payload_records >= (uint64_t)(end - at) ||
                (!record_take(batches->records, process, origin, &record,
                              (struct bytes){(const uint8_t *)(at + 1), payload_bytes}) &&
                 !lacks_name(process, &record)))
                return false;
            if (record_kind(&record) == RECORD_SAMPLE && record_id(&record) & SAMPLE_IN_FAULT &&
                payload_records)
                tallies_count_fault(batches->out->catalog, process, origin->thread->tid,
                                    origin->thread->sampled_stack,
                                    ((const struct record_stack *)(at + 1))->weight_ns);
            at += 1 + payload_records;
        }
    }
    return true;
}

bool batches_take(struct batches *batches, struct process *process,
                  const struct record_origin *origin, const struct record *at,
                  const struct record *end)
{
    // The one or two blocks in which a pause begins are taken whole.
    while (at < end && paused_since_ticks(batches->out, process, origin->thread) != UINT64_MAX) {
        const struct record *next = paused_calls_filter(&batches->paused, process, origin, at, end);
        if (EXCHANGE(at, next) == next)
            break;
        VEC_EACH (range, batches->paused.kept)
            if (!take_all(batches, process, origin, range->first, range->end))
                return false;
    }
    return take_all(batches, process, origin, at, end);
}

void batches_free(struct batches *batches)
{
    paused_calls_free(&batches->paused);
    free(batches);
}
