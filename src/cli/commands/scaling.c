#include "analysis/scaling/scaling.h"

#include <ctype.h>
#include <inttypes.h>

#include "analysis/waits/clocks.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "export/html/report.h"
#include "export/scaling_plot.h"
#include "export/text/summary_page.h"

// No machine has more workers, and a size up to this is exact as a double.
#define LARGEST_SIZE UINT32_MAX

static struct error *parse_sizes(const char *list, size_t run_count, number_vec *sizes)
{
    for (char *at = (char *)list; *list && (at == list || *at++);) {
        bool is_number = isdigit((unsigned char)*at);
        uint64_t size = strtoull(at, &at, 10);
        if (!is_number || !size || size > LARGEST_SIZE || (*at && *at != ','))
            return error_usage("--sizes: '%s' is not a list of sizes, such as 1,2,4", list);
        VEC_PUSH(*sizes, size);
    }
    if (*list && sizes->count != run_count)
        return error_usage("--sizes has %zu sizes, but there are %zu runs", sizes->count,
                           run_count);
    return NULL;
}

// One run at a time is in memory.
static struct error *add_run(struct scaling *scaling, const struct settings *settings, char *path,
                             uint64_t size)
{
    SCOPED(run_close) capture_vec captures = {0};
    TRY(runs_open(&captures, &(text_vec){.items = &path, .count = 1}));
    clocks_align(&captures);
    const struct run run = run_of(&captures);
    VEC_EACH (capture, run)
        if (!capture->complete)
            log_message("note: %s is not complete", capture->path);
    SCOPED(profile_free) struct profile profile = {0};
    TRY(profile_load(&profile, &run, settings));
    return scaling_add_run(scaling, &profile, size);
}

// The rows of one part of the text, with the columns that `part` already has.
static void print_rows(FILE *out, const char *title, struct table *part, const struct table *all,
                       bool (*belongs)(const char *kind), bool shows_all)
{
    VEC_EACH (row, all->rows) {
        if (!belongs(cell_named(all, row, "kind")->text) || (row->minor && !shows_all))
            continue;
        table_add_row(part, 0);
        copy_cells(part, all, row, 0);
    }
    print_part(&(struct summary){.out = out}, title, part);
    table_free(part);
}

static bool is_run(const char *kind)
{
    return text_equal(kind, "run");
}

static bool is_wait(const char *kind)
{
    return text_equal(kind, "wait");
}

static bool is_on_path(const char *kind)
{
    return !is_run(kind) && !is_wait(kind);
}

static void print_report(FILE *out, const struct scaling *scaling, const struct table *all,
                         bool shows_all)
{
    const struct scaling_size *largest = &VEC_LAST(scaling->sizes);
    fprintf(out, "From size %" PRIu64 " to %" PRIu64 ", the %sspeed-up is %.2f of an ideal %.4g.\n",
            scaling->sizes.items[0].size, largest->size, scaling->is_weak ? "scaled " : "",
            scaling_speedup(scaling, largest),
            (double)largest->size / (double)scaling->sizes.items[0].size);
    struct table parts[3] = {0};
    TABLE_COLUMNS(&parts[0], {"size", VALUE_ID}, {"runs", VALUE_COUNT}, {"time_ns", VALUE_NS},
                  {"speedup", VALUE_REAL}, {"efficiency", VALUE_REAL}, {"lost_ns", VALUE_NS},
                  {"cpu_ns", VALUE_NS});
    for (size_t i = 1; i < COUNT_OF(parts); i++)
        TABLE_COLUMNS(&parts[i], {"size", VALUE_ID}, {"lost_ns", VALUE_NS},
                      {"lost_pct", VALUE_PERCENT}, {"time_ns", VALUE_NS}, {"ideal_ns", VALUE_NS},
                      {"module", VALUE_TEXT}, {"name", VALUE_TEXT, COLUMN_LABEL});
    print_rows(out, "Sizes", &parts[0], all, is_run, shows_all);
    print_rows(out, "What fails to scale, on the critical path", &parts[1], all, is_on_path,
               shows_all);
    print_rows(out, "What a worker waits for meanwhile", &parts[2], all, is_wait, shows_all);
}

static struct error *add_runs(struct scaling *scaling, const struct invocation *invocation)
{
    const text_vec *paths = &invocation->line.operands;
    number_vec sizes = {0};
    struct error *error = parse_sizes(invocation->settings.sizes, paths->count, &sizes);
    for (size_t i = 0; !error && i < paths->count; i++)
        error = add_run(scaling, &invocation->settings, paths->items[i],
                        sizes.count ? sizes.items[i] : 0);
    VEC_FREE(sizes);
    if (!error && scaling->sizes.count < 2)
        return error_usage("all runs have the size %" PRIu64
                           "; if that is wrong, give theirs with --sizes",
                           scaling->sizes.items[0].size);
    return error;
}

struct error *command_scaling(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    if (invocation->line.operands.count < 2)
        return error_usage("name two runs or more, of one program at different sizes");
    bool as_plot = text_equal(settings->format, "svg") ||
                   (!*settings->format && text_ends_with(settings->output, ".svg"));
    bool as_page = text_equal(settings->format, "html") ||
                   (!*settings->format && text_ends_with(settings->output, ".html"));
    table_printer *print;
    struct error *unknown = printer_find(as_plot || as_page ? "" : settings->format, &print);
    error_free(unknown);
    if (!print)
        return error_usage("unknown format %s; use text, csv, json, html or svg", settings->format);
    SCOPED(scaling_free) struct scaling scaling = {.is_weak = settings->weak};
    TRY(add_runs(&scaling, invocation));
    SCOPED(table_free) struct table table = {0};
    scaling_table(&scaling, &table);
    struct output output;
    TRY(output_open(&output, *settings->output ? settings->output : "-", 0666));
    if (as_plot)
        scaling_plot_write(output.file, &scaling);
    else if (as_page)
        page_write_scaling(output.file, &scaling, &table);
    else if (print == print_text)
        print_report(output.file, &scaling, &table, settings->all);
    else
        print(output.file, &table, (struct print_options){0});
    return output_close(&output, NULL);
}
