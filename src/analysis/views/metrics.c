// Counters, metrics and other amounts by function and region. Where a function has slices, they
// were read at its entries and exits; for the others they come from samples.
#include "analysis/summaries/frames.h"
#include "analysis/summaries/function_rows.h"
#include "analysis/views/views.h"
#include "bare/text.h"
#include "base/files.h"

#define TEXT_ROWS 12 // for each metric

struct sums {
    uint64_t total, self;
    bool any;
};

struct metric_row {
    uint32_t scope, function, metric; // the function is 0 for the whole
    uint64_t last_amount; // so that one counts once, however often the function is above it
    struct sums read, sampled;
};

struct summing {
    VEC(struct metric_row) rows;
    struct map index;
    struct strings metrics;
    uint64_t amounts;
};

static void charge(struct summing *work, struct metric_row key, const struct amount_total *amount,
                   bool is_innermost)
{
    uint64_t hash = hash_word(key_pair(key.scope, key.function)) + key.metric,
             place = map_get(&work->index, hash);
    if (!place) {
        VEC_PUSH(work->rows, key);
        map_put(&work->index, hash, place = work->rows.count);
    }
    struct metric_row *row = &work->rows.items[place - 1];
    struct sums *sums = amount->stack ? &row->sampled : &row->read;
    if (row->last_amount == work->amounts)
        return;
    row->last_amount = work->amounts;
    sums->any = true;
    sums->total += amount->total;
    sums->self += is_innermost ? amount->total : 0;
}

static void add_part(struct summing *work, const struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    id_vec frames = {0};
    VEC_EACH (amount, part->totals.amounts) {
        if (!part->filter->tracks[amount->track])
            continue;
        struct metric_row key = {
            .scope = part->tracks[amount->track].scope,
            .function = 0,
            .metric = strings_add(&work->metrics, catalog_text(catalog, amount->name))};
        work->amounts++;
        charge(work, key, amount, false);
        frames_of_stack(catalog, amount->stack, &frames);
        for (size_t i = frames.count; i--;) {
            key.function = part->functions[frame_at(catalog, frames.items[i])->function];
            charge(work, key, amount, i + 1 == frames.count);
        }
        for (uint64_t node = amount->node; node; node = part_node(part, node)->parent) {
            key.function = part->functions[part_node(part, node)->function];
            charge(work, key, amount, !amount->stack && node == amount->node);
        }
    }
    VEC_FREE(frames);
}

static void put_row(const struct profile *profile, struct table *table,
                    const struct metric_row *row, const char *metric, struct cell total,
                    struct cell self, bool is_read)
{
    const struct known_function *function = &profile->functions.items[row->function];
    table_add_row(table, 0);
    scope_put(profile, table, row->scope);
    table_put_text(table, row->function ? function->name : WHOLE_ROW_NAME);
    table_put_text(table, function->module);
    table_put_text(table, metric);
    table_put_cell(table, total);
    table_put_cell(table, self);
    table_put_text(table, is_read ? "readings" : "samples");
}

static struct cell amount_cell(const char *metric, uint64_t amount)
{
    enum value_type type = text_ends_with(metric, "bytes") ? VALUE_BYTES
                           : text_ends_with(metric, "_ns") || text_ends_with(metric, "-clock")
                               ? VALUE_NS
                               : VALUE_COUNT;
    return (struct cell){.type = type, .number = amount};
}

static const struct sums *best_sums(const struct profile *profile, const struct metric_row *row)
{
    if (!row->function)
        return row->read.total >= row->sampled.total ? &row->read : &row->sampled;
    return row->read.any && !profile->functions.items[row->function].partial ? &row->read
                                                                             : &row->sampled;
}

static int row_order(const void *left, const void *right, void *profile)
{
    const struct metric_row *a = left, *b = right;
    if (a->metric != b->metric || !a->function != !b->function)
        return a->metric != b->metric ? ORDER_OF(a->metric, b->metric)
                                      : ORDER_OF(a->function, b->function);
    const struct sums *first = best_sums(profile, a), *second = best_sums(profile, b);
    return first->self != second->self ? ORDER_OF(second->self, first->self)
                                       : ORDER_OF(second->total, first->total);
}

void view_metrics(const struct profile *profile, struct table *table)
{
    struct summing work = {0};
    VEC_EACH (part, profile->parts)
        add_part(&work, part);
    SCOPED(map_free) struct map wall_ns = {0};

    VEC_EACH (row, *profile_function_rows(profile))
        if (row->figures.traced_ns)
            map_put(&wall_ns, key_pair(row->scope, row->function), row->figures.traced_ns);

    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT},
                  {"metric", VALUE_TEXT}, {"total", VALUE_NONE}, {"self", VALUE_NONE},
                  {"by", VALUE_TEXT});
    if (work.rows.count)
        qsort_r(work.rows.items, work.rows.count, sizeof *work.rows.items, row_order,
                (void *)profile);
    size_t place = 0;
    VEC_EACH (row, work.rows) {
        const char *metric = strings_text(&work.metrics, row->metric);
        const struct sums *sums = best_sums(profile, row);
        uint64_t ns = map_get(&wall_ns, key_pair(row->scope, row->function));
        place = row > work.rows.items && row[-1].metric == row->metric ? place + 1 : 0;
        put_row(profile, table, row, metric, amount_cell(metric, sums->total),
                row->function ? amount_cell(metric, sums->self) : (struct cell){0},
                sums == &row->read);
        VEC_LAST(table->rows).minor = place > TEXT_ROWS;
        if (ns && sums == &row->read && text_equal(metric, METRIC_CPU)) {
            put_row(profile, table, row, "cpu_utilization_pct",
                    (struct cell){.type = VALUE_PERCENT,
                                  .real = 100 * (double)sums->total / (double)ns},
                    (struct cell){0}, true);
            VEC_LAST(table->rows).minor = place > TEXT_ROWS;
        }
    }
    VEC_FREE(work.rows);
    map_free(&work.index);
    strings_free(&work.metrics);
}
