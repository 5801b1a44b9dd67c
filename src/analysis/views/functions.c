#include "analysis/summaries/function_rows.h"
#include "analysis/views/views.h"

#define TEXT_ROWS 40

static double rank_of(const struct call_figures *figures, const struct known_function *function)
{
    uint64_t self_ns = call_figures_self_ns(figures, function),
             total_ns = call_figures_total_ns(figures, function);
    // Measured times hold the waits already.
    uint64_t active_ns = figures->traced && !function->partial
                             ? excess(self_ns, figures->parked_ns)
                             : self_ns + figures->self_blocked_ns - figures->self_parked_ns;
    return (double)active_ns + 1e-9 * (double)total_ns;
}

void view_functions(const struct profile *profile, struct table *table)
{
    static const char *const kind_names[] = {"function", "region", "loop",   "instant",
                                             "progress", "wait",   "python", "operation"};

    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"name", VALUE_TEXT, COLUMN_LABEL}, {"module", VALUE_TEXT});
    call_figures_add_columns(table);
    TABLE_COLUMNS(table, {"kind", VALUE_TEXT, COLUMN_MINOR}, {"file", VALUE_TEXT, COLUMN_MINOR},
                  {"line", VALUE_ID, COLUMN_MINOR}, {"source", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, *profile_function_rows(profile)) {
        const struct known_function *function = &profile->functions.items[row->function];
        table_add_row(table, rank_of(&row->figures, function));
        scope_put(profile, table, row->scope);
        table_put_text(table, function->name);
        table_put_text(table, function->module);
        call_figures_put(table, &row->figures, function);
        table_put_text(table, function->kind < COUNT_OF(kind_names) ? kind_names[function->kind]
                                                                    : "other");
        table_put_text(table, function->file);
        table_put_number_if(table, function->file, function->line);
        table_put_text(table, function->source);
    }
    table_keep_major(table, TEXT_ROWS);
}
