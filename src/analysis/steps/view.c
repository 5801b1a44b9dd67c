// Each step's length, and for the slow ones what differed.
#include "analysis/steps/steps.h"
#include "analysis/views/views.h"

// Text shows the slowest so many, in the order of time.
#define TEXT_ROWS 20

static uint64_t run_start_ns(const struct profile *profile)
{
    uint64_t start_ns = UINT64_MAX;
    VEC_EACH (capture, profile->run)
        start_ns = MIN(start_ns, capture_run_ns(capture, capture->start_ns));
    return start_ns;
}

void view_steps(const struct profile *profile, struct table *table)
{
    const struct steps *steps = profile_steps(profile);
    const struct step_series *series = &steps->series;
    uint64_t zero_ns = run_start_ns(profile);
    TABLE_COLUMNS(table, {"step", VALUE_ID}, {"start_ns", VALUE_NS}, {"duration_ns", VALUE_NS},
                  {"extra_ns", VALUE_NS}, {"late_rank", VALUE_ID}, {"cause_ns", VALUE_NS},
                  {"cause", VALUE_TEXT, COLUMN_LABEL}, {"marker", VALUE_TEXT},
                  {"steps", VALUE_COUNT, series->per_item > 1 ? COLUMN_PLAIN : COLUMN_MINOR});
    for (size_t i = 0; i < series->items.count; i++) {
        const struct step_times *step = &series->items.items[i];
        const struct step_verdict *verdict = &steps->verdicts[i];
        uint32_t cause = verdict->cause.function;
        table_add_row(table, (double)step_ns(step));
        table_put_number(table, step->number);
        table_put_number(table, excess(step->start_ns, zero_ns));
        table_put_number(table, step_ns(step));
        table_put_number_if(table, step_is_slow(series, step),
                            excess(step_ns(step), series->median_ns));
        table_put_number_if(table, verdict->has_late_rank, verdict->late_rank);
        table_put_number_if(table, cause, verdict->cause.extra_ns);
        table_put_text(table, cause ? profile->functions.items[cause].name : NULL);
        table_put_text(table, profile->functions.items[series->function].name);
        table_put_number(table, series->per_item);
    }
    table_keep_major(table, TEXT_ROWS);
    VEC_EACH (row, table->rows)
        row->rank = -(double)number_named(table, row, "step");
    table_sort_by_rank(table);
}
