// Stands in for a GPU runtime that loads no tool, such as an ICD loader from before layers.
static volatile long calls;

#define COUNTS(function) \
    long function(void)  \
    {                    \
        return calls++;  \
    }

// clang-format off
COUNTS(cuDeviceGetCount) COUNTS(cuDevicePrimaryCtxRetain) COUNTS(cuLaunchKernel)
COUNTS(clGetPlatformIDs) COUNTS(clCreateCommandQueue) COUNTS(clEnqueueNDRangeKernel)
COUNTS(hsa_iterate_agents) COUNTS(hsa_queue_create)
    // clang-format on
