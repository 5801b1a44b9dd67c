#include <inttypes.h>

#include "analysis/causal/causal.h"
#include "analysis/summaries/excerpt.h"
#include "analysis/views/views.h"
#include "analysis/waits/mpi.h"
#include "bare/bounds.h"
#include "base/units.h"

// Every run has a few cut stacks and missed samples; less than this changes no conclusion.
#define NOTABLE_CUT_PERCENT 5
#define NOTABLE_UNSAMPLED_PERCENT 5

struct health_counts {
    uint64_t processes, threads, samples, cut_samples, blocked_ns, nodes, demoted, damaged_chunks,
        file_bytes;
    uint64_t ranks, ranks_expected, unsliced_calls, python_functions, python_demoted;
    uint64_t rare_calls, unsampled_ns;
    bool complete, hooked_calls, has_agent;
};

static struct health_counts count_health(const struct profile *profile)
{
    struct health_counts health = {.complete = true};
    bool cuts_time = profile_cuts_time(profile);
    VEC_EACH (part, profile->parts) {
        SCOPED_MEMORY bool *is_counted = NEW_ARRAY(bool, track_count(part->catalog));
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            health.ranks += track_at(part->catalog, id)->ranks > 0;
            health.ranks_expected = MAX(health.ranks_expected, track_at(part->catalog, id)->ranks);
            if (!part->filter->tracks[id])
                continue;
            const struct track_item *track = track_at(part->catalog, id);
            bool is_inside = !cuts_time || profile_track_ns(part, track);
            health.has_agent |= track->kind == TRACK_THREAD;
            health.threads += is_inside && track->kind == TRACK_THREAD;
            // With --thread, the processes that those belong to.
            uint64_t process = track->kind == TRACK_THREAD ? track->parent : id;
            if (is_inside && !is_counted[process] &&
                track->kind == (profile->settings->thread.count ? TRACK_THREAD : TRACK_PROCESS))
                health.processes += is_counted[process] = true;
            health.samples += part->tracks[id].samples;
            health.cut_samples += part->tracks[id].cut_samples;
            health.blocked_ns += part->tracks[id].blocked_ns;
            health.unsampled_ns += profile_unsampled_ns(part, id);
        }
        for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
            const struct function_item *function =
                function_at(part->catalog, part_node(part, id)->function);
            health.nodes += !function_is_hooked(function);
            health.python_functions += function->kind == FUNCTION_PYTHON;
        }
        VEC_EACH (rare, part->totals.rares)
            health.rare_calls += part->filter->tracks[rare->track] ? rare->calls : 0;
        health.nodes += coverage_count(part->catalog) - 1;
        health.hooked_calls |= part->totals.nodes.count > 1;
        for (uint32_t id = 1; id < tally_count(part->catalog); id++)
            if (tally_at(part->catalog, id)->kind == TALLY_CALLS &&
                part->filter->tracks[tally_at(part->catalog, id)->track])
                health.unsliced_calls += tally_at(part->catalog, id)->values[CALLS_COUNT];
        health.damaged_chunks += capture_damaged_chunks(part->capture);
        health.file_bytes +=
            part->capture->readable_end - part->capture->first_chunk + CAPTURE_HEADER_BYTES;
        health.complete &= part->capture->complete;
    }
    VEC_EACH (function, profile->functions) {
        health.demoted += function->partial && function->kind == FUNCTION_CODE;
        health.python_demoted += function->partial && function->kind == FUNCTION_PYTHON;
    }
    return health;
}

static const char *why_empty(const struct profile *profile, const struct health_counts *health)
{
    if (!health->has_agent)
        return "kymo could not be loaded into any process";
    if (profile->settings->from || profile->settings->to ||
        filter_chooses_tracks(profile->settings))
        return "nothing was recorded within the filters";
    if (profile_fact(profile, FACT_WRITING_ENDED))
        return "recording stopped before anything was written";
    if (profile_fact(profile, FACT_EVER_STOPPED))
        return "recording was off while the program ran (--delay, --duration, --start-stopped or "
               "kymo_stop)";
    if (!profile_fact(profile, FACT_SAMPLING_HZ))
        return "sampling was off (-f 0), and nothing was traced";
    if (profile_fact(profile, FACT_THREADS_UNSAMPLED))
        return "its threads could not be sampled";
    if (profile_cpu_ns(profile) > 200 * NS_PER_MS)
        return "no sample arrived; the program may have taken the signal for itself (see "
               "--sampling-signal)";
    return profile->parts.items->recorded.instrument
               ? "the program ended before the first sample, and no traced function ran"
               : "the program ended before the first sample; use --instrument, or a higher -f";
}

