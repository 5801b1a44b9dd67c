#include "analysis/summaries/tally_rows.h"
#include "analysis/views/views.h"
#include "bare/text.h"

#define TEXT_ROWS 30

static uint64_t lock_key(const struct tally_row *row)
{
    return hash_word(hash_word((uintptr_t)row->subject) ^ (uintptr_t)row->name) + row->scope;
}

void view_locks(const struct profile *profile, struct table *table)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    tally_rows_sum(&sums, profile, TALLY_LOCK, 0);
    SCOPED(map_free) struct map holders = {0};
    VEC_EACH (row, sums.rows) {
        const struct tally_row *worst = (const struct tally_row *)map_get(&holders, lock_key(row));
        if (row->values[LOCK_CAUSED_TIME] > (worst ? worst->values[LOCK_CAUSED_TIME] : 0))
            map_put(&holders, lock_key(row), (uintptr_t)row);
    }
    scope_add_columns(profile, table);
    TABLE_COLUMNS(table, {"lock", VALUE_TEXT, COLUMN_LABEL}, {"kind", VALUE_TEXT},
                  {"waits", VALUE_COUNT}, {"wait_ns", VALUE_NS}, {"holds", VALUE_COUNT},
                  {"hold_ns", VALUE_NS}, {"caused_wait_ns", VALUE_NS},
                  {"site", VALUE_TEXT, COLUMN_LABEL}, {"holder", VALUE_TEXT, COLUMN_LABEL},
                  {"stack", VALUE_TEXT, COLUMN_MINOR});
    VEC_EACH (row, sums.rows) {
        const struct tally_row *holder = (const struct tally_row *)map_get(&holders, lock_key(row));
        // Idle threads wait on conditions and semaphores, which is no loss.
        bool is_idle = text_equal(row->name, "condition") || text_equal(row->name, "semaphore");
        double ns =
            (double)MAX(row->values[LOCK_WAIT_TIME], row->values[LOCK_CAUSED_TIME] * 99 / 100);
        table_add_row(table, is_idle ? ns / 1000 : ns);
        scope_put(profile, table, row->scope);
        table_put_text(table, row->subject);
        table_put_text(table, row->name);
        for (unsigned i = LOCK_WAITS; i <= LOCK_CAUSED_TIME; i++)
            table_put_number(table, row->values[i]);
        table_put_text(table, *row->text.site ? row->text.site : NULL);
        table_put_text(table, holder && row->values[LOCK_WAITS] && *holder->text.site
                                  ? holder->text.site
                                  : NULL);
        table_put_text(table, row->text.stack);
    }
    table_keep_major(table, TEXT_ROWS);
}
