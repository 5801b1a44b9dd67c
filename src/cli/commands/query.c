#include "analysis/waits/clocks.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "export/sql/database_query.h"
#include "export/text/print.h"

struct error *command_query(struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    text_vec paths = invocation->line.operands;
    if (!paths.count)
        return error_usage(
            "give a query: kymo query [RUN] 'select name, self_ns from functions limit 5'");
    table_printer *print;
    TRY(printer_find(settings->format, &print));
    const char *query = paths.items[--paths.count];
    SCOPED(run_close) capture_vec captures = {0};
    TRY(runs_open(&captures, &paths));
    clocks_align(&captures);
    const struct run run = run_of(&captures);
    SCOPED(profile_free) struct profile profile;
    TRY(profile_load(&profile, &run, settings));
    SCOPED(table_free) struct table table = {0};
    TRY(database_query(&profile, query, &table));
    if (table.columns.count)
        print(stdout, &table, (struct print_options){.all = true});
    return NULL;
}
