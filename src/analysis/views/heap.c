#include "analysis/summaries/tally_rows.h"
#include "analysis/views/views.h"

#define TEXT_ROWS 30

void view_heap(const struct profile *profile, struct table *table)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    tally_rows_sum(&sums, profile, TALLY_HEAP, 1 << HEAP_PEAK_BYTES);
    SCOPED(map_free) struct map sampled_scopes = {0};
    VEC_EACH (row, sums.rows)
        if (row->values[HEAP_IS_SAMPLED])
            map_put(&sampled_scopes, row->scope, 1);
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"allocations", VALUE_COUNT}, {"allocated_bytes", VALUE_BYTES},
                  {"frees", VALUE_COUNT}, {"unfreed_bytes", VALUE_BYTES},
                  {"peak_bytes", VALUE_BYTES}, {"estimated", VALUE_FLAG},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        table_add_row(table, (double)row->values[HEAP_BYTES] + !*row->text.stack);
        scope_put(profile, table, row->scope);
        for (unsigned i = HEAP_ALLOCATIONS; i <= HEAP_PEAK_BYTES; i++)
            table_put_number(table, row->values[i]);
        table_put_number(table, map_get(&sampled_scopes, row->scope));
        table_put_text(table, *row->text.stack ? row->text.site : WHOLE_ROW_NAME);
        table_put_text(table, row->text.stack);
    }
    table_keep_major(table, TEXT_ROWS);
}
