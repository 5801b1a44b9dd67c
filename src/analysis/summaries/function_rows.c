#include "analysis/summaries/function_rows.h"

#include "analysis/summaries/frames.h"
#include "bare/bounds.h"

// Of one track's folded stacks.
struct folded_time {
    uint64_t in_range[HIDDEN_VALUES], in_all[HIDDEN_VALUES];
};

struct summing {
    const struct call_tree *tree;
    function_row_vec rows;
    struct map index;
    uint64_t stacks;
    uint32_t rare_paths; // the function; 0 if there is none
    VEC(struct folded_time) folded;
    struct map folded_index; // by a track's totals
};

static struct function_row *row_for(struct summing *work, uint32_t scope, uint32_t function)
{
    uint64_t place = map_get(&work->index, key_pair(scope, function));
    if (!place) {
        VEC_PUSH(work->rows, {.scope = scope, .function = function});
        map_put(&work->index, key_pair(scope, function), place = work->rows.count);
    }
    return &work->rows.items[place - 1];
}

static bool enter_node(void *context, uint32_t index, UNUSED unsigned depth)
{
    struct summing *work = context;
    const struct call_node *node = &work->tree->nodes.items[index];
    if (!node->figures.traced)
        return true;
    struct function_row *row = row_for(work, node->scope, node->function);
    row->figures.traced = true;
    row->figures.traced_ns += row->open_count++ ? 0 : node->figures.traced_ns;
    // Its calls and own time are in the rows of their functions.
    if (node->function == work->rare_paths)
        return true;
    row->figures.calls += node->figures.calls;
    row->figures.open_tails += node->figures.open_tails;
    row->figures.traced_self_ns += node->figures.traced_self_ns;
    durations_merge(&row->figures.durations, &node->figures.durations);
    return true;
}

static void leave_node(void *context, uint32_t index)
{
    struct summing *work = context;
    const struct call_node *node = &work->tree->nodes.items[index];
    if (node->figures.traced)
        row_for(work, node->scope, node->function)->open_count--;
}

static void count_once(struct summing *work, const struct weighted_stack *stack, uint32_t function,
                       bool is_innermost)
{
    struct function_row *row = row_for(work, stack->track->scope, function);
    if (row->last_stack != work->stacks)
        call_figures_add_stack(&row->figures, stack, is_innermost);
    row->last_stack = work->stacks;
}

static struct folded_time *folded_time_of(struct summing *work, const struct track_totals *track)
{
    uint64_t place = map_get(&work->folded_index, (uintptr_t)track);
    if (!place) {
        VEC_ADD(work->folded);
        map_put(&work->folded_index, (uintptr_t)track, place = work->folded.count);
    }
    return &work->folded.items[place - 1];
}

static void take_stack(void *context, const struct weighted_stack *stack)
{
    struct summing *work = context;
    work->stacks++;
    bool is_folded = false;
    for (size_t i = stack->functions.count; i--;) {
        count_once(work, stack, stack->functions.items[i], i + 1 == stack->functions.count);
        is_folded |= work->rare_paths && stack->functions.items[i] == work->rare_paths;
    }
    if (is_folded) {
        uint64_t *sums = folded_time_of(work, stack->track)->in_range;
        sums[HIDDEN_SAMPLES] += stack->weight->samples;
        sums[HIDDEN_CPU_TIME] += stack->weight->cpu_ns;
        sums[HIDDEN_BLOCKED_TIME] += stack->weight->blocked_ns;
    }
    // Regions and loops are on no stack. A function that a folded stack lacks is a hidden caller.
    uint32_t anchor = call_tree_anchor(work->tree, stack);
    for (const struct call_node *node = &work->tree->nodes.items[anchor]; node->function;
         node = &work->tree->nodes.items[node->parent]) {
        enum function_kind kind = work->tree->profile.functions.items[node->function].kind;
        if (!is_folded || (kind != FUNCTION_CODE && kind != FUNCTION_PYTHON))
            count_once(work, stack, node->function, false);
    }
}

