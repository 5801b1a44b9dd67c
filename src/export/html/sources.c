// The source lines around those that cost most, where the files are at hand.
#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/views.h"
#include "base/files.h"
#include "export/html/page.h"

#define MOST_FILES 8
#define HOT_LINES 30
#define CONTEXT_LINES 3
#define LEAST_PERMILLE 5
#define MOST_FILE_BYTES (16 * MIB)

// A capture may come from anyone, and must not put just any file into a page that is passed on.
static bool is_source_file(const char *path)
{
    static const char endings[] = " c cc cpp cxx c++ h hh hpp hxx inc cu cuh hip cl f f77 f90 f95 "
                                  "f03 f08 for py pyx rs go d zig jl s ";
    const char *dot = strrchr(path, '.');
    SCOPED_MEMORY char *spaced = text_format(" %s ", dot ? dot + 1 : "");
    struct stat status;
    return strcasestr(endings, spaced) && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (uint64_t)status.st_size < MOST_FILE_BYTES;
}

static uint64_t line_key(const char *path, uint64_t line)
{
    return hash_word((uintptr_t)path) + line;
}

static void write_file(FILE *out, const struct table *lines, const char *path,
                       const struct map *shown)
{
    SCOPED(map_free) struct map self_ns = {0}, total_ns = {0};
    VEC_EACH (row, lines->rows) {
        uint64_t line = number_named(lines, row, "line");
        if (cell_named(lines, row, "file")->text != path)
            continue;
        map_put(&self_ns, line,
                MAX(map_get(&self_ns, line), 1) + number_named(lines, row, "self_ns"));
        map_put(&total_ns, line,
                MAX(map_get(&total_ns, line), 1) + number_named(lines, row, "total_ns") +
                    number_named(lines, row, "blocked_ns"));
    }
    fputs("{\"path\":", out);
    page_write_text(out, path);
    fputs(",\"lines\":[", out);
    SCOPED_BUFFER(content);
    char *rest = file_text(&content, "%s", path);
    for (uint64_t line = 1, written = 0; rest; line++) {
        const char *text = strsep(&rest, "\n");
        if (!map_get(shown, line_key(path, line)))
            continue;
        fprintf(out, "%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", written++ ? "," : "", line,
                excess(map_get(&self_ns, line), 1), excess(map_get(&total_ns, line), 1));
        page_write_text(out, text);
        fputc(']', out);
    }
    fputs("]}", out);
}

// A table keeps each text once, so paths can be compared by address.
void page_write_sources(FILE *out, const struct profile *profile)
{
    SCOPED(table_free) struct table lines = {0};
    SCOPED(map_free) struct map shown = {0};
    const char *paths[MOST_FILES];
    size_t path_count = 0, hot = 0;
    uint64_t least_ns = profile_cpu_ns(profile) * LEAST_PERMILLE / 1000;
    view_lines(profile, &lines);
    VEC_EACH (row, lines.rows)
        row->rank = (double)(32 * number_named(&lines, row, "self_ns") +
                             number_named(&lines, row, "total_ns"));
    table_sort_by_rank(&lines);
    VEC_EACH (row, lines.rows) {
        const char *path = cell_named(&lines, row, "file")->text;
        uint64_t line = number_named(&lines, row, "line");
        size_t index = 0;
        while (index < path_count && paths[index] != path)
            index++;
        if (hot == HOT_LINES || index == MOST_FILES ||
            number_named(&lines, row, "total_ns") <= least_ns ||
            (index == path_count && !is_source_file(path)))
            continue;
        paths[index] = path;
        path_count = MAX(path_count, index + 1);
        hot++;
        for (uint64_t near = excess(line, CONTEXT_LINES); near <= line + CONTEXT_LINES; near++)
            map_put(&shown, line_key(path, near), 1);
    }
    fputs(",\n\"sources\":[", out);
    for (size_t i = 0; i < path_count; i++) {
        fputs(i ? ",\n" : "", out);
        write_file(out, &lines, paths[i], &shown);
    }
    fputc(']', out);
}
