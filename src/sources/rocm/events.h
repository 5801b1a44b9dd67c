// What the agent's hooks tell libkymo-rocm.so, which chooses a back end and starts it.
#pragma once
#include "bare/compiler.h"

enum rocm_stage {
    ROCM_LOADED,  // the program may never use it
    ROCM_STARTS,  // a runtime is registering its functions, so it must not be called
    ROCM_CALLED,  // before a call of HIP
    ROCM_RUNS,    // HSA makes a queue, maybe for HIP, which must not be called
    ROCM_WAS_RUN, // before a call of a HIP that kymo has attached to
};

// The arguments of rocprofiler-sdk's rocprofiler_set_api_table.
struct rocm_tables {
    const char *name;
    uint64_t version;
    void **tables;
    uint64_t count;
};

struct rocm_events {
    // True once a back end runs, or a note has said why none does.
    bool (*reach)(enum rocm_stage stage);
    // After the rocprofiler-register at that path has answered a runtime with `status`.
    void (*register_tables)(const char *path, const struct rocm_tables *tables, int status);
    // Around a call that may start the rocprofiler-sdk at that path. `tables` may be NULL.
    void (*enter_sdk)(const char *path, const struct rocm_tables *tables);
    void (*leave_sdk)(const struct rocm_tables *tables, int status);
    // kymo has attached, and the program may have memory already.
    void (*miss_allocations)(void);
    // Someone sets HIP's callback, or one of roctracer's for HIP.
    void (*take_callback)(void);
    // The thread's next call of HIP has the suffix _spt, which only the SDK would tell.
    void (*call_per_thread)(void);
};
