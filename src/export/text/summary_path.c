// The summary's part on the critical path.
#include "analysis/path/path_text.h"
#include "analysis/views/views.h"
#include "export/text/summary_page.h"

#define PATH_ROWS 5

void summary_print_path(const struct summary *summary)
{
    SCOPED_MEMORY char *description = path_describe(summary->profile);
    if (!description)
        return;
    // Only the rows that are shown have their gains replayed.
    struct settings settings = *summary->profile->settings;
    struct profile profile = *summary->profile;
    settings.top = PATH_ROWS;
    profile.settings = &settings;
    SCOPED(table_free) struct table path = {0}, table = {0};
    view_path(&profile, &path);
    TABLE_COLUMNS(&table, {"path_ns", VALUE_NS}, {"gain_ns", VALUE_NS, COLUMN_ALWAYS},
                  {"imbalance_ns", VALUE_NS}, {"module", VALUE_TEXT},
                  {"name", VALUE_TEXT, COLUMN_LABEL});
    VEC_EACH (row, path.rows) {
        double ns = (double)number_named(&path, row, "path_ns");
        if (table.rows.count == PATH_ROWS || ns < NOTABLE_SHARE * (double)summary->wall_ns) {
            table.rows_cut += ns > 0;
            continue;
        }
        table_add_row(&table, 0);
        copy_cells(&table, &path, row, 0);
    }
    print_part(summary, "Critical path", &table);
    SCOPED_MEMORY char *line =
        text_format("This is the work that the run waited for. %s", description);
    if (table.rows.count)
        print_line(summary->out, line);
}
