// The launches whose work has not been reported, by the tracer's *correlation* number.
#pragma once
#include "sources/gpu/tool/work.h"

struct pending_launch {
    uint64_t correlation, dependency;
    uint64_t purpose; // see sources/nccl/tool_api.h
    struct launch launch;
    unsigned flags;                        // enum operation_flags
    bool from_is_pageable, to_is_pageable; // if that end of a copy turns out to be on the host
    const char *direction;                 // of a copy, if its call tells
    uint64_t bytes;                        // that the call names, until a record has had them
    int32_t due;                  // records; negative while they come before the call's end
    struct pending_launch *outer; // that of the launching call
};

// The work may carry the number of any call inside the launch; those have an `outer`.
struct pending_launch *launch_begin(const struct pending_launch *launch);
// If fewer records come, they count as lost.
void launch_expect(struct pending_launch *launch, uint32_t records);
bool launches_were_reported(void);
