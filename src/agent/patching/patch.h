// Carries out patch plans. Trampolines are freed only with their module, since a thread may be in
// one.
#pragma once
#include "agent/patching/modules.h"

// Copies a plan to within a jump's reach of the module.
bool patch_receive(struct module *module, const struct plan *plan, size_t size);
enum patch_outcome patch_apply(struct module *module);
void patch_release(struct module *module);

// For attaching, while all other threads are stopped. Where a thread at `pc` must go on once the
// plan is applied; whether it is in the patches' own code; and taking them all out again.
uint64_t patch_relocate(const struct module *module, uint64_t pc);
bool patch_holds(const struct module *module, uint64_t pc);
void patch_undo(struct module *module);

// Switches off the probes that the recorder asks for, or all of them once it is gone.
// Other threads may be running them. Call it with signals blocked.
void patch_apply_commands(void);
