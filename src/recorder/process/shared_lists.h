// Reading a process's arena, which the program can write into: its lists, and what to do when they
// make no sense.
#pragma once
#include "recorder/process/process.h"

// Empties one of the arena's stacks into `refs`, oldest first.
void shared_list_take(struct arena_view *arena, arena_ref *stack, id_vec *refs);
// Counts a lost event and tells the user. The process's totals keep the values read before.
void arena_count_damage(struct sink *out, struct process *process);
// Tells the user that the recorder could not map all of an arena.
void arena_note_unmapped(struct sink *out);
