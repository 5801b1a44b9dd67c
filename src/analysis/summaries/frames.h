// Spells out a capture's stacks as frames, inlined ones included.
#pragma once
#include "capture/catalog.h"

// Replaces `frames` with those of the stack, outermost first.
void frames_of_stack(const struct catalog *catalog, uint64_t stack, id_vec *frames);
// "" if it has none.
const char *function_module_name(const struct catalog *catalog, uint64_t function);
