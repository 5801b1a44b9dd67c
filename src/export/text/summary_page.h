// What the parts of the summary share. Each part is an excerpt of a view.
#pragma once
#include "analysis/summaries/profile.h"
#include "base/escape.h"
#include "export/text/print.h"

#define DEFAULT_WIDTH 120u
#define OTHER_ROWS 6
#define NOTABLE_SHARE 0.01

struct summary {
    FILE *out;
    const struct profile *profile;
    uint64_t wall_ns;
};

static inline void print_part(const struct summary *summary, const char *title,
                              const struct table *table)
{
    if (!table->rows.count)
        return;
    fputc('\n', summary->out);
    print_title(summary->out, title);
    unsigned width = terminal_width(summary->out);
    print_text(summary->out, table, (struct print_options){.width = width ? width : DEFAULT_WIDTH});
}

static inline void copy_cells(struct table *to, const struct table *from,
                              const struct table_row *row, size_t first_column)
{
    for (size_t i = first_column; i < to->columns.count; i++)
        table_put_cell(to, *cell_named(from, row, to->columns.items[i].name));
}

void summary_print_path(const struct summary *summary);
void summary_print_sources(const struct summary *summary);
void summary_print_nccl(const struct summary *summary);
void summary_print_causal(const struct summary *summary);
void summary_print_python_lines(const struct summary *summary);
