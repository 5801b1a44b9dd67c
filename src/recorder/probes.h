// Numbers the probes of all modules, and knows what each stands for.
#pragma once
#include "recorder/state.h"

void probes_register(struct recorder *recorder, struct module_file *file);
// Names are only made for probes that fire.
void probe_resolve(struct recorder *recorder, uint32_t probe);
// Completes the event for an indirect jump. False if the jump stays inside its function.
bool probe_follow_jump(struct recorder *recorder, struct process *process, uint32_t probe,
                       uint64_t target, struct event *event);

struct module_file *probes_file_of_unit(const struct recorder *recorder, uint32_t unit);
// The catalog's function for a function or loop of the file.
uint32_t probes_function(struct recorder *recorder, struct module_file *file, uint32_t index);

void probes_list_coverage(struct recorder *recorder, struct module_file *file);
void probes_store_counts(struct recorder *recorder);