// Equal notes of several nodes are given once, with their counts summed.
static void add_recorded_notes(const struct profile *profile, text_vec *notes)
{
    SCOPED(strings_free) struct strings texts = {0};
    number_vec counts = {0};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < note_count(part->catalog); id++) {
            const struct note_item *note = note_at(part->catalog, id);
            *VEC_REACH(counts, strings_add(&texts, catalog_text(part->catalog, note->text))) +=
                note->count;
        }
        SCOPED_MEMORY char *damage = capture_damage_note(part->capture);
        if (damage)
            *VEC_REACH(counts, strings_add(&texts, damage)) += 1;
    }
    for (size_t id = 1; id < counts.count; id++)
        VEC_PUSH(*notes, text_format(counts.items[id] > 1 ? "%s (%" PRIu64 " times)" : "%s",
                                     strings_text(&texts, id), counts.items[id]));
    VEC_FREE(counts);
}

text_vec profile_notes(const struct profile *profile)
{
    text_vec notes = {0};
    struct health_counts health = count_health(profile);
    if (!health.samples && !health.blocked_ns && !health.nodes)
        VEC_PUSH(notes, text_format("the profile is empty%s: %s",
                                    health.hooked_calls ? " but for calls of libraries" : "",
                                    why_empty(profile, &health)));
    if (profile_fact(profile, FACT_LOST_EVENTS))
        VEC_PUSH(notes, text_format("%" PRIu64 " events were lost",
                                    profile_fact(profile, FACT_LOST_EVENTS)));
    add_recorded_notes(profile, &notes);
    causal_add_notes(profile, &notes);
    excerpt_add_notes(profile, &notes);
    VEC_EACH (part, profile->parts) {
        uint64_t kept_from_ns = fact_value(part->catalog, FACT_KEPT_FROM_NS);
        if (kept_from_ns && part == profile->parts.items && !part->recorded.summary_only)
            VEC_PUSH(
                notes,
                text_format("the flight recorder kept the last %s, and dropped the %s before",
                            format_ns((double)excess(part->capture->end_ns, kept_from_ns)).text,
                            format_ns((double)excess(kept_from_ns, part->capture->start_ns)).text));
    }
    uint64_t skipped = excess(profile_fact(profile, FACT_FUNCTIONS_FOUND),
                              profile_fact(profile, FACT_FUNCTIONS_PATCHED));
    if (skipped)
        VEC_PUSH(notes, text_format("%" PRIu64 " of %" PRIu64
                                    " functions have no probes; --dry-run says why",
                                    skipped, profile_fact(profile, FACT_FUNCTIONS_FOUND)));
    if (health.demoted)
        VEC_PUSH(notes, text_format("the overhead cap switched off the probes of %" PRIu64
                                    " busy function%s: their rows are partial, and timed by "
                                    "samples (--overhead off keeps all)",
                                    health.demoted, health.demoted > 1 ? "s" : ""));
    if (health.python_demoted)
        VEC_PUSH(notes, text_format("the overhead cap stopped tracing %" PRIu64
                                    " busy Python function%s: their rows are partial, and timed by "
                                    "samples (--overhead off keeps all)",
                                    health.python_demoted, health.python_demoted > 1 ? "s" : ""));
    if (profile_fact(profile, FACT_PYTHON) && !health.python_functions &&
        !profile_fact(profile, FACT_WRITING_ENDED))
        VEC_PUSH(notes,
                 text_copy(
                     "--python was given, but no Python function ran that the selection includes"));
    if (health.rare_calls)
        VEC_PUSH(notes,
                 text_format("there are too many different call paths, so the tree has %" PRIu64
                             " calls under " RARE_PATHS
                             "; each function's calls and times are whole",
                             health.rare_calls));
    if (health.unsliced_calls)
        VEC_PUSH(notes,
                 text_format("the overhead cap left %" PRIu64
                             " library calls off the timeline; %s (--overhead off keeps all)",
                             health.unsliced_calls,
                             profile_cuts_tallies(profile)
                                 ? "they cannot be filtered, so their rows are partial"
                             : profile->filters->narrows_tallies && profile_cuts_time(profile)
                                 ? "their share in this time range is estimated"
                                 : "their totals are exact"));
    if (health.ranks < health.ranks_expected && profile_fact(profile, FACT_ATTACHED))
        VEC_PUSH(notes, text_format("kymo attached to only %" PRIu64 " of %" PRIu64
                                    " ranks, so it is not known which waits for which; attach to "
                                    "their launcher, or under one on each node",
                                    health.ranks, health.ranks_expected));
    else if (health.ranks < health.ranks_expected)
        VEC_PUSH(notes, text_format("only %" PRIu64 " of %" PRIu64
                                    " ranks are in this run, so waits for the others are missing; "
                                    "to reach other nodes, put kymo run right before or after the "
                                    "launcher, with a folder that all nodes share",
                                    health.ranks, health.ranks_expected));
    const struct mpi_analysis *mpi = profile_cached(profile, CACHED_MPI);
    if (mpi && mpi->reversed_ns)
        VEC_PUSH(notes, text_format("the nodes' clocks could be aligned only to within %s",
                                    format_ns((double)mpi->reversed_ns).text));
    if (100 * health.cut_samples > NOTABLE_CUT_PERCENT * health.samples)
        VEC_PUSH(
            notes,
            text_format("%" PRIu64 " of %" PRIu64
                        " stacks are cut short, by code without unwind rules or by --stack-depth",
                        health.cut_samples, health.samples));
    // Where threads could not be sampled, another note has given the reason.
    if (health.unsampled_ns && !profile_fact(profile, FACT_THREADS_UNSAMPLED) &&
        100 * health.unsampled_ns > NOTABLE_UNSAMPLED_PERCENT * profile_cpu_ns(profile))
        VEC_PUSH(notes,
                 text_format("%s of CPU time is in no sample: some threads work only between "
                             "the kernel's ticks (see --sampling-trigger), or hold back the "
                             "signal (see --sampling-signal)",
                             format_ns((double)health.unsampled_ns).text));
    return notes;
}

