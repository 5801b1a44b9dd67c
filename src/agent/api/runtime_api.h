// Whenever a GPU runtime runs and is not traced, a note says so. A back end tells whether it has
// started; sources/gpu/runtimes.c notices the runtimes that run without having loaded one.
#pragma once
#include "agent/api/source_api.h"

enum gpu_runtime { RUNTIME_CUDA, RUNTIME_ROCM, RUNTIME_OPENCL, GPU_RUNTIMES };

EXPORTED void kymo_source_runtime_traced(enum gpu_runtime runtime);
// Notes "CUDA was not traced: REASON", with `detail` for the %s in the reason. It does nothing if
// the runtime is traced, or has had its note.
EXPORTED void kymo_source_runtime_untraced(enum gpu_runtime runtime, const char *reason,
                                           const char *detail);
