// Findings as paragraphs.
#include <inttypes.h>

#include "bare/text.h"
#include "base/escape.h"
#include "base/units.h"
#include "export/text/print.h"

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
        buffer_print(&title, ": %s at stake, %.0f%% of the %s",
                     format_ns((double)number_named(table, row, "cost_ns")).text,
                     cell_named(table, row, "wall_pct")->real,
                     row->is_of_whole_run   ? "whole run"
                     : options.is_of_window ? "window"
                                            : "run");
        if (file->type)
            buffer_print(&title, " (%s:%" PRIu64 ")", text_base_name(file->text),
                         number_named(table, row, "line"));
        print_title(out, buffer_text(&title));
        print_wrapped(out, cell_named(table, row, "message")->text, options.width);
        SCOPED_MEMORY char *advice = text_format("Try: %s", cell_named(table, row, "advice")->text);
        print_wrapped(out, advice, options.width);
    }
    if (table->rows_cut)
        fprintf(out, "(%zu of %zu findings)\n", table->rows.count,
                table->rows.count + table->rows_cut);
}

void print_verdict(FILE *out, const struct verdict *verdict, unsigned width)
{
    SCOPED_BUFFER(title);
    SCOPED_BUFFER(safe);
    buffer_print(&title, "%s: %s", verdict_kind_name(verdict->kind), verdict->subject);
    if (*verdict->file)
        buffer_print(&title, " (%s:%" PRIu64 ")", text_base_name(verdict->file), verdict->line);
    escape_for_terminal(&safe, buffer_text(&title));
    fprintf(out, "%s\n", buffer_text(&safe));
    SCOPED_MEMORY char *advice = text_format("Try: %s", verdict->advice);
    const char *const paragraphs[] = {verdict->message, advice};
    for (size_t i = 0; i < COUNT_OF(paragraphs); i++) {
        if (width) {
            print_wrapped(out, paragraphs[i], width);
            continue;
        }
        // In a log, whole lines are easier to search.
        safe.count = 0;
        escape_for_terminal(&safe, paragraphs[i]);
        fprintf(out, "%*s%s\n", INDENT, "", buffer_text(&safe));
    }
}
