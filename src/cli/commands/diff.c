#include "analysis/diff/difference.h"
#include "analysis/diff/function_matching.h"
#include "analysis/waits/clocks.h"
#include "base/escape.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "export/html/report.h"
#include "export/text/print.h"

// Status 1 only for growth that is the program's own.
static struct error *judge_growth(const struct difference *difference, double limit_pct)
{
    const struct table *changes = &difference->changes;
    struct error *doubtful = NULL;
    for (size_t i = DIFFERENCE_WALL; i <= DIFFERENCE_CPU; i++) {
        const struct table_row *row = &changes->rows.items[i];
        const struct cell *change = cell_named(changes, row, "change_pct");
        if (!change->type || change->real <= limit_pct)
            continue;
        const char *name = cell_named(changes, row, "name")->text,
                   *doubt = difference_doubt(&difference->comparability,
                                             (change->real - limit_pct) / 100 *
                                                 (double)number_named(changes, row, "old_ns"));
        if (!doubt) {
            error_free(doubtful);
            return error_new("the %s grew by %.1f%%, which is more than %g%%", name, change->real,
                             limit_pct);
        }
        if (!doubtful)
            doubtful = error_usage("the %s grew by %.1f%%, but %s; record both runs alike", name,
                                   change->real, doubt);
    }
    return doubtful;
}

// Beside CSV and JSON, the words go to standard error.
static void print_difference(FILE *out, const struct difference *difference, table_printer *print,
                             bool all)
{
    const text_vec *differences = &difference->comparability.differences;
    if (print == print_text) {
        print_title(out, difference->verdict);
        fputs(differences->count ? "The recordings are not alike:\n" : "", out);
    }
    VEC_EACH (sentence, *differences) {
        if (print == print_text) {
            fputs("  - ", out);
            print_line(out, *sentence);
        } else {
            log_message("note: %s", *sentence);
        }
    }
    fputs(print == print_text ? "\n" : "", out);
    print(out, &difference->changes,
          (struct print_options){.all = all, .width = terminal_width(out)});
}

static struct error *compare(const struct settings *settings, char *const *paths,
                             const struct profile *old, const struct profile *new, double limit_pct)
{
    bool as_page = strcmp(settings->format, "html") == 0 ||
                   (!*settings->format && text_ends_with(settings->output, ".html"));
    table_printer *print;
    TRY(printer_find(as_page ? "" : settings->format, &print));
    SCOPED(difference_free) struct difference difference;
    difference_make(&difference, old, new);
    struct output output;
    TRY(output_open(&output, *settings->output ? settings->output : "-", 0666));
    if (as_page)
        page_write_difference(output.file, paths, old, new, &difference);
    else
        print_difference(output.file, &difference, print, settings->all);
    TRY(output_close(&output, NULL));
    return *settings->fail_above ? judge_growth(&difference, limit_pct) : NULL;
}

// Status 1 is kept for a run that has become slower.
static struct error *open_side(const struct settings *settings, char *path, capture_vec *run,
                               struct profile *profile)
{
    struct error *error = runs_open(run, &(text_vec){.items = &path, .count = 1});
    if (!error) {
        clocks_align(run);
        const struct run opened = run_of(run);
        error = profile_load(profile, &opened, settings);
    }
    if (error)
        error->status = STATUS_USAGE;
    for (size_t i = 0; !error && i < run->count; i++)
        if (!run->items[i].complete)
            log_message("note: %s is not complete", run->items[i].path);
    return error;
}

struct error *command_diff(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    char *rest;
    double limit_pct = strtod(settings->fail_above, &rest);
    if (invocation->line.operands.count != 2)
        return error_usage("name two runs: kymo diff OLD NEW");
    if ((*rest && (rest == settings->fail_above || strcmp(rest, "%") != 0)) || !(limit_pct >= 0))
        return error_usage("--fail-above: '%s' is not a percentage", settings->fail_above);
    SCOPED(run_close) capture_vec old_run = {0}, new_run = {0};
    SCOPED(profile_free) struct profile old = {0}, new = {0};
    TRY(open_side(settings, invocation->line.operands.items[0], &old_run, &old));
    TRY(open_side(settings, invocation->line.operands.items[1], &new_run, &new));
    SCOPED(renamed_profile_free) struct renamed_profile renamed;
    match_function_names(&renamed, &old, &new);
    return compare(settings, invocation->line.operands.items, &renamed.profile, &new, limit_pct);
}
