#include "analysis/views/caveats.h"
#include "analysis/waits/clocks.h"
#include "base/escape.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "cli/shared_sums.h"
#include "export/exporters.h"
#include "export/text/print.h"
#include "export/text/summary.h"

static bool lacks_source_lines(const struct table *lines)
{
    uint64_t all_ns = 0, placed_ns = 0;
    VEC_EACH (row, lines->rows) {
        uint64_t ns = number_named(lines, row, "self_ns");
        all_ns += ns;
        placed_ns += number_named(lines, row, "line") ? ns : 0;
    }
    return 2 * placed_ns < all_ns;
}

static void print_view(const struct view *view, const struct profile *profile,
                       const struct table *table, table_printer *print)
{
    SCOPED_MEMORY char *filter = view->make == view_health ? NULL : profile_filter_text(profile),
                       *line = filter ? text_format("filter: %s", filter) : NULL;
    if (filter && print == print_text)
        print_line(stdout, line);
    (print == print_text && view->make == view_findings ? print_findings : print)(
        stdout, table,
        (struct print_options){.all = profile->settings->all,
                               .is_of_window = profile_cuts_time(profile),
                               .width = terminal_width(stdout)});
    if (!table->rows.count && print == print_text && view->make != view_findings &&
        !profile->settings->all)
        puts("(no rows)");
    fflush(stdout);
    if (filter && print != print_text)
        log_message("%s", line);
    if (table->rows_cut && print != print_text)
        log_message("note: these are %zu of %zu rows", table->rows.count,
                    table->rows.count + table->rows_cut);
    const char *option = table->rows.count ? NULL : caveat_switched_off(view, profile);
    if (option)
        log_message("note: this was not measured: the run was recorded %s", option);
    if (view->make == view_lines && lacks_source_lines(table))
        log_message(
            "note: most of the time has no source line; build with -g, or install the debug files");
}

struct error *command_report(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    bool as_lcov = strcmp(settings->format, "lcov") == 0 &&
                   (!*settings->view || strcmp(settings->view, "coverage") == 0);
    table_printer *print;
    TRY(printer_find(as_lcov ? "" : settings->format, &print));
    bool shapes_rows = settings->per || settings->name.count || *settings->sort || settings->top ||
                       settings->all || print != print_text;
    const char *view_name = *settings->view             ? settings->view
                            : settings->per == PER_SITE ? "mpi"
                            : settings->bottom_up       ? "tree"
                            : shapes_rows               ? "functions"
                                                        : NULL;
    const struct view *view = NULL;
    if (view_name)
        TRY(view_find(view_name, &view));
    if (settings->per == PER_SITE && view->make != view_mpi)
        return error_usage("--per site applies only to the view mpi, not to %s", view->name);

    SCOPED(rank_tree_close) struct rank_tree tree;
    if (shared_sums_begin(&tree, &invocation->line.operands))
        return NULL;
    SCOPED(run_close) capture_vec captures = {0};
    TRY(runs_open(&captures, &invocation->line.operands));
    shared_sums_collect(&tree, &captures, settings);
    if (view ? view_needs_aligned_clocks(view) : !as_lcov)
        clocks_align(&captures);
    const struct run run = run_of(&captures);
    SCOPED(export_request_free)
    struct export_request request = {.run = &run, .settings = settings, .out = stdout};
    if (as_lcov)
        return export_lcov(&request);
    SCOPED(profile_free) struct profile profile;
    for (size_t i = 0; view && view->make == view_health && i < run.count; i++)
        capture_verify(&run.items[i]);
    TRY(profile_load_with(&profile, &run, settings, view ? view_consumer(view) : NULL));
    if (!view) {
        summary_print(stdout, &profile);
        return NULL;
    }
    SCOPED(table_free) struct table table = {0};
    TRY(view_make(view, &profile, &table));
    print_view(view, &profile, &table, print);
    SCOPED(text_vec_free)
    text_vec notes = view->make == view_health ? (text_vec){0} : profile_notes(&profile);
    VEC_EACH (note, notes)
        log_message("note: %s", *note);
    return NULL;
}