// Its figures are of the whole run. A time range gets the share that it has of the folded stacks.
static void add_hidden_caller(struct summing *work, const struct track_totals *track,
                              uint32_t function, const uint64_t *values)
{
    const struct folded_time *folded = folded_time_of(work, track);
    uint64_t shares[HIDDEN_VALUES];
    for (unsigned i = 0; i < HIDDEN_VALUES; i++)
        shares[i] =
            (uint64_t)((__uint128_t)values[i] * MIN(folded->in_range[i], folded->in_all[i]) /
                       MAX(folded->in_all[i], 1));
    if (!shares[HIDDEN_CPU_TIME] && !shares[HIDDEN_BLOCKED_TIME])
        return;
    struct weight_total weight = {.samples = shares[HIDDEN_SAMPLES],
                                  .cpu_ns = shares[HIDDEN_CPU_TIME],
                                  .blocked_ns = shares[HIDDEN_BLOCKED_TIME]};
    call_figures_add_stack(&row_for(work, track->scope, function)->figures,
                           &(struct weighted_stack){.weight = &weight, .track = track}, false);
}

// A track's tally of all its folded stacks comes before its others.
static void add_hidden_callers(struct summing *work, const struct profile_part *part)
{
    id_vec frames = {0};
    for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
        const struct tally_item *tally = tally_at(part->catalog, id);
        if (tally->kind != TALLY_HIDDEN || !part->filter->tracks[tally->track])
            continue;
        const struct track_totals *track = &part->tracks[tally->track];
        uint32_t function = part->functions[tally->function];
        if (function && function == work->rare_paths)
            memcpy(folded_time_of(work, track)->in_all, tally->values,
                   HIDDEN_VALUES * sizeof *tally->values);
        else if (function)
            add_hidden_caller(work, track, function, tally->values);
        frames_of_stack(part->catalog, tally->stack, &frames);
        VEC_EACH (frame, frames)
            add_hidden_caller(work, track,
                              part->functions[frame_at(part->catalog, *frame)->function],
                              tally->values);
    }
    VEC_FREE(frames);
}

static void add_rare_calls(struct summing *work, const struct profile_part *part)
{
    VEC_EACH (rare, part->totals.rares) {
        if (!part->filter->tracks[rare->track])
            continue;
        struct call_figures *figures =
            &row_for(work, part->tracks[rare->track].scope, part->functions[rare->function])
                 ->figures;
        figures->traced = true;
        figures->calls += rare->calls;
        figures->traced_ns += rare->total_ns;
        figures->traced_self_ns += rare->self_ns;
        durations_merge(&figures->durations, &rare->durations);
    }
}

// Calls without a slice have no place in the tree, so their time stays in their callers' own time
// too.
static void add_unsliced(struct summing *work, const struct profile_part *part)
{
    for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
        const struct tally_item *tally = tally_at(part->catalog, id);
        if (!profile_counts_unsliced(&work->tree->profile, part, tally))
            continue;
        struct call_figures *figures =
            &row_for(work, part->tracks[tally->track].scope, part->functions[tally->function])
                 ->figures;
        figures->traced = true;
        figures->calls += tally->values[CALLS_COUNT] + tally->values[CALLS_FOLDED];
        figures->traced_ns += tally->values[CALLS_TIME];
        figures->traced_self_ns += function_is_hooked(function_at(part->catalog, tally->function))
                                       ? tally->values[CALLS_TIME]
                                       : 0;
    }
}

function_row_vec function_rows_sum(const struct call_tree *tree)
{
    struct summing work = {.tree = tree};
    VEC_EACH (function, tree->profile.functions)
        if (function->kind == FUNCTION_CODE && text_equal(function->name, RARE_PATHS))
            work.rare_paths = (uint32_t)(function - tree->profile.functions.items);
    call_tree_walk(tree, enter_node, leave_node, &work);
    profile_each_stack(&tree->profile, take_stack, &work);
    VEC_EACH (part, tree->profile.parts) {
        add_unsliced(&work, part);
        add_rare_calls(&work, part);
        add_hidden_callers(&work, part);
    }
    VEC_FREE(work.folded);
    map_free(&work.folded_index);
    map_free(&work.index);
    return work.rows;
}

static void release(void *rows)
{
    VEC_FREE(*(function_row_vec *)rows);
    free(rows);
}

const function_row_vec *profile_function_rows(const struct profile *profile)
{
    enum cached kind =
        profile_cuts_stacks(profile) ? CACHED_FUNCTION_ROWS_TO_MPI : CACHED_FUNCTION_ROWS;
    function_row_vec *rows = profile_cached(profile, kind);
    if (rows)
        return rows;
    // The tree is by far the larger, so it is not kept for the sake of these rows alone.
    const struct call_tree *tree = profile_call_tree_if_built(profile);
    SCOPED(call_tree_free) struct call_tree temporary = {0};
    if (!tree)
        call_tree_build(&temporary, profile);
    rows = profile_keep(profile, kind, NEW(function_row_vec), release);
    *rows = function_rows_sum(tree ? tree : &temporary);
    return rows;
}
