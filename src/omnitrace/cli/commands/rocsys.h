// rocsys: one command for the successor's tools.
#pragma once
#include "omnitrace/cli/invocation.h"

#define ROCSYS "rocsys"

// Sets the tool and its arguments by the first word. The tool is NULL if all is done.
MUST_USE struct error *rocsys_choose_tool(struct omni_invocation *invocation);
