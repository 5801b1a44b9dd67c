#include "analysis/diff/comparability.h"

#include <inttypes.h>

#include "analysis/views/caveats.h"

// A probe is timed in a loop. Among real code it also costs cache lines and branch history.
#define PROBE_COST_MARGIN 2

#define SAY(comparability, ...) VEC_PUSH((comparability)->differences, text_format(__VA_ARGS__))

static const char *const side_names[] = {"old", "new"};

static const struct settings *settings_of(const struct profile *profile)
{
    return &profile->parts.items->recorded;
}

// A setting that differs is added to the differences.
static bool has_same_setting(struct comparability *comparability, const struct profile *const *runs,
                             unsigned number)
{
    SCOPED_BUFFER(old);
    SCOPED_BUFFER(new);
    setting_print(settings_of(runs[0]), &setting_table[number], &old);
    setting_print(settings_of(runs[1]), &setting_table[number], &new);
    if (text_equal(buffer_text(&old), buffer_text(&new)))
        return true;
    SAY(comparability, "--%s was %s, and is now %s", setting_table[number].name,
        old.count ? buffer_text(&old) : "not set", new.count ? buffer_text(&new) : "not set");
    return false;
}

static bool has_partial_function(const struct profile *profile)
{
    VEC_EACH (function, profile->functions)
        if (function->partial)
            return true;
    return false;
}

// A traced function's own time holds that of all callees that are not traced.
static void compare_tracing(struct comparability *comparability, const struct profile *const *runs)
{
    // clang-format off
    static const unsigned choose_slices[] = {
        SETTING_NUMBER_function_include, SETTING_NUMBER_function_exclude,
        SETTING_NUMBER_function_restrict, SETTING_NUMBER_module_include,
        SETTING_NUMBER_module_exclude, SETTING_NUMBER_module_restrict, SETTING_NUMBER_called_by,
        SETTING_NUMBER_caller_include, SETTING_NUMBER_min_instructions, SETTING_NUMBER_min_size,
        SETTING_NUMBER_loops, SETTING_NUMBER_coverage, SETTING_NUMBER_overhead,
        SETTING_NUMBER_python, SETTING_NUMBER_python_c_calls, SETTING_NUMBER_io,
        SETTING_NUMBER_path_restrict, SETTING_NUMBER_path_exclude, SETTING_NUMBER_locks,
        SETTING_NUMBER_mpi, SETTING_NUMBER_openmp, SETTING_NUMBER_kokkos, SETTING_NUMBER_gpu,
        SETTING_NUMBER_gpu_hsa};
    // clang-format on
    bool is_traced[2], is_same = true;
    for (unsigned side = 0; side < 2; side++)
        is_traced[side] =
            profile_fact(runs[side], FACT_PROBE_EVENTS) || settings_of(runs[side])->instrument;
    if (is_traced[0] != is_traced[1]) {
        SAY(comparability, "the %s run was traced and the %s one %s", side_names[is_traced[1]],
            side_names[is_traced[0]],
            profile_has_samples(runs[is_traced[0]]) ? "only sampled" : "was not");
        is_same = false;
    } else {
        is_same = has_same_setting(comparability, runs, SETTING_NUMBER_instrument);
    }
    for (size_t i = 0; i < COUNT_OF(choose_slices); i++)
        is_same &= has_same_setting(comparability, runs, choose_slices[i]);
    for (unsigned side = 0; side < 2; side++) {
        if (has_partial_function(runs[side])) {
            SAY(comparability, "the overhead cap switched off probes in the %s run",
                side_names[side]);
            is_same = false;
        }
    }
    comparability->has_same_tracing = is_same;
}

static bool has_unmeasured_cost_beyond(const struct settings *a, const struct settings *b)
{
    return a->python > b->python ||
           (a->python &&
            (a->python_c_calls > b->python_c_calls || a->python_arguments > b->python_arguments)) ||
           a->heap > b->heap || (*a->metrics && !*b->metrics) || a->coverage > b->coverage;
}

// Only probes have a known cost. All that is known of the others is that they take CPU time.
static void bound_own_cost(struct comparability *comparability, const struct profile *const *runs,
                           unsigned side)
{
    if (has_unmeasured_cost_beyond(settings_of(runs[side]), settings_of(runs[!side]))) {
        comparability->own_cost_ns[side] = (double)profile_cpu_ns(runs[side]);
    } else if (!comparability->has_same_tracing) {
        VEC_EACH (part, runs[side]->parts)
            comparability->own_cost_ns[side] +=
                PROBE_COST_MARGIN * (double)fact_value(part->catalog, FACT_PROBE_COST_PS) / 1000 *
                (double)fact_value(part->catalog, FACT_PROBE_EVENTS);
    }
}

