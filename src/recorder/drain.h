// Reads a process's arena: its requests, and the records in its blocks.
#pragma once
#include "recorder/state.h"

void drain_process(struct recorder *recorder, struct process *process);
// Only the blocks. Code that is being unloaded needs its samples read first.
void drain_blocks(struct recorder *recorder, struct process *process);

// Empties one of the arena's stacks into `refs`, oldest first.
void drain_stack(struct arena_view *arena, arena_ref *stack, id_vec *refs);
// Its totals keep the last values that were read before.
void drain_count_damage(struct recorder *recorder, struct process *process);
