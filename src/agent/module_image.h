// Reads what the agent needs from a module's headers in memory. The module may not be relocated
// yet.
#pragma once
#include <link.h>

#include "agent/modules.h"

// Fills in its range, build id, unwind tables and built-in plan. False if no headers are found.
bool module_image_read(struct module *module, const struct link_map *map);

// Connects the module's copy of kymo/user.h, if it has one.
void module_image_bind_user_api(const struct module *module);

// Whether the address lies in a segment that cannot be written.
bool module_image_is_constant(const struct module *module, uint64_t address);
