#include "cli/commands.h"
#include "cli/path_candidates.h"
#include "launch/experiments.h"

static struct error *experiment(struct launch *launch)
{
    TRY(path_candidates_choose(launch->settings, launch->command));
    return launch_experiments(launch);
}

struct error *command_causal(struct invocation *invocation)
{
    if (!invocation->line.operands.count)
        return error_usage("name the command to run: kymo causal [OPTIONS] -- COMMAND...");
    return invocation_launch(invocation, experiment);
}
