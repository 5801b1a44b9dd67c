// Follows the dynamic loader's list, and has each new module hooked and probed before it runs.
#pragma once
#include "agent/patching/modules.h"

// Brings the module list up to date, without talking to a recorder.
void loader_scan(bool at_start_up);
// False while the loader is in the middle of changing its list.
bool loader_is_consistent(void);
// Takes all patches out, so that the modules can be announced to another recorder.
void loader_reset(void);
// Tells the recorder of the modules that it has not heard of, and fetches their plans.
void loader_fetch_plans(void);
// Writes the fetched plans into the modules. No other thread may run their code meanwhile.
void loader_apply_plans(void);
// Gives up the fetched plans instead, and says why.
void loader_drop_plans(enum patch_outcome reason);
