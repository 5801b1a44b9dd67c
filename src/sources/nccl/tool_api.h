// What the agent exports so that the GPU back ends can tell what NCCL's kernels do. A *purpose* is
// a word that they keep from a launch until its work is reported; 0 is none.
#pragma once
#include "agent/api/device_api.h"

// For every launch, recorded or not. `capture` is any number for the graph that takes it, or 0.
EXPORTED uint64_t kymo_nccl_launch(uint64_t stream, bool is_kernel, uint64_t capture);
// A graph is known by such a number, then by its handle, and then by that of its executable form.
EXPORTED void kymo_nccl_copy_graph(uint64_t from, uint64_t to);
EXPORTED void kymo_nccl_forget_graph(uint64_t graph);
// All of its nodes have this purpose.
EXPORTED uint64_t kymo_nccl_launch_graph(uint64_t graph);
// For every piece of work that is reported. Gives how many arguments it has written.
EXPORTED size_t kymo_nccl_describe(uint64_t purpose, const struct source_operation *operation,
                                   struct source_argument *arguments, size_t room);
// How much room is enough.
#define NCCL_ARGUMENTS 528u
