// omnitrace-python: runs `python -m omnitrace`, without a change to the environment.
#include "bare/text.h"
#include "launch/installation.h"
#include "omnitrace/cli/invocation.h"

struct error *omni_command_python(struct omni_invocation *invocation)
{
    const char *version = text_after(invocation->tool, PYTHON_TOOL "-"),
               *named = getenv("PYTHON_EXECUTABLE");
    SCOPED_MEMORY char *prefix = installation_prefix();
    VEC_PUSH(invocation->command,
             named && *named ? text_copy(named) : text_format("python%s", version ? version : "3"));
    VEC_PUSH(invocation->command, text_copy("-c"));
    VEC_PUSH(invocation->command,
             text_format("import sys; sys.path[0] = sys.argv.pop(1); import %s; from "
                         "omnitrace._launcher import main; main('" KYMO_VERSION "')",
                         invocation->settings.product->data_key));
    VEC_PUSH(invocation->command, text_format("%s/lib/kymo/python", prefix));
    for (char **word = invocation->arguments; *word; word++)
        VEC_PUSH(invocation->command, text_copy(*word));
    return omni_exec_command(invocation);
}
