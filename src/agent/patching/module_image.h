// Reads what the agent needs from a module's headers in memory. The module may not be relocated
// yet.
#pragma once
#include <link.h>

#include "agent/patching/modules.h"

// Fills in its range, build id, unwind tables and built-in plan. False if no headers are found.
bool module_image_read(struct module *module, const struct link_map *map);

// What the module's ELF note of that type of ours points at. NULL if it has none.
void *module_image_note_target(const struct module *module, uint32_t type);

// Whether the address lies in a segment that cannot be written.
bool module_image_is_constant(const struct module *module, uint64_t address);
// As its program headers give it for that address.
int module_image_protection(const struct module *module, uint64_t address);

// Whether it is linked with a library whose file's name begins so.
bool module_image_needs(const struct module *module, const char *prefix);
// Whether it imports or exports a name that begins so. It reads them all.
bool module_image_has_name(const struct module *module, const char *prefix);
