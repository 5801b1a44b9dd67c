// Turns the addresses of a stack walk into a stack of the catalog.
#pragma once
#include "recorder/state.h"

// `addresses` are innermost first; `flags` are those of a stack's record. The agent's own frames
// are left out.
uint32_t stack_intern(struct recorder *recorder, struct process *process, const uint64_t *addresses,
                      size_t count, uint32_t flags);

// Finds or adds it.
uint32_t frame_intern(struct recorder *recorder, struct frame_item frame);
