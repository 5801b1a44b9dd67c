// A trampoline jumps to one address, and says no more. So each copy of a hook has an entry of its
// own, which knows the copy that was called.
#pragma once

// OpenSHMEM takes about 1,700, and a copy of libgomp 85.
#define HOOK_ENTRIES 4096
#define HOOK_ENTRY_BYTES 16

// Of struct hook_copy. hook_table.c checks them.
#define HOOK_COPY_BYTES 112
#define HOOK_REPLACEMENT_OFFSET 8
#define HOOK_IS_LIGHT_OFFSET 16
