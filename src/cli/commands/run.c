#include "cli/commands.h"
#include "cli/dry_run.h"
#include "launch/program.h"

struct error *command_run(struct invocation *invocation)
{
    if (!invocation->line.operands.count)
        return error_usage("name the command to run: kymo run [OPTIONS] -- COMMAND...");
    if (!invocation->settings.dry_run)
        return invocation_launch(invocation, launch_program);
    SCOPED_MEMORY char *path = NULL;
    TRY(launch_find_program(&invocation->settings, invocation->line.operands.items[0], &path));
    return dry_run_print(&invocation->settings, path, true);
}
