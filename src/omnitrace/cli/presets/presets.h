// The successor's presets: named sets of settings, built in or in JSON files.
#pragma once
#include "omnitrace/cli/presets/preset_file.h"

// X(name, category, description, settings)
// clang-format off
#define PRESET_POLLS_GPUS "USE_AMD_SMI=true USE_PROCESS_SAMPLING=true "
#define PRESET_DOMAINS "ROCM_DOMAINS=hip_runtime_api,kernel_dispatch,marker_api,memory_copy"
#define PRESET_GPU_WORK \
    PRESET_POLLS_GPUS "AMD_SMI_METRICS=busy,mem_usage,power,temp SAMPLING_CPUS=none " PRESET_DOMAINS ",scratch_memory "
#define PRESET_FLAT "TRACE=false USE_ROCPD=false PROFILE=true FLAT_PROFILE=true "
#define BUILT_IN_PRESETS(X) \
    X("balanced", "general", "a timeline and a profile, with 50 samples a second", \
      PRESET_POLLS_GPUS "TRACE=true PROFILE=true USE_SAMPLING=true SAMPLING_FREQ=50") \
    X("detailed", "general", "the same at the full rate, with the host's metrics", \
      PRESET_POLLS_GPUS "TRACE=true PROFILE=true USE_SAMPLING=true SAMPLING_CPUS=all") \
    X("profile-only", "general", "a flat profile of the regions, without samples or a timeline", \
      PRESET_FLAT "USE_SAMPLING=false") \
    X("trace-gpu", "gpu", "a timeline of GPU calls, kernels, copies and sensors", \
      PRESET_GPU_WORK "TRACE=true PROFILE=false") \
    X("trace-hw-counters", "gpu", "two hardware counters for each kernel", \
      "PROFILE=true ROCM_EVENTS=VALUUtilization,Occupancy SAMPLING_CPUS=none") \
    X("workload-trace", "gpu", "GPU work, MPI and RCCL, with room for a long run", \
      PRESET_GPU_WORK "TRACE=true PROFILE=true USE_ROCPD=true USE_MPIP=true USE_RCCLP=true USE_SAMPLING=false " \
      "SAMPLING_FREQ=50 PERFETTO_BUFFER_SIZE_KB=2048000") \
    X("profile-mpi", "hpc", "a flat profile of each rank's MPI calls", \
      PRESET_FLAT "USE_MPIP=true USE_AMD_SMI=false") \
    X("trace-hpc", "hpc", "MPI, OpenMP, Kokkos, RCCL and GPU work, with three CPU counters", \
      PRESET_GPU_WORK "TRACE=true PROFILE=true FLAT_PROFILE=true USE_MPIP=true USE_OMPT=true USE_KOKKOSP=true " \
      "USE_RCCLP=true USE_SAMPLING=false SAMPLING_FREQ=100 PAPI_EVENTS=PAPI_TOT_INS,PAPI_TOT_CYC,PAPI_L3_TCM") \
    X("trace-openmp", "hpc", "a timeline of OpenMP constructs and GPU work", \
      "TRACE=true PROFILE=false USE_OMPT=true " PRESET_DOMAINS) \
    X("runtime-trace", "tracing", "the calls of HIP and RCCL, markers, kernels and copies", \
      "TRACE=true PROFILE=true " PRESET_DOMAINS ",rccl_api,scratch_memory") \
    X("sys-trace", "tracing", "the same, and the calls of HSA below them", \
      "TRACE=true PROFILE=true " PRESET_DOMAINS ",rccl_api,scratch_memory,hip_compiler_api,hsa_api")
// clang-format on

// By name, or by a path, which has a slash or ends in .json. Free the preset even on failure.
MUST_USE struct error *preset_load(struct preset *preset, struct omni_invocation *invocation,
                                   const char *name);
void preset_free(struct preset *preset);

void presets_print_list(struct omni_invocation *invocation);
MUST_USE struct error *preset_explain(struct omni_invocation *invocation, const char *name);
