#include "analysis/difference.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "export/html/page.h"

static struct error *judge_growth(const struct table *changes, double limit_pct)
{
    for (size_t i = DIFFERENCE_WALL; i <= DIFFERENCE_CPU; i++) {
        const struct table_row *row = &changes->rows.items[i];
        const struct cell *change = cell_named(changes, row, "change_pct");
        if (change->type && change->real > limit_pct)
            return error_new("the %s grew by %.1f%%, which is more than %g%%",
                             cell_named(changes, row, "name")->text, change->real, limit_pct);
    }
    return NULL;
}

static struct error *compare(const struct settings *settings, const struct profile *old,
                             const struct profile *new, double limit_pct)
{
    bool as_page = strcmp(settings->format, "html") == 0 ||
                   (!*settings->format && text_ends_with(settings->output, ".html"));
    table_printer *print;
    TRY(printer_find(as_page ? "" : settings->format, &print));
    SCOPED(table_free) struct table changes = {0};
    difference_make(old, new, &changes);
    struct output output;
    TRY(output_open(&output, *settings->output ? settings->output : "-", 0666));
    if (as_page)
        page_write_difference(output.file, old, new, &changes);
    else
        print(output.file, &changes,
              (struct print_options){.all = settings->all, .width = terminal_width(output.file)});
    TRY(output_close(&output, NULL));
    return *settings->fail_above ? judge_growth(&changes, limit_pct) : NULL;
}

// Status 1 is kept for a run that has become slower.
static struct error *open_side(const struct settings *settings, char *path, capture_vec *run,
                               struct profile *profile)
{
    struct error *error = runs_open(run, &(text_vec){&path, 1});
    error = error ? error : profile_load(profile, run, settings);
    if (error)
        error->status = STATUS_USAGE;
    for (size_t i = 0; !error && i < run->count; i++)
        if (!run->items[i].complete)
            complain("note: %s is not complete", run->items[i].path);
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
    return compare(settings, &old, &new, limit_pct);
}
