#include "recorder/events/paused_calls.h"

#include "bare/text.h"
#include "recorder/governor/governor.h"
#include "recorder/probes/probes.h"
#include "recorder/symbols/wire_names.h"

uint64_t paused_since_ticks(const struct sink *out, const struct process *process,
                            const struct traced_thread *thread)
{
    uint64_t stopped_ticks = LOAD(arena_header(&process->space.arena)->stopped_since_ticks);
    return MIN(MIN(out->paused_since_ticks - 1, stopped_ticks - 1),
               thread->stopped_since_ticks - 1);
}

// NULL unless it is a probe.
static const struct probe_entry *probe_of(const struct paused_calls *calls,
                                          const struct record *record)
{
    uint32_t id = record_id(record);
    if (record_short_kind(record) != RECORD_PROBE || id >= calls->probes->entries.count)
        return NULL;
    if (UNLIKELY(!calls->probes->entries.items[id].resolved))
        probe_resolve(calls->probes, id);
    return &calls->probes->entries.items[id];
}

static bool is_needed_by_other_ranks(const struct paused_calls *calls, struct process *process,
                                     struct traced_thread *thread, const struct record *begin)
{
    if (thread->mpi_calls_in_pause >= MPI_CALLS_AFTER_WINDOW)
        return false;
    const struct catalog *catalog = calls->out->catalog;
    uint32_t function = name_known(process, record_id(begin), USE_REGION);
    // A region whose name is not known yet may be an MPI call.
    bool is_needed =
        !function ||
        source_is_like_mpi(catalog_text(catalog, function_at(catalog, function)->source));
    thread->mpi_calls_in_pause += is_needed && function;
    return is_needed;
}

// The innermost open one, with the arguments that were added to it.
static void drop_call(struct paused_calls *calls)
{
    size_t first = calls->open.items[--calls->open.count], end = first + 1;
    while (end < calls->kept.count && record_kind(calls->kept.items[end].first) == RECORD_DETAIL)
        end++;
    if (end == calls->kept.count)
        calls->kept.count = first;
    for (size_t i = first; i < MIN(end, calls->kept.count); i++)
        calls->kept.items[i].end = calls->kept.items[i].first;
}

static const struct record *innermost(const struct paused_calls *calls)
{
    return calls->open.count ? calls->kept.items[VEC_LAST(calls->open)].first : NULL;
}

// These two say whether the record ends a call that is dropped. After a jump, an exception or an
// end out of order, only the reader can tell what is open, so all before it is kept.
static bool take_probe(struct paused_calls *calls, struct process *process,
                       const struct record *record, const struct probe_entry *probe)
{
    if (probe->role == PROBE_ENTER)
        VEC_PUSH(calls->open, (uint32_t)calls->kept.count);
    if (probe->role == PROBE_ENTER || probe->role == PROBE_COUNT)
        return false;
    const struct record *open = innermost(calls);
    const struct probe_entry *entry = open ? probe_of(calls, open) : NULL;
    if (!entry || probe->role > PROBE_TAIL_EXIT || entry->scope != probe->scope ||
        record_address(open) + entry->sp_offset != record_address(record) + probe->sp_offset) {
        calls->open.count = 0;
        return false;
    }
    // The overhead cap holds in a pause too.
    struct budget *budget = governor_budget(calls->governor, process);
    budget_count(budget, entry->unit);
    budget_count(budget, probe->unit);
    budget->events += 2;
    calls->governor->probe_events += 2;
    return true;
}

static bool take_other(struct paused_calls *calls, struct process *process,
                       struct traced_thread *thread, const struct record *record)
{
    enum record_kind kind = record_kind(record);
    if (kind == RECORD_BEGIN)
        VEC_PUSH(calls->open, (uint32_t)calls->kept.count);
    if (kind != RECORD_END && kind != RECORD_PROBE && kind != RECORD_TAIL_TARGET)
        return false;
    const struct record *open = innermost(calls);
    if (kind != RECORD_END || !open || record_kind(open) != RECORD_BEGIN ||
        (record_id(record) && record_id(record) != record_id(open))) {
        calls->open.count = 0;
        return false;
    }
    bool is_kept = (record_payload_bytes(open) || record_payload_bytes(record)) &&
                   is_needed_by_other_ranks(calls, process, thread, open);
    calls->open.count -= is_kept;
    return !is_kept;
}

// With its payload, or with the probe that a jump's target belongs to.
static uint64_t size_in_records(const struct record *record)
{
    enum record_kind kind = record_kind(record);
    return record_short_kind(record) == RECORD_PROBE ? 1
           : kind == RECORD_TAIL_TARGET
               ? 2
               : 1 + ALIGN_UP(record_payload_bytes(record), RECORD_BYTES) / RECORD_BYTES;
}

const struct record *paused_calls_filter(struct paused_calls *calls, struct process *process,
                                         const struct record_origin *origin,
                                         const struct record *at, const struct record *end)
{
    struct traced_thread *thread = origin->thread;
    uint64_t since_ticks = paused_since_ticks(calls->out, process, thread);
    if (EXCHANGE(thread->pause_ticks, since_ticks) != since_ticks)
        thread->mpi_calls_in_pause = 0;
    calls->kept.count = calls->open.count = 0;
    while (at < end) {
        const struct record record = *at;
        const struct probe_entry *probe = probe_of(calls, &record);
        uint64_t size = size_in_records(&record);
        bool has_time = !probe || probe->role != PROBE_COUNT;
        if (size > (uint64_t)(end - at) ||
            (has_time && record_ticks(&record, origin->recent_ticks) < since_ticks))
            break;
        if (probe ? take_probe(calls, process, &record, probe)
                  : take_other(calls, process, thread, &record))
            drop_call(calls);
        else
            VEC_PUSH(calls->kept, {.first = at, .end = at + size});
        at += size;
        if (record_kind(&record) == RECORD_SWITCH)
            break;
    }
    return at;
}

void paused_calls_free(struct paused_calls *calls)
{
    VEC_FREE(calls->kept);
    VEC_FREE(calls->open);
}
