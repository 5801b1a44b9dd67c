// Reads the sensors of GPUs: amdgpu's from sysfs, and NVIDIA's through NVML. Each is tried by
// itself.
#pragma once
#include "recorder/state.h"

void gpu_metrics_read(struct recorder *recorder);
// At the end.
void gpu_metrics_check_choice(struct recorder *recorder);
void gpu_metrics_free(struct recorder *recorder);