static void put(struct table *table, const char *name, struct cell value)
{
    table_add_row(table, 0);
    table_put_text(table, name);
    table_put_cell(table, value);
}

static void put_count(struct table *table, const char *name, uint64_t count)
{
    put(table, name, (struct cell){.type = VALUE_COUNT, .number = count});
}

static uint64_t whole_cpu_ns(const struct profile *profile)
{
    uint64_t ns = 0;
    VEC_EACH (part, profile->parts)
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            if (track_at(part->catalog, id)->kind == TRACK_PROCESS)
                ns += track_at(part->catalog, id)->user_ns + track_at(part->catalog, id)->system_ns;
    return MAX(ns, profile_cpu_ns(profile));
}

// Loading the agent before it starts, and unmapping it at the end, take this much more.
#define WHOLE_START_FACTOR 1.7

static void put_costs(const struct profile *profile, struct table *table)
{
    double probes_ns = 0, call_ns = 0;
    VEC_EACH (part, profile->parts) {
        double event_ns = (double)fact_value(part->catalog, FACT_PROBE_COST_PS) / 1000;
        probes_ns += event_ns * (double)fact_value(part->catalog, FACT_PROBE_EVENTS);
        call_ns = MAX(call_ns, 2 * event_ns);
    }
    uint64_t recorder_ns = profile_fact(profile, FACT_RECORDER_CPU_NS),
             results_ns = profile_fact(profile, FACT_MEASURED_RESULTS_NS);
    results_ns = results_ns ? results_ns : profile_fact(profile, FACT_RESULTS_NS);
    // Samples show hooks and probes alike, but there may be none.
    double inside_ns = MAX(probes_ns, (double)profile_fact(profile, FACT_OWN_CODE_NS)) +
                       (double)profile_fact(profile, FACT_SAMPLING_NS) +
                       WHOLE_START_FACTOR * (double)profile_fact(profile, FACT_STARTING_NS),
           outside_ns = (double)(recorder_ns + results_ns), cpu_ns = (double)whole_cpu_ns(profile);
    double own_ns = MAX(MAX(cpu_ns - inside_ns, cpu_ns / 50), 1);
    put(table, "overhead_pct",
        (struct cell){.type = cpu_ns > 0 ? VALUE_PERCENT : VALUE_NONE,
                      .real = 100 * (inside_ns + outside_ns) / own_ns});
    put(table, "probe_cost_ns",
        (struct cell){.type = call_ns > 0 ? VALUE_REAL : VALUE_NONE, .real = call_ns});
    put(table, "sampling_ns",
        (struct cell){.type = VALUE_NS, .number = profile_fact(profile, FACT_SAMPLING_NS)});
    put(table, "recorder_cpu_ns", (struct cell){.type = VALUE_NS, .number = recorder_ns});
}

