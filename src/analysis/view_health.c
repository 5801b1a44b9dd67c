#include <inttypes.h>

#include "analysis/causal.h"
#include "analysis/mpi.h"
#include "analysis/views.h"
#include "base/units.h"

#define NOTABLE_CUT_PERCENT 5
#define NOTABLE_UNSAMPLED_PERCENT 5

struct census {
    uint64_t processes, threads, samples, cut_samples, blocked_ns, nodes, demoted, damaged_chunks,
        file_bytes;
    uint64_t ranks, ranks_expected, unsliced_calls, python_functions, python_demoted;
    uint64_t unsampled_ns;
    bool complete, hooked_calls;
};

static struct census take_census(const struct profile *profile)
{
    struct census census = {.complete = true};
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            census.ranks += track_at(part->catalog, id)->ranks > 0;
            census.ranks_expected = MAX(census.ranks_expected, track_at(part->catalog, id)->ranks);
            if (!part->filter->tracks[id])
                continue;
            census.processes += track_at(part->catalog, id)->kind == TRACK_PROCESS;
            census.threads += track_at(part->catalog, id)->kind == TRACK_THREAD;
            census.samples += part->tracks[id].samples;
            census.cut_samples += part->tracks[id].cut_samples;
            census.blocked_ns += part->tracks[id].blocked_ns;
            census.unsampled_ns += profile_unsampled_ns(part, id);
        }
        for (uint32_t id = 1; id < node_count(part->catalog); id++)
            census.nodes += !function_is_hooked(
                function_at(part->catalog, node_at(part->catalog, id)->function));
        census.nodes += coverage_count(part->catalog) - 1;
        census.hooked_calls |= node_count(part->catalog) > 1;
        for (uint32_t id = 1; id < tally_count(part->catalog); id++)
            if (tally_at(part->catalog, id)->kind == TALLY_CALLS)
                census.unsliced_calls += tally_at(part->catalog, id)->values[CALLS_COUNT];
        census.damaged_chunks += part->capture->damaged_chunks;
        census.file_bytes +=
            part->capture->readable_end - part->capture->first_chunk + CAPTURE_HEADER_BYTES;
        census.complete &= part->capture->complete;
    }
    VEC_EACH (function, profile->functions) {
        census.demoted += function->partial && function->kind == FUNCTION_CODE;
        census.python_functions += function->kind == FUNCTION_PYTHON;
        census.python_demoted += function->partial && function->kind == FUNCTION_PYTHON;
    }
    return census;
}

uint64_t profile_wall_ns(const struct profile *profile)
{
    uint64_t wall_ns = 0;
    VEC_EACH (part, profile->parts) {
        uint64_t from_ns = MAX(MAX(part->capture->start_ns, part->filter->from_ns),
                               fact_value(part->catalog, FACT_KEPT_FROM_NS)),
                 ns = excess(MIN(part->capture->end_ns, part->filter->to_ns), from_ns);
        wall_ns = *fact_text(part->catalog, FACT_CAUSAL) ? wall_ns + ns : MAX(wall_ns, ns);
    }
    return wall_ns;
}

uint64_t profile_cpu_ns(const struct profile *profile)
{
    uint64_t sum_ns = 0, sampled_ns = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            sum_ns += track->kind == TRACK_PROCESS && part->filter->tracks[id]
                          ? track->user_ns + track->system_ns
                          : 0;
            sampled_ns += part->filter->tracks[id] ? part->tracks[id].cpu_ns : 0;
        }
    }
    // A process that was killed has no last reading.
    return MAX(sum_ns, sampled_ns * 9 / 10);
}

static const char *why_empty(const struct profile *profile, const struct census *census)
{
    if (!census->threads)
        return "kymo's agent ran in no process";
    if (profile->settings->from || profile->settings->to || profile->settings->thread.count ||
        profile->settings->process.count)
        return "nothing was recorded within the filters";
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
    return "the program ended before the first sample; use --instrument, or a higher -f";
}

