#include <stdio.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "cli/percent_done.h"
#include "server/server.h"

static void announce(const char *text)
{
    fputs(text, stdout);
    fflush(stdout);
    // From here on it is the page that says what is under way.
    percent_done_disable();
}

// The latest run is looked for once, so that the page stays with it when another begins.
static struct error *open_run(capture_vec *captures, text_vec *paths)
{
    TRY(runs_open(captures, paths));
    if (!paths->count)
        VEC_PUSH(*paths, path_folder(captures->items->path));
    return NULL;
}

struct error *command_view(struct invocation *invocation)
{
    TRY(server_check_settings(&invocation->settings));
    return server_run((struct run_opener){.open = open_run, .paths = &invocation->line.operands},
                      &invocation->settings, announce);
}
