// The coverage view as an LCOV tracefile.
#include <inttypes.h>

#include "analysis/views/views.h"
#include "export/exporters.h"

struct source_file {
    const struct table *table;
    const struct table_row *first, *end; // sorted by line
};

static void write_functions(FILE *out, const struct source_file *file)
{
    size_t found = 0, hit = 0;
    for (const struct table_row *row = file->first; row < file->end; row++) {
        const struct cell *calls = cell_named(file->table, row, "calls");
        if (calls->type == VALUE_NONE)
            continue;
        // Commas separate the fields.
        SCOPED_MEMORY char *name = text_copy(cell_named(file->table, row, "function")->text);
        for (char *comma = name; (comma = strchr(comma, ','));)
            *comma = ';';
        fprintf(out, "FN:%" PRIu64 ",%s\nFNDA:%" PRIu64 ",%s\n",
                cell_named(file->table, row, "line")->number, name, calls->number, name);
        found++;
        hit += calls->number > 0;
    }
    fprintf(out, "FNF:%zu\nFNH:%zu\n", found, hit);
}

// A line that is inlined into several functions has a row for each.
static void write_lines(FILE *out, const struct source_file *file)
{
    size_t found = 0, hit = 0;
    for (const struct table_row *row = file->first; row < file->end;) {
        uint64_t line = cell_named(file->table, row, "line")->number, count = 0;
        for (; row < file->end && cell_named(file->table, row, "line")->number == line; row++)
            count += cell_named(file->table, row, "count")->number;
        fprintf(out, "DA:%" PRIu64 ",%" PRIu64 "\n", line, count);
        found++;
        hit += count > 0;
    }
    fprintf(out, "LF:%zu\nLH:%zu\n", found, hit);
}

struct error *export_lcov(struct export_request *request)
{
    const struct profile *profile;
    TRY(export_request_profile(request, &profile));
    SCOPED(table_free) struct table table = {0};
    view_coverage(profile, &table);
    if (!table.rows.count)
        return error_new("this run has no coverage; record it with --coverage block");
    struct source_file file = {.table = &table, .end = table.rows.items};
    if (!*cell_named(file.table, file.end, "file")->text)
        return error_new("the coverage of this run has no source lines; build the program with -g");
    for (const struct table_row *last = &VEC_LAST(table.rows); file.end <= last;) {
        const char *path = cell_named(file.table, file.first = file.end, "file")->text;
        while (file.end <= last &&
               strcmp(cell_named(file.table, file.end, "file")->text, path) == 0)
            file.end++;
        if (!*path)
            continue;
        fprintf(request->out, "TN:\nSF:%s\n", path);
        write_functions(request->out, &file);
        write_lines(request->out, &file);
        fputs("end_of_record\n", request->out);
    }
    return NULL;
}
