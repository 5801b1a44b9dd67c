// Makes kymo a client of rocprofiler-sdk, beside the program's own, and leaves the environment as
// it would be without kymo.
#pragma once
#include "sources/rocm/events.h"

// Where the program has no tool, rocprofiler-register leaves the SDK alone. This loads the one that
// the program has, or else that beside the register, and gives it a runtime's tables.
void sdk_give_tables(const char *register_path, const struct rocm_tables *tables);
// See struct rocm_events. With `may_join`, kymo becomes a client if this call starts the SDK.
void sdk_enter(const char *path, const struct rocm_tables *tables, bool may_join);
void sdk_leave(const struct rocm_tables *tables, int status);
// The SDK has read the list of tools.
void sdk_restore_tool_list(void);
