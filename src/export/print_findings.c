// Findings as paragraphs.
#include <inttypes.h>

#include "bare/text.h"
#include "base/escape.h"
#include "base/units.h"
#include "export/print.h"

#define INDENT 4
#define USUAL_WIDTH 100u

static void print_wrapped(FILE *out, const char *text, unsigned width)
{
    SCOPED_BUFFER(safe);
    escape_for_terminal(&safe, text);
    size_t room = MAX(width ? MIN(width, USUAL_WIDTH) : USUAL_WIDTH, 4 * INDENT) - INDENT;
    for (const char *line = buffer_text(&safe); *line; line += *line == ' ') {
        size_t size = strcspn(line, " ");
        while (line[size] && size + 1 + strcspn(line + size + 1, " ") <= room)
            size += 1 + strcspn(line + size + 1, " ");
        fprintf(out, "%*s%.*s\n", INDENT, "", (int)size, line);
        line += size;
    }
}

void print_findings(FILE *out, const struct table *table, struct print_options options)
{
    if (!table->rows.count && !options.is_excerpt)
        fputs("Nothing stands out.\n", out);
    VEC_EACH (row, table->rows) {
        const struct cell *file = cell_named(table, row, "file");
        SCOPED_BUFFER(title);
        buffer_print(&title, "%2zu. %s", (size_t)(row - table->rows.items) + 1,
                     cell_named(table, row, "kind")->text);
        for (char *mark = buffer_text(&title); (mark = strchr(mark, '_'));)
            *mark = ' ';
        buffer_print(&title, ": %s at stake, %.0f%% of the run",
                     format_ns((double)number_named(table, row, "cost_ns")).text,
                     cell_named(table, row, "wall_pct")->real);
        if (file->type)
            buffer_print(&title, " (%s:%" PRIu64 ")", text_base_name(file->text),
                         number_named(table, row, "line"));
        print_title(out, buffer_text(&title));
        print_wrapped(out, cell_named(table, row, "message")->text, options.width);
        SCOPED_MEMORY char *advice = text_format("Try: %s", cell_named(table, row, "advice")->text);
        print_wrapped(out, advice, options.width);
    }
}
