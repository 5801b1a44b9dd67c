#include "analysis/findings/memory/growth.h"

#include <inttypes.h>

#include "analysis/findings/memory/places.h"
#include "analysis/findings/rules.h"
#include "analysis/python/startup.h"
#include "base/units.h"

// Less can be the allocator's arenas and the libraries' caches filling up.
#define LEAST_GROWTH_BYTES (32 * MIB)
// A process that grows by less than this part of its size is far from running out of memory.
#define LEAST_PART_OF_PEAK 20
// A compiler or a converter grows until it is done, and its job goes on without it.
#define LONG_LIFE_NS (60 * NS_PER_S)
// Fewer samples in page faults can all be of some other function by chance.
#define LEAST_FAULT_SAMPLES 2

struct growing_process {
    const struct profile_part *part;
    uint32_t id;
    const struct track_item *track;
    struct place_sums allocated, touched; // bytes, and time in page faults, while it grew
    int64_t starting_bytes, starting_ns;  // likewise, of imports and other start-up
    uint64_t fault_ns, fault_samples;
};

static void growing_process_free(struct growing_process *process)
{
    place_sums_free(&process->allocated);
    place_sums_free(&process->touched);
}

static bool is_candidate(const struct evidence *evidence, const struct track_item *track)
{
    uint64_t life_ns = excess(track->end_ns, track->start_ns);
    return track->growth_bytes >= MAX(LEAST_GROWTH_BYTES, track->peak_bytes / LEAST_PART_OF_PEAK) &&
           (track->ranks || !track->end_ns || life_ns >= MIN(evidence->wall_ns / 2, LONG_LIFE_NS));
}

static void sum_tallies(const struct profile *profile, struct growing_process *process)
{
    const struct catalog *catalog = process->part->catalog;
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->track != process->id)
            continue;
        bool is_fault = tally->kind == TALLY_FAULTS;
        if (is_fault)
            process->fault_ns +=
                excess(tally->values[FAULT_TIME], tally->values[FAULT_REPEATED_TIME]);
        if (!tally->growth)
            continue;
        if (stack_is_startup(profile, process->part, tally->stack)) {
            *(is_fault ? &process->starting_ns : &process->starting_bytes) +=
                (int64_t)tally->growth;
            continue;
        }
        process->fault_samples += is_fault ? tally->values[FAULT_SAMPLES] : 0;
        place_sums_add(is_fault ? &process->touched : &process->allocated, process->part,
                       tally->stack, (int64_t)tally->growth);
    }
}

static bool is_only_starting(const struct growing_process *process)
{
    return process->starting_bytes > 0 ? process->starting_bytes > process->allocated.total
                                       : process->starting_ns > process->touched.total;
}

static bool grew_by_allocations(const struct growing_process *process)
{
    return process->allocated.total > (int64_t)process->track->growth_bytes / 4;
}

// With --heap, the allocations tell what grew, unless it was mapped without malloc. Otherwise the
// page faults do, unless most of them fetched memory that was soon given back.
static struct place_sum describe_source(struct buffer *message,
                                        const struct growing_process *process)
{
    const struct track_item *track = process->track;
    bool is_allocated = grew_by_allocations(process);
    struct place_sum leader =
        place_sums_leader(is_allocated ? &process->allocated : &process->touched);
    if (!is_allocated && (process->fault_samples < LEAST_FAULT_SAMPLES ||
                          2 * leader.amount <= process->touched.total ||
                          track->minor_faults * SMALL_PAGE_BYTES > 2 * track->peak_bytes))
        return (struct place_sum){0};
    if (!leader.place.function)
        return leader;
    SCOPED_MEMORY char *place = place_sum_text(process->allocated.profile, &leader);
    if (is_allocated)
        buffer_print(message, " Of the heap's growth, %.0f%% was allocated by %s.",
                     MIN(100 * (double)leader.amount / (double)process->allocated.total, 100),
                     place);
    else
        buffer_print(message, " Most of the new pages were first touched by %s.", place);
    return leader;
}

static struct growing_process read_process(const struct profile *profile,
                                           const struct profile_part *part, uint32_t id)
{
    struct growing_process process = {.part = part,
                                      .id = id,
                                      .track = track_at(part->catalog, id),
                                      .allocated.profile = profile,
                                      .touched.profile = profile};
    sum_tallies(profile, &process);
    return process;
}

struct user_place growth_describe(struct buffer *message, const struct profile *profile,
                                  const struct profile_part *part, uint32_t id)
{
    SCOPED(growing_process_free) struct growing_process process = read_process(profile, part, id);
    buffer_print(message, " Its memory had reached %s.",
                 format_bytes((double)process.track->peak_bytes).text);
    return describe_source(message, &process).place;
}

static void report(struct evidence *evidence, const struct growing_process *process)
{
    const struct track_item *track = process->track;
    const char *name = catalog_text(process->part->catalog, track->name);
    SCOPED_MEMORY char *subject = track->ranks ? text_format("rank %" PRIu64, track->rank)
                                               : text_format("%s (%" PRIu64 ")", name, track->pid);
    SCOPED_BUFFER(message);
    buffer_print(
        &message, "The memory of %s kept growing, by %s a second, and reached %s.", subject,
        format_bytes((double)track->growth_bytes * 1e9 / (double)MAX(track->growth_ns, 1)).text,
        format_bytes((double)track->peak_bytes).text);
    struct place_sum leader = describe_source(&message, process);
    bool is_allocated = grew_by_allocations(process), has_place = leader.place.function;
    const char *advice = "Free what is no longer needed there, or keep only the latest of it.";
    if (!is_allocated && !process->part->recorded.heap)
        advice = has_place
                     ? "Free what is no longer needed there. --heap shows where it was allocated."
                     : "Record with --heap to see which allocations pile up.";
    else if (!has_place)
        advice = "The heap does not explain it: look for mappings that are never unmapped, and for "
                 "small blocks that keep freed memory from being reused.";
    evidence_report(evidence, (struct finding){.kind = FINDING_GROWING_MEMORY,
                                               .subject = text_copy(track->ranks ? subject : name),
                                               .message = text_copy(buffer_text(&message)),
                                               .advice = advice,
                                               .cost_ns = process->fault_ns ? MIN(process->fault_ns,
                                                                                  track->system_ns)
                                                                            : track->system_ns,
                                               .function = leader.place.function,
                                               .file = leader.place.file,
                                               .line = leader.place.line});
}

void rule_growing_memory(struct evidence *evidence)
{
    SCOPED(growing_process_free) struct growing_process worst = {0};
    VEC_EACH (part, evidence->profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            if (!part->filter->tracks[id] || !is_candidate(evidence, track) ||
                (worst.track && worst.track->growth_bytes >= track->growth_bytes))
                continue;
            struct growing_process process = read_process(evidence->profile, part, id);
            if (is_only_starting(&process)) {
                growing_process_free(&process);
                continue;
            }
            growing_process_free(&worst);
            worst = process;
        }
    }
    if (worst.track)
        report(evidence, &worst);
}
