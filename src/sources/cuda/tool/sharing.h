// CUPTI serves one subscriber, and the program may want to be that too, as PyTorch does. So the
// real subscription is kymo's, and it passes on the callbacks that the program has enabled.
// activities.h does the like for the devices' records.
#pragma once
#include "sources/cuda/tool/cupti.h"

struct tracer {
    // Whether it wants the callbacks of an API call. It is asked for each before the first comes.
    bool (*wants)(int domain, uint32_t id, const char *name);
    void (*on_call)(int domain, uint32_t id, const struct api_event *event);
};

// Finds CUPTI unless the program has, and begins to trace. The reason is NULL on success.
struct refusal sharing_start(const struct tracer *tracer);

// These may be called from a callback.
void sharing_add_unified(void *context);
void sharing_flush(void);
void sharing_finish(void);
