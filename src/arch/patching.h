// Jumps that are written over code, and how code is changed while it may be running. Each
// processor defines:
//
//   LONG_JUMP_BYTES, _REACH_BYTES    the jump to a trampoline
//   SHORT_JUMP_BYTES, _REACH_BYTES   the shortest jump; its reach counts from its end, both ways
//   DISPLACEMENT_BYTES               the field that holds a long jump's displacement
//   PATCH_SITE_MAX_BYTES             the most that is overwritten in one place
//   LONG_JUMP_REACH_TEXT             the reach, for messages
//   NOP_MIN_BYTES                    the no-op that compilers write as code, not as padding
//   JUMP_TABLE_ENTRY_BYTES           in position-independent code; it counts from the table
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__
#include "arch/x86_64/patching.h"
#else
#include "arch/aarch64/unported.h"
#endif

// Whether one store can change these bytes, so that a running thread sees the old or the new ones.
bool code_store_is_atomic(uint64_t address, unsigned size);
// With one store where that is possible.
void code_store(uint64_t address, const uint8_t *bytes, unsigned size);

// Moves the target of a displacement, in code that is not running yet.
void code_add_to_displacement(uint8_t *field, int64_t amount);

// A probe of `size` bytes begins with a switch, which jumps over it while it is off.
void code_switch_probe(uint8_t *probe, unsigned size, bool on);
// For a probe that is off.
void code_set_probe_tag(uint8_t *field, uint32_t tag);
