// Handles what agents tell and ask the recorder: modules, children and execs.
#pragma once
#include "recorder/state.h"

void requests_take(struct recorder *recorder, struct process *process);
// Answers those that waited for the file's plan.
void requests_release(struct recorder *recorder, const struct module_file *file);
void request_mark_answered(struct request *request);

const struct mapping *mapping_around(const struct process *process, uint64_t address);