// Nodes tend to say the same.
static void add_recorded_notes(const struct profile *profile, text_vec *notes)
{
    SCOPED(strings_free) struct strings texts = {0};
    number_vec counts = {0};
    VEC_EACH (part, profile->parts)
        for (uint32_t id = 1; id < note_count(part->catalog); id++) {
            const struct note_item *note = note_at(part->catalog, id);
            *VEC_REACH(counts, strings_add(&texts, catalog_text(part->catalog, note->text))) +=
                note->count;
        }
    for (size_t id = 1; id < counts.count; id++)
        VEC_PUSH(*notes, text_format(counts.items[id] > 1 ? "%s (%" PRIu64 " times)" : "%s",
                                     strings_text(&texts, id), counts.items[id]));
    VEC_FREE(counts);
}

text_vec profile_notes(const struct profile *profile)
{
    text_vec notes = {0};
    struct census census = take_census(profile);
    if (!census.samples && !census.blocked_ns && !census.nodes)
        VEC_PUSH(notes, text_format("the profile is empty%s: %s",
                                    census.hooked_calls ? " but for calls of libraries" : "",
                                    why_empty(profile, &census)));
    if (profile_fact(profile, FACT_LOST_EVENTS))
        VEC_PUSH(notes, text_format("%" PRIu64 " events were lost",
                                    profile_fact(profile, FACT_LOST_EVENTS)));
    add_recorded_notes(profile, &notes);
    causal_add_notes(profile, &notes);
    VEC_EACH (part, profile->parts) {
        uint64_t kept_from_ns = fact_value(part->catalog, FACT_KEPT_FROM_NS);
        if (kept_from_ns && part == profile->parts.items)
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
    if (census.demoted)
        VEC_PUSH(notes, text_format("the overhead cap switched off the probes of %" PRIu64
                                    " busy function%s: their rows are partial, and timed by "
                                    "samples (--overhead off keeps all)",
                                    census.demoted, census.demoted > 1 ? "s" : ""));
    if (census.python_demoted)
        VEC_PUSH(notes,
                 text_format("the overhead cap stopped tracing %" PRIu64
                             " busy Python function%s: the rows are partial, and later calls count "
                             "as the callers' own time (--overhead off keeps all)",
                             census.python_demoted, census.python_demoted > 1 ? "s" : ""));
    if (profile_fact(profile, FACT_PYTHON) && !census.python_functions)
        VEC_PUSH(notes,
                 text_copy(
                     "--python was given, but no Python function ran that the selection includes"));
    if (census.unsliced_calls)
        VEC_PUSH(notes, text_format("the overhead cap left %" PRIu64
                                    " library calls off the timeline; their totals are exact "
                                    "(--overhead off keeps all)",
                                    census.unsliced_calls));
    if (census.ranks < census.ranks_expected)
        VEC_PUSH(notes, text_format("only %" PRIu64 " of %" PRIu64
                                    " ranks are in this run, so waits for the others are missing; "
                                    "to reach other nodes, put kymo run right before or after the "
                                    "launcher, with a folder that all nodes share",
                                    census.ranks, census.ranks_expected));
    if (profile->kept->mpi && profile->kept->mpi->reversed_ns)
        VEC_PUSH(notes, text_format("the nodes' clocks could be aligned only to within %s",
                                    format_ns((double)profile->kept->mpi->reversed_ns).text));
    if (100 * census.cut_samples > NOTABLE_CUT_PERCENT * census.samples)
        VEC_PUSH(
            notes,
            text_format("%" PRIu64 " of %" PRIu64
                        " stacks are cut short, by code without unwind rules or by --stack-depth",
                        census.cut_samples, census.samples));
    if (census.unsampled_ns &&
        100 * census.unsampled_ns > NOTABLE_UNSAMPLED_PERCENT * profile_cpu_ns(profile))
        VEC_PUSH(notes,
                 text_format("%s of CPU time is in no sample: some threads work only between "
                             "the kernel's ticks (see --sampling-trigger), or hold back the "
                             "signal (see --sampling-signal)",
                             format_ns((double)census.unsampled_ns).text));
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
    put(table, name, (struct cell){VALUE_COUNT, .number = count});
}

static void put_costs(const struct profile *profile, struct table *table)
{
    double probes_ns = 0, call_ns = 0;
    VEC_EACH (part, profile->parts) {
        double event_ns = (double)fact_value(part->catalog, FACT_PROBE_COST_PS) / 1000;
        probes_ns += event_ns * (double)fact_value(part->catalog, FACT_PROBE_EVENTS);
        call_ns = MAX(call_ns, 2 * event_ns);
    }
    uint64_t recorder_ns = profile_fact(profile, FACT_RECORDER_CPU_NS);
    double inside_ns = probes_ns + (double)profile_fact(profile, FACT_SAMPLING_NS),
           cpu_ns = (double)profile_cpu_ns(profile);
    double own_ns = MAX(MAX(cpu_ns - inside_ns, cpu_ns / 50), 1);
    put(table, "overhead_pct",
        (struct cell){VALUE_PERCENT,
                      .real = cpu_ns > 0 ? 100 * (inside_ns + (double)recorder_ns) / own_ns : 0});
    put(table, "probe_cost_ns", (struct cell){VALUE_REAL, .real = call_ns});
    put(table, "sampling_ns",
        (struct cell){VALUE_NS, .number = profile_fact(profile, FACT_SAMPLING_NS)});
    put(table, "recorder_cpu_ns", (struct cell){VALUE_NS, .number = recorder_ns});
}

void view_health(const struct profile *profile, struct table *table)
{
    struct census census = take_census(profile);
    const struct catalog *first = profile->parts.items[0].catalog;
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"value", VALUE_NONE, COLUMN_LABEL});
    put_count(table, "events", profile_fact(profile, FACT_EVENTS));
    put_count(table, "lost_events", profile_fact(profile, FACT_LOST_EVENTS));
    put_count(table, "samples", census.samples);
    put_count(table, "truncated_stacks", census.cut_samples);
    put_count(table, "functions_found", profile_fact(profile, FACT_FUNCTIONS_FOUND));
    put_count(table, "functions_patched", profile_fact(profile, FACT_FUNCTIONS_PATCHED));
    put_count(table, "functions_demoted", census.demoted + census.python_demoted);
    put_costs(profile, table);
    put_count(table, "calls_without_slices", census.unsliced_calls);
    struct unseen_bytes unseen = profile_unseen_bytes(profile);
    put(table, "unseen_read_bytes", (struct cell){VALUE_BYTES, .number = unseen.read});
    put(table, "unseen_written_bytes", (struct cell){VALUE_BYTES, .number = unseen.written});
    put_count(table, "processes", census.processes);
    put_count(table, "processes_unseen", profile_fact(profile, FACT_PROCESSES_UNSEEN));
    put_count(table, "threads", census.threads);
    put_count(table, "threads_unsampled", profile_fact(profile, FACT_THREADS_UNSAMPLED));
    put_count(table, "hooks_missed", profile_fact(profile, FACT_HOOKS_MISSED));
    put_count(table, "damaged_chunks", census.damaged_chunks);
    put(table, "capture_bytes", (struct cell){VALUE_BYTES, .number = census.file_bytes});
    put(table, "complete", (struct cell){VALUE_FLAG, .number = census.complete});
    put_count(table, "sampling_hz", fact_value(first, FACT_SAMPLING_HZ));
    put(table, "sampling_trigger",
        (struct cell){VALUE_TEXT, .text = fact_text(first, FACT_TRIGGER)});
    put(table, "clock", (struct cell){VALUE_TEXT, .text = fact_text(first, FACT_CLOCK)});
    SCOPED(text_vec_free) text_vec notes = profile_notes(profile);
    VEC_EACH (note, notes)
        put(table, "note", (struct cell){VALUE_TEXT, .text = *note});
}