// Most figures are about the recording itself.
static void mark_whole_run(const struct profile *profile, struct table *table)
{
    static const char *const narrowed[] = {"samples", "truncated_stacks", "processes", "threads"};
    bool is_filtered = profile_cuts_time(profile) || filter_chooses_tracks(profile->settings);
    VEC_EACH (row, table->rows) {
        row->is_of_whole_run = is_filtered;
        for (size_t i = 0; i < COUNT_OF(narrowed); i++)
            row->is_of_whole_run &= !text_equal(table_cell(table, row, 0)->text, narrowed[i]);
    }
}

void view_health(const struct profile *profile, struct table *table)
{
    struct health_counts health = count_health(profile);
    const struct catalog *first = profile->parts.items[0].catalog;
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"value", VALUE_NONE, COLUMN_LABEL});
    put_count(table, "events", profile_fact(profile, FACT_EVENTS));
    put_count(table, "lost_events", profile_fact(profile, FACT_LOST_EVENTS));
    put_count(table, "samples", health.samples);
    put_count(table, "truncated_stacks", health.cut_samples);
    put_count(table, "functions_found", profile_fact(profile, FACT_FUNCTIONS_FOUND));
    put_count(table, "functions_patched", profile_fact(profile, FACT_FUNCTIONS_PATCHED));
    put_count(table, "functions_demoted", health.demoted + health.python_demoted);
    put_costs(profile, table);
    put_count(table, "calls_without_slices", health.unsliced_calls);
    struct unseen_bytes unseen = profile_unseen_bytes(profile);
    enum value_type unseen_type = unseen.is_known ? VALUE_BYTES : VALUE_NONE;
    put(table, "unseen_read_bytes", (struct cell){.type = unseen_type, .number = unseen.read});
    put(table, "unseen_written_bytes",
        (struct cell){.type = unseen_type, .number = unseen.written});
    put_count(table, "processes", health.processes);
    put_count(table, "processes_unseen", profile_fact(profile, FACT_PROCESSES_UNSEEN));
    put_count(table, "threads", health.threads);
    put_count(table, "threads_unsampled", profile_fact(profile, FACT_THREADS_UNSAMPLED));
    put_count(table, "hooks_missed", profile_fact(profile, FACT_HOOKS_MISSED));
    put_count(table, "damaged_chunks", health.damaged_chunks);
    put(table, "capture_bytes", (struct cell){.type = VALUE_BYTES, .number = health.file_bytes});
    put(table, "complete", (struct cell){.type = VALUE_FLAG, .number = health.complete});
    put_count(table, "sampling_hz", fact_value(first, FACT_SAMPLING_HZ));
    put(table, "sampling_trigger",
        (struct cell){.type = VALUE_TEXT, .text = fact_text(first, FACT_TRIGGER)});
    put(table, "clock", (struct cell){.type = VALUE_TEXT, .text = fact_text(first, FACT_CLOCK)});
    mark_whole_run(profile, table);
    SCOPED_MEMORY char *filter = profile_filter_text(profile);
    if (filter)
        put(table, "filter", (struct cell){.type = VALUE_TEXT, .text = filter});
    SCOPED(text_vec_free) text_vec notes = profile_notes(profile);
    VEC_EACH (note, notes)
        put(table, "note", (struct cell){.type = VALUE_TEXT, .text = *note});
}
