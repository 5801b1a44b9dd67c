// Writes a copy of an ELF file with a plan built in, and reads that back.
//
// Nothing of the original moves. Two segments are added behind it: one with the program headers,
// the plan and the unwind tables, and one with a dynamic section that also asks for the agent.
#pragma once
#include <stdio.h>

#include "binary/planner/planner.h"

// NULL if the file can be rewritten.
MUST_USE struct error *rewrite_check(const struct elf_image *image);

// `defaults` are settings in the form of a config file. `out` must be a new, regular file.
MUST_USE struct error *rewrite_write(FILE *out, const struct elf_image *image,
                                     struct module_plan *plan, const char *defaults,
                                     const char *agent_path);

bool rewritten_is(const struct elf_image *image);
// Gives a copy, or no plan if the file is damaged.
void rewritten_read_plan(const struct elf_image *image, struct module_plan *result);
const char *rewritten_defaults(const struct elf_image *image);
