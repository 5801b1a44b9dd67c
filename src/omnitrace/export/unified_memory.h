// The successor's reports on unified memory: its migrations by device, and its page faults.
#pragma once
#include "omnitrace/analysis/run.h"
#include "omnitrace/export/json.h"

// Without that, an AMD GPU takes no page faults.
bool omni_xnack_is_on(void);
// A new reference.
json_t *omni_json_unified_memory(const struct omni_run *run, uint32_t group);
// Prints unified_memory.txt from that document.
void omni_unified_memory_print(FILE *out, uint64_t pid, const json_t *report);