static void compare_sampling(struct comparability *comparability, const struct profile *const *runs)
{
    static const unsigned others[] = {SETTING_NUMBER_sampling_freq, SETTING_NUMBER_blocked_time,
                                      SETTING_NUMBER_summary_only,  SETTING_NUMBER_heap,
                                      SETTING_NUMBER_metrics,       SETTING_NUMBER_counters,
                                      SETTING_NUMBER_children};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        has_same_setting(comparability, runs, others[i]);
    comparability->has_samples = profile_has_samples(runs[0]) && profile_has_samples(runs[1]);
    comparability->has_blocked =
        profile_has_blocked_time(runs[0]) && profile_has_blocked_time(runs[1]);
    const char *old = fact_text(runs[0]->parts.items->catalog, FACT_TRIGGER),
               *new = fact_text(runs[1]->parts.items->catalog, FACT_TRIGGER);
    comparability->has_same_trigger = text_equal(old, new);
    if (comparability->has_samples && !comparability->has_same_trigger)
        SAY(comparability, "samples were taken by %s, and now by %s", old, new);
}

static bool is_cut(const struct profile *profile)
{
    return profile_cuts_time(profile) || profile_fact(profile, FACT_ATTACHED);
}

// Such a recording is as long as it was asked to be, however fast the program is.
static bool is_cut_to_length(const struct profile *profile)
{
    return is_cut(profile) &&
           (settings_of(profile)->duration || profile_fact(profile, FACT_KEPT_FROM_NS) ||
            profile_fact(profile, FACT_ATTACHED));
}

static double ratio(uint64_t old, uint64_t new)
{
    return old && new ? (double)old / (double)new : 1;
}

static void compare_windows(struct comparability *comparability, const struct profile *const *runs)
{
    const struct settings *old = settings_of(runs[0]), *new = settings_of(runs[1]);
    comparability->has_same_extent = is_cut(runs[0]) == is_cut(runs[1]) &&
                                     !is_cut_to_length(runs[0]) && !is_cut_to_length(runs[1]) &&
                                     old->delay == new->delay &&
                                     old->start_stopped == new->start_stopped;
    comparability->has_same_window =
        comparability->has_same_extent ||
        (is_cut(runs[0]) && is_cut(runs[1]) && old->delay == new->delay &&
         old->duration == new->duration && old->keep_last == new->keep_last &&
         old->start_stopped == new->start_stopped &&
         !profile_fact(runs[0], FACT_ATTACHED) == !profile_fact(runs[1], FACT_ATTACHED));
    for (unsigned side = 0; side < 2; side++) {
        comparability->is_cut[side] = is_cut(runs[side]);
        SCOPED_MEMORY char *filter = profile_filter_text(runs[side]);
        if (profile_fact(runs[side], FACT_ATTACHED))
            SAY(comparability, "the %s run was attached to", side_names[side]);
        if (filter && is_cut(runs[side]))
            SAY(comparability, "the %s run was %s", side_names[side], filter);
    }
    if (comparability->has_same_extent)
        return;
    uint64_t wall_ns = profile_wall_ns(runs[0]);
    comparability->scale[1] *= ratio(wall_ns, profile_wall_ns(runs[1]));
    for (unsigned side = 0; side < 2; side++)
        comparability->tally_scale[side] *= ratio(wall_ns, profile_tallied_wall_ns(runs[side]));
    SAY(comparability, "so times are scaled to the length of the old recording");
}

static void compare_ranks(struct comparability *comparability, const struct profile *const *runs)
{
    uint64_t ranks[2] = {0};
    for (unsigned side = 0; side < 2; side++) {
        VEC_EACH (part, runs[side]->parts)
            for (uint32_t id = 1; id < track_count(part->catalog); id++)
                ranks[side] += track_at(part->catalog, id)->ranks > 0;
        ranks[side] = MAX(ranks[side], 1);
    }
    if (ranks[0] == ranks[1])
        return;
    for (unsigned side = 0; side < 2; side++) {
        comparability->scale[side] /= (double)ranks[side];
        comparability->tally_scale[side] /= (double)ranks[side];
    }
    SAY(comparability,
        "there %s %" PRIu64 " rank%s, and now %" PRIu64
        ", so all times but the wall time are means per rank",
        ranks[0] > 1 ? "were" : "was", ranks[0], ranks[0] > 1 ? "s" : "", ranks[1]);
}

void comparability_find(struct comparability *comparability, const struct profile *old,
                        const struct profile *new)
{
    const struct profile *const runs[] = {old, new};
    *comparability = (struct comparability){.scale = {1, 1}, .tally_scale = {1, 1}};
    compare_tracing(comparability, runs);
    compare_sampling(comparability, runs);
    compare_windows(comparability, runs);
    compare_ranks(comparability, runs);
    for (unsigned side = 0; side < 2; side++) {
        bound_own_cost(comparability, runs, side);
        comparability->has_io[side] = settings_of(runs[side])->io;
        comparability->has_mpi[side] = settings_of(runs[side])->mpi;
        comparability->has_gpu[side] = settings_of(runs[side])->gpu;
    }
}

void comparability_free(struct comparability *comparability)
{
    text_vec_free(&comparability->differences);
}
