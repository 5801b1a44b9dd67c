// Ties the declared hooks to modules as those come and go. Only for code that holds the loader's
// lock, or runs alone.
#pragma once
#include "agent/patching/modules.h"

// Whether its file's name begins with one of those, as in a hook's `modules`.
bool module_has_prefix(const struct module *module, const char *prefixes);
// Chooses the hooks to look for in the module, and gives the size of their text in a request.
size_t hooks_choose(struct module *module);
void hooks_add_to_request(struct module *module);
// Points the hooks at the module's functions. With `replace`, also points the trampolines, which
// must be writable, at the replacements.
void hooks_bind(struct module *module, bool replace);
// Says that the function, at that address of the module's own, has been patched by somebody else.
void hooks_note_taken(const struct module *module, uint64_t function);
// For any thread: whether only some of a module's hooks may have their addresses yet.
bool hooks_are_being_bound(void);
void hooks_forget(const struct module *module);
// After all patches have been undone.
void hooks_reset(void);
