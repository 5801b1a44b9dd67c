// The views `gil`, `gc`, `asyncio` and `startup`.
#include "analysis/views/views.h"

#include "analysis/python/python_totals.h"
#include "analysis/python/startup.h"

#define TEXT_ROWS 30

#define PLACE_COLUMNS(prefix)                                                                 \
    {prefix "function", VALUE_TEXT, COLUMN_LABEL}, {prefix "file", VALUE_TEXT, COLUMN_MINOR}, \
    {                                                                                         \
        prefix "line", VALUE_ID                                                               \
    }

static void put_function(const struct profile *profile, struct table *table, uint32_t function)
{
    table_put_text(table, function ? profile->functions.items[function].name : NULL);
}

static void put_place(const struct profile *profile, struct table *table,
                      const struct user_place *place)
{
    put_function(profile, table, place->function);
    table_put_text(table, place->file);
    table_put_number_if(table, place->file, place->line);
}

static void put_times(struct table *table, const struct python_row *row)
{
    table_put_number(table, row->count);
    table_put_number(table, row->ns);
    table_put_number(table, row->longest_ns);
}

// `put` adds the cells that follow the scope's.
static void put_rows(const struct profile *profile, struct table *table,
                     enum python_subject subject,
                     void (*put)(const struct profile *, struct table *, const struct python_row *))
{
    SCOPED(python_totals_free) struct python_totals totals;
    python_totals_sum(&totals, profile);
    VEC_EACH (row, totals.rows) {
        if (row->subject != subject)
            continue;
        table_add_row(table, (double)row->ns);
        scope_put(profile, table, row->scope);
        put(profile, table, row);
    }
    table_keep_major(table, TEXT_ROWS);
}

static void put_gil_wait(const struct profile *profile, struct table *table,
                         const struct python_row *row)
{
    table_put_text(table, row->name);
    put_place(profile, table, &row->place);
    put_times(table, row);
    table_put_text(table, row->holder_name);
    put_place(profile, table, &row->holder_place);
}

void view_gil(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"waiter", VALUE_TEXT, COLUMN_LABEL}, PLACE_COLUMNS(""),
                  {"waits", VALUE_COUNT}, {"wait_ns", VALUE_NS}, {"longest_ns", VALUE_NS},
                  {"holder", VALUE_TEXT, COLUMN_LABEL}, PLACE_COLUMNS("holder_"));
    put_rows(profile, table, OF_GIL, put_gil_wait);
}

static void put_collection(const struct profile *profile, struct table *table,
                           const struct python_row *row)
{
    put_place(profile, table, &row->place);
    table_put_number(table, row->generation);
    put_times(table, row);
    table_put_number(table, row->freed);
    table_put_number(table, row->is_startup);
}

void view_gc(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, PLACE_COLUMNS(""), {"generation", VALUE_ID, COLUMN_ALWAYS},
                  {"pauses", VALUE_COUNT}, {"pause_ns", VALUE_NS}, {"longest_ns", VALUE_NS},
                  {"freed", VALUE_COUNT, COLUMN_ALWAYS}, {"startup", VALUE_FLAG});
    put_rows(profile, table, OF_COLLECTOR, put_collection);
}

static void put_callback(const struct profile *profile, struct table *table,
                         const struct python_row *row)
{
    table_put_text(table, row->name);
    put_times(table, row);
    table_put_number(table, row->holds_loop);
    table_put_number_if(table, row->holds_loop, row->blocked_ns);
    table_put_number_if(table, row->holds_loop, row->delaying_ns);
    put_place(profile, table, &row->place);
    put_function(profile, table, row->place.callee);
}

void view_asyncio(const struct profile *profile, struct table *table)
{
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"task", VALUE_TEXT, COLUMN_LABEL}, {"steps", VALUE_COUNT},
                  {"total_ns", VALUE_NS}, {"longest_ns", VALUE_NS}, {"holds_loop", VALUE_FLAG},
                  {"blocked_ns", VALUE_NS}, {"delaying_ns", VALUE_NS}, PLACE_COLUMNS(""),
                  {"call", VALUE_TEXT});
    put_rows(profile, table, OF_EVENT_LOOP, put_callback);
}

void view_startup(const struct profile *profile, struct table *table)
{
    SCOPED(startup_totals_free) struct startup_totals totals;
    startup_totals_sum(&totals, profile);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"phase", VALUE_TEXT}, {"name", VALUE_TEXT, COLUMN_LABEL},
                  {"total_ns", VALUE_NS}, {"self_ns", VALUE_NS}, PLACE_COLUMNS(""));
    VEC_EACH (row, totals.rows) {
        table_add_row(table, (double)row->total_ns);
        scope_put(profile, table, row->scope);
        table_put_text(table, startup_phase_name(row->phase));
        table_put_text(table, row->name);
        table_put_number(table, row->total_ns);
        table_put_number(table, row->self_ns);
        put_place(profile, table, &row->place);
    }
    table_keep_major(table, TEXT_ROWS);
}
