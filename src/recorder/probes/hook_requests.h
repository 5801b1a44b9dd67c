// The functions that a process wants hooked in a module, and what to say of those that cannot be.
#pragma once
#include "binary/planner/planner.h"
#include "capture/catalog.h"

typedef VEC(struct hook_request) hook_request_vec;

// The names point into `text`. A hook that is not meant for this module gets an empty name, so that
// the answers keep their order.
hook_request_vec hook_requests_read(struct bytes text, const struct elf_image *image);
// One note for the module, and none for a function whose calls reach another hook.
void hook_requests_note_missed(struct catalog *catalog, const hook_request_vec *hooks,
                               const struct plan *plan, const struct elf_image *image,
                               const char *module_name);
bool hook_requests_find_any(const hook_request_vec *hooks, const struct elf_image *image);
