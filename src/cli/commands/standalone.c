#include "cli/commands.h"

struct error *cli_record_standalone(const struct standalone *standalone)
{
    SCOPED(invocation_free)
    struct invocation invocation = {
        .line = {.scope = FOR_RECORDING, .arguments = (char *[]){NULL}}};
    TRY(invocation_load(&invocation, standalone->built_in));
    struct launch launch = invocation_describe_launch(&invocation);
    return launch_standalone(&launch, standalone);
}
