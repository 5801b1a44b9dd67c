// The calls that kymo itself makes of the program's HIP.
#pragma once
#include "sources/gpu/tool/library.h"
#include "sources/gpu/tool/streams.h"
#include "sources/rocm/tool/nodes.h"

#define API_NAME "hip"
#define MAX_DEVICES 64

extern const struct stream_api hsa_api;

// NULL if there is no such function, or no HIP.
void *hip_function(const char *name);
// By HIP's own number for it. NULL if that cannot be told now.
const struct device *hip_device(int ordinal);
