// What the agent exports for the sources that observe devices; see source_api.h.
#pragma once
#include "agent/api/source_api.h"

#define MAX_SOURCE_ARGUMENTS 1100u

// For an ARGUMENT_NAME, `value` points at the text.
struct source_argument {
    const char *name;
    unsigned type;
    uint64_t value;
};

struct source_arguments {
    const struct source_argument *items;
    size_t count;
};

// A call of a runtime. One that has arguments is never left off the timeline.
struct source_call {
    arena_ref name;
    bool is_sliced;
    int32_t tid;
    uint64_t start_ticks;
};

EXPORTED struct source_call kymo_source_begin(enum name_category category, const char *name,
                                              bool must_slice, struct source_arguments arguments);
EXPORTED void kymo_source_end(struct source_call call, struct source_arguments arguments);
EXPORTED void kymo_source_mark(enum name_category category, const char *name,
                               struct source_arguments arguments);

// Work that a device has done. It began `delay_ns` after `launch`, which may be any call before or
// after it if the real one is not known.
struct source_operation {
    enum operation_kind kind;
    const char *name, *api, *device, *queue;
    uint64_t id; // 0 if its launch is not known
    uint64_t launch_ticks;
    int32_t launcher_tid;
    int64_t delay_ns;
    uint64_t duration_ns;
};

EXPORTED void kymo_source_operation(const struct source_operation *operation,
                                    struct source_arguments arguments);
// Counts work that has been launched and not yet reported, so that its loss can be told.
EXPORTED void kymo_source_expect(int change);
EXPORTED uint64_t kymo_source_ticks(void);

// The program's own ranges, which may overlap and end in any thread.
EXPORTED void kymo_source_range_begin(uint64_t id, const char *name);
EXPORTED void kymo_source_range_end(uint64_t id);
