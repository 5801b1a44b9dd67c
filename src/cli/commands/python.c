// `kymo python ARGUMENTS` is `kymo run --python -- python3 ARGUMENTS`.
#include "cli/commands.h"

struct error *command_python(struct invocation *invocation)
{
    struct settings *settings = &invocation->settings;
    text_vec *operands = &invocation->line.operands;
    if (!operands->count)
        return error_usage("name the script to run: kymo python [OPTIONS] SCRIPT...");
    SETTINGS_SET(settings, python, true);
    VEC_RESERVE(*operands, operands->count + 2);
    memmove(operands->items + 1, operands->items, (++operands->count) * sizeof *operands->items);
    operands->items[0] = settings->python_executable;
    return command_run(invocation);
}
