// Has each file planned once: hooks at once, and probes on a thread of its own. Tells the user what
// could not be patched.
#pragma once
#include "recorder/symbols/module_files.h"

struct probes;
struct selection;

struct plans *plans_new(struct sink *out, const struct selection *selection, struct probes *probes,
                        int wake_fd);
void plans_free(struct plans *plans);

// Sets the file's `planned`, now or in a later plans_collect. `hook_names` are as in the request.
void plans_begin(struct plans *plans, struct module_file *file, struct bytes hook_names);
// Takes in the plans that are ready, or with `all` waits for every one.
void plans_collect(struct plans *plans, bool all);
// Takes note of how a process has fared with the file's plan.
void plans_take_outcome(struct plans *plans, struct module_file *file, enum patch_outcome outcome);
