// Reads the sensors of GPUs: amdgpu's from sysfs, and NVIDIA's through NVML. A sensor that is
// missing costs none of the others.
#pragma once
#include "recorder/core/sink.h"

struct control;
struct module_table;
struct system_gauges;

struct gpu_metrics *gpu_metrics_new(struct sink *out, struct control *control,
                                    struct module_table *modules, struct system_gauges *gauges);
void gpu_metrics_free(struct gpu_metrics *gpu);

void gpu_metrics_read(struct gpu_metrics *gpu);
// At the end, tells the user if no GPU matches --gpu-devices.
void gpu_metrics_check_choice(struct gpu_metrics *gpu);
