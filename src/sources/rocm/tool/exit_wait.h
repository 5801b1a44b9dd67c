// At exit, the work that is still running gets a second to end, on all devices together. A kernel
// may never end: that of a collective, say, whose other ranks have failed.
#pragma once
#include "bare/compiler.h"

// For the tracers that HIP tells of work only once someone has waited for it. `flush` may be NULL.
void exit_wait_through_hip(void (*flush)(void));
// For a tracer that learns of the work's end by itself.
void exit_wait_for_records(void (*flush)(void));

// rocprofiler-sdk's exit handler waits for kernels without a limit, through its own copy of HSA's
// table of functions. Between these two calls, it copies functions that keep to the limit.
void exit_wait_lend_to_sdk(void *hsa_table, int (*is_sdk_finalized)(int *));
void exit_wait_take_back(void *hsa_table);
