// What the calls of HIP and CUDA do, and what their arguments are.
#pragma once
#include "sources/gpu/tool/work.h"

enum call_effects {
    LAUNCHES = 1,
    LAUNCHES_KERNEL = 1 << 1 | LAUNCHES,
    LAUNCHES_GRAPH = 1 << 2 | LAUNCHES,
    AWAITS_STREAM = 1 << 3,
    AWAITS_DEVICE = 1 << 4,
    AWAITS_EVENT = 1 << 5,
    RECORDS_EVENT = 1 << 6,
    ORDERS_STREAM = 1 << 7, // after the event
    CREATES_STREAM = 1 << 8,
    DESTROYS_STREAM = 1 << 9,
    BEGINS_CAPTURE = 1 << 10,
    ENDS_CAPTURE = 1 << 11,
    INSTANTIATES_GRAPH = 1 << 12,
    ADDS_KERNEL = 1 << 13, // to the graph
    DESTROYS_GRAPH = 1 << 14,
    THINS_GRAPH = 1 << 15, // some graph may run fewer kernels than it was given
    ALLOCATES = 1 << 16,
    FREES = 1 << 17,
    SETS_DEVICE = 1 << 18,
    STARTS_PROFILER = 1 << 19,
    STOPS_PROFILER = 1 << 20,
    HIDES_STREAM = 1 << 21,  // its work is on some stream of the device
    UPDATES_GRAPH = 1 << 22, // an executable one, from the graph that is its source
};

// Each parameter is a letter and then its name, if it is to be shown:
//   p a pointer     z a size     i an int      d three ints    s the stream    e the event
//   b the bytes     h the height or the depth                  v an int that the call is about
//   t the target    f the source o what the call is about      r where its result goes
//   q where the pitch goes       c a launch's configuration    k the kind of a copy
//   R where a result goes that is followed by the pitch
//   P a pointer, with the size of its target if that is not 8; 0 if it depends on the version
struct signature {
    unsigned effects;
    const char *parameters[14];
    enum memory_kind memory; // that it allocates
};

// Never NULL. `is_per_thread`: stream 0 is the thread's own, and not the legacy stream.
const struct signature *signature_of(const char *name, bool *is_per_thread);

struct call_values {
    bool is_complete; // else the stream is not known
    uint64_t stream, event, object, to, from, bytes;
    uint64_t rows; // 1 unless it has a height
    uint32_t number, copy_kind;
    const uint64_t *result, *pitch; // to be read when the call has succeeded
};

// `copies_targets`: in HIP's older layout, a pointer is followed by a copy of its target.
struct call_values signature_read(const struct signature *signature, const char *arguments,
                                  bool copies_targets, struct few_arguments *shown);
