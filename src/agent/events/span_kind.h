// The constructs of a runtime that nest on a thread; see span_push.
#pragma once

enum span_kind {
    SPAN_REGION = 1,
    SPAN_IMPLICIT_TASK,
    SPAN_WORKSHARE,
    SPAN_TASK,
    SPAN_SYNCHRONIZATION,
    SPAN_KERNEL,
    SPAN_COPY,
    SPAN_MARKER, // and each number above it: stacks that are independent of all others
};
