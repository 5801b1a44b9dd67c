#include "recorder/runs.h"

#include "recorder/governor.h"
#include "recorder/probes.h"
#include "recorder/processes.h"
#include "recorder/wire_names.h"

// The encoder's buffers are checked against the chunk size after this many probes.
#define PROBE_RUN 4096
#define PREFETCHED_RECORDS 64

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
    uint64_t recent_ticks = timebase_ticks_now(&recorder->time);
    for (uint32_t name = 0, function = 0; at < end; at++) {
        struct record record = *at;
        uint64_t ticks = record_ticks(&record, recent_ticks);
        if (!record_is_bare_region(&record) || ticks > recent_ticks)
            break;
        if (record_id(&record) != name)
            function = name_known(process, name = record_id(&record), USE_REGION);
        if (!function)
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

bool runs_take(struct recorder *recorder, struct process *process,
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
