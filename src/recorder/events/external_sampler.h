// Samples a Go program that the agent cannot enter, since it does not use libc. Each thread gets a
// perf event, and the kernel follows the frame pointers that Go always keeps.
#pragma once
#include "recorder/process/process.h"

struct module_table;
struct stacks;

struct external_sampler *external_sampler_new(struct sink *out, struct module_table *modules,
                                              struct stacks *stacks);
void external_sampler_free(struct external_sampler *sampler);

// True once, when the process has begun to run such a program.
bool external_sampler_finds_program(struct external_sampler *sampler, struct process *process,
                                    struct module_identity *program);
void external_sampler_begin_image(struct external_sampler *sampler, struct process *process,
                                  const struct module_identity *program);
// Looks for new threads, and takes the samples of all.
void external_sampler_poll(struct external_sampler *sampler, struct process *process);
// Takes the last samples. False if the image was not sampled from outside.
bool external_sampler_end_image(struct external_sampler *sampler, struct process *process);
