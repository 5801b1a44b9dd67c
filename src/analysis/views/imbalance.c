// Each function's time across the ranks, or across the processes if there are none.
#include "analysis/summaries/function_rows.h"
#include "analysis/views/views.h"

#define TEXT_ROWS 40
// A row for each function of each process outweighs the rest of a large report, so the processes
// of a capture are summed in batches. Each batch looks at all weights, hence the second limit.
#define WEIGHTS_PER_BATCH 8192
#define MOST_BATCHES 16

struct spread {
    uint64_t present, sum_ns, min_ns, max_ns;
    uint64_t min_rank, max_rank;
};

static bool takes_part(const struct profile_part *part, uint32_t track, bool by_rank)
{
    const struct track_item *item = track_at(part->catalog, track);
    return item->kind == TRACK_PROCESS && part->filter->tracks[track] && (item->ranks || !by_rank);
}

// The processes from track `first` up to `end`, with their threads.
static void add_batch(const struct profile *profile, const struct profile_part *whole, bool by_rank,
                      uint32_t first, uint32_t end, struct spread *spreads)
{
    struct profile_part part = *whole;
    uint32_t tracks = track_count(part.catalog);
    SCOPED_MEMORY struct track_totals *totals = NEW_ARRAY(struct track_totals, tracks);
    SCOPED_MEMORY bool *chosen = NEW_ARRAY(bool, tracks);
    struct filter filter = *whole->filter;
    filter.tracks = chosen;
    part.filter = &filter;
    part.tracks = totals;
    for (uint32_t id = 1; id < tracks; id++) {
        const struct track_item *track = track_at(part.catalog, id);
        totals[id] = whole->tracks[id];
        totals[id].scope = track->kind == TRACK_THREAD ? (uint32_t)track->parent : id;
        chosen[id] =
            whole->filter->tracks[id] && totals[id].scope >= first && totals[id].scope < end;
    }
    struct profile alone = *profile;
    alone.parts = (__typeof__(alone.parts)){&part, 1};
    SCOPED(call_tree_free) struct call_tree tree;
    call_tree_build_traced(&tree, &alone);
    function_row_vec rows = function_rows_sum(&tree);
    VEC_EACH (row, rows) {
        if (!takes_part(&part, row->scope, by_rank))
            continue;
        const struct known_function *function = &profile->functions.items[row->function];
        const struct track_item *track = track_at(part.catalog, row->scope);
        struct spread *spread = &spreads[row->function];
        uint64_t ns = call_figures_total_ns(&row->figures, function),
                 who = by_rank ? track->rank : track->pid;
        if (!spread->present || ns < spread->min_ns) {
            spread->min_ns = ns;
            spread->min_rank = who;
        }
        if (!spread->present || ns > spread->max_ns) {
            spread->max_ns = ns;
            spread->max_rank = who;
        }
        spread->present++;
        spread->sum_ns += ns;
    }
    VEC_FREE(rows);
}

static void add_part(const struct profile *profile, const struct profile_part *part, bool by_rank,
                     struct spread *spreads)
{
    uint32_t tracks = track_count(part->catalog),
             batches =
                 (uint32_t)MIN(part->totals.weights.count / WEIGHTS_PER_BATCH + 1, MOST_BATCHES),
             step = tracks / batches + 1;
    for (uint32_t first = 0; first < tracks; first += step)
        add_batch(profile, part, by_rank, first, first + step, spreads);
}

static uint64_t count_members(const struct profile *profile, bool by_rank)
{
    uint64_t count = 0;
    VEC_EACH (part, profile->parts)
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            count += takes_part(part, id, by_rank);
    return count;
}

void view_imbalance(const struct profile *profile, struct table *table)
{
    bool by_rank = count_members(profile, true);
    uint64_t members = MAX(count_members(profile, by_rank), 1);
    SCOPED_MEMORY struct spread *spreads = NEW_ARRAY(struct spread, profile->functions.count);
    VEC_EACH (part, profile->parts)
        add_part(profile, part, by_rank, spreads);
    TABLE_COLUMNS(
        table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT}, {"min_ns", VALUE_NS},
        {"mean_ns", VALUE_NS}, {"max_ns", VALUE_NS}, {by_rank ? "min_rank" : "min_pid", VALUE_ID},
        {by_rank ? "max_rank" : "max_pid", VALUE_ID}, {"present", VALUE_COUNT, COLUMN_MINOR});
    for (size_t id = 1; id < profile->functions.count; id++) {
        const struct spread *spread = &spreads[id];
        uint64_t mean_ns = spread->sum_ns / members;
        if (!spread->sum_ns)
            continue;
        table_add_row(table, (double)excess(spread->max_ns, mean_ns) + 1e-9 * (double)mean_ns);
        table_put_text(table, profile->functions.items[id].name);
        table_put_text(table, profile->functions.items[id].module);
        table_put_number(table, spread->present == members ? spread->min_ns : 0);
        table_put_number(table, mean_ns);
        table_put_number(table, spread->max_ns);
        table_put_number_if(table, spread->present == members, spread->min_rank);
        table_put_number(table, spread->max_rank);
        table_put_number(table, spread->present);
    }
    table_keep_major(table, TEXT_ROWS);
}
