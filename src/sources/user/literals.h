// Remembers the names of regions that are string literals, by their address. Such a text cannot
// change, so a region that is entered again needs no look at it.
#pragma once
#include "agent/session.h"

#define LITERAL_SLOT_BITS 9
#define LITERAL_SLOTS (1 << LITERAL_SLOT_BITS)
// An entry is one word: the bits of a 47-bit address that did not choose the slot, above the name.
#define LITERAL_REF_BITS (64 - 47 + LITERAL_SLOT_BITS)

extern __attribute__((visibility("hidden"))) uint64_t literals[LITERAL_SLOTS];

// 0 unless it has been remembered. Only for a recorded thread: until a forked child has joined, the
// entries are its parent's.
static ALWAYS_INLINE arena_ref literal_name(const char *text)
{
    uint64_t entry = LOAD(literals[(uintptr_t)text % LITERAL_SLOTS]);
    return entry >> LITERAL_REF_BITS == (uintptr_t)text >> LITERAL_SLOT_BITS
               ? entry % (1 << LITERAL_REF_BITS)
               : 0;
}

// Does nothing if the text is not in a module's constant data.
void literal_remember(const char *text, arena_ref name);
