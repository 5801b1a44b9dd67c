// Turns the addresses of a stack walk into a stack of the catalog.
#pragma once
#include "recorder/process/process.h"

struct frames;
struct jit;
struct module_table;
struct wire_names;

struct stacks *stacks_new(struct sink *out, struct module_table *modules, struct frames *frames,
                          struct jit *jit, struct wire_names *names);
void stacks_free(struct stacks *stacks);

// `addresses` are innermost first; `flags` are those of a stack's record. The agent's own frames
// are left out, and so are those of a Python interpreter.
uint32_t stack_intern(struct stacks *stacks, struct process *process, const uint64_t *addresses,
                      size_t count, uint32_t flags);
// The same for a stack at which a thread has just spent that time. It may be folded, so its event
// must go through thread_emit; see stack_tree.h.
uint32_t stack_intern_timed(struct stacks *stacks, struct process *process,
                            const uint64_t *addresses, size_t count, uint32_t flags,
                            uint64_t weight_ns);
// A word for `addresses` that stands for a Python function at a line; see name_python_function.
uint64_t stack_word_of_python(struct stacks *stacks, const struct process *process, char *name,
                              uint32_t line);
void stacks_end_image(struct process *process);
