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

// The calling thread's launches so far. Only for code inside the agent.
struct thread_launches {
    uint64_t count, last_id;
};
struct thread_launches device_launches(void);

// Stands for a tally of this session; 0 is none. Its low half is the value of an ARGUMENT_SITE.
typedef uint64_t source_tally;

// The calling thread's stack. `hint` should differ between the calls that one function makes.
EXPORTED source_tally kymo_source_site(uint64_t hint);
// With the stack of `site`, or without one if that is 0.
EXPORTED source_tally kymo_source_tally(enum tally_kind kind, const char *name, uint64_t subject,
                                        source_tally site);
// Gives the new value.
EXPORTED uint64_t kymo_source_add(source_tally tally, unsigned index, uint64_t amount);
EXPORTED void kymo_source_raise(source_tally tally, unsigned index, uint64_t least);

// Work that a device has done. It began `delay_ns` after `launch`, which may be any call before or
// after it if the real one is not known.
struct source_operation {
    enum operation_kind kind;
    const char *name, *api, *device, *queue;
    const char *device_id; // see struct device; may be NULL
    unsigned flags;        // enum operation_flags
    uint64_t id;           // 0 if its launch is not known
    source_tally site;
    uint64_t launch_ticks;
    int32_t launcher_tid;
    int64_t delay_ns;
    uint64_t duration_ns;
};

EXPORTED void kymo_source_operation(const struct source_operation *operation,
                                    struct source_arguments arguments);
// Counts work that has been launched and not yet reported, so that its loss can be told.
EXPORTED void kymo_source_expect(int change);
EXPORTED void kymo_source_lose(enum failure failure, uint64_t count);
EXPORTED uint64_t kymo_source_ticks(void);
EXPORTED bool kymo_source_is_recording(void);
// The program has called cudaProfilerStart or its kind. Only with --profiler-api is it obeyed.
EXPORTED void kymo_source_request_recording(bool on);

// The program's own ranges, which may overlap and end in any thread.
EXPORTED void kymo_source_range_begin(uint64_t id, const char *name);
EXPORTED void kymo_source_range_end(uint64_t id);
