// Pauses and resumes recording, as --delay, --duration and --repeat say.
#pragma once
#include "recorder/core/sink.h"

struct control;
struct off_cpu;
struct process_metrics;
struct system_metrics;

struct windows *windows_new(struct sink *out, struct control *control,
                            struct system_metrics *system, struct process_metrics *metrics,
                            struct off_cpu *off_cpu);
void windows_free(struct windows *windows);

// Gives the time of the next change, or UINT64_MAX. The schedule counts from `start_ns`, which is 0
// while attaching is not complete.
uint64_t windows_update(struct windows *windows, uint64_t start_ns, bool starts_paused);
// When the last window closes, counted from the start; UINT64_MAX if it never does.
uint64_t windows_end_ns(const struct settings *settings);
