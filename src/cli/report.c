#include "analysis/views.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "export/exporters.h"
#include "export/print.h"
#include "export/summary.h"

struct error *command_report(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    bool as_lcov = strcmp(settings->format, "lcov") == 0 &&
                   (!*settings->view || strcmp(settings->view, "coverage") == 0);
    table_printer *print;
    TRY(printer_find(as_lcov ? "" : settings->format, &print));
    bool shapes_rows = settings->per || settings->name.count || *settings->sort || settings->top ||
                       settings->all || print != print_text;
    const char *view_name = *settings->view       ? settings->view
                            : settings->bottom_up ? "tree"
                            : shapes_rows         ? "functions"
                                                  : NULL;
    const struct view *view = NULL;
    if (view_name)
        TRY(view_find(view_name, &view));

    SCOPED(run_close) capture_vec run = {0};
    TRY(runs_open(&run, &invocation->line.operands));
    SCOPED(export_job_free) struct export_job job = {&run, settings, stdout};
    if (as_lcov)
        return export_lcov(&job);
    SCOPED(profile_free) struct profile profile;
    TRY(profile_load(&profile, &run, settings));
    if (!view) {
        summary_print(stdout, &profile);
        return NULL;
    }
    SCOPED(table_free) struct table table = {0};
    TRY(view_make(view, &profile, &table));
    (print == print_text && view->make == view_findings ? print_findings : print)(
        stdout, &table,
        (struct print_options){.all = settings->all, .width = terminal_width(stdout)});
    fflush(stdout);
    SCOPED(text_vec_free)
    text_vec notes = view->make == view_health ? (text_vec){0} : profile_notes(&profile);
    VEC_EACH (note, notes)
        complain("note: %s", *note);
    return NULL;
}
