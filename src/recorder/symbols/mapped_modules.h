// Finds the modules of a process that has no agent to report them, from /proc and their headers.
#pragma once
#include "recorder/symbols/module_files.h"

struct process;

// Gives the process a mapping for each.
void mapped_modules_add(struct module_table *modules, struct process *process);
