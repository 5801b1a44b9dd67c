// Copies the totals that a process keeps in its arena into the catalog.
#pragma once
#include "recorder/process/process.h"

struct file_totals;
struct stacks;
struct wire_names;

struct tallies *tallies_new(struct sink *out, struct processes *processes, struct wire_names *names,
                            struct stacks *stacks, struct file_totals *files);
void tallies_free(struct tallies *tallies);

// Takes those that the agent has queued as changed.
void tallies_take(struct tallies *tallies, struct process *process);
// For a sample that met a page fault. Only the recorder keeps these.
void tallies_count_fault(struct catalog *catalog, struct process *process, int tid, uint32_t stack,
                         uint64_t ns);
// The items of those that tell which stacks hold or touch memory. The process keeps the vector.
id_vec tallies_of_memory(const struct process *process);
// Takes all, since the process may have been killed before it could queue one.
void tallies_end_image(struct tallies *tallies, struct process *process);

// The stack of a TALLY_CALLS, which need not have changed yet. 0 if there is no such tally.
uint32_t tallies_stack(struct tallies *tallies, struct process *process, arena_ref ref);
