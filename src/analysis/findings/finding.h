// What a finding says, and the kinds that there are.
#pragma once
#include "base/vec.h"

// In the order in which a user should read them.
enum finding_group {
    GROUP_FAILURE,     // the run did not end well
    GROUP_DIAGNOSIS,   // time was lost, for a reason that can be mended
    GROUP_DESCRIPTION, // where the time went, which is no fault in itself
    FINDING_GROUPS,
};

// clang-format off
#define FINDING_KINDS(X)                                   \
    X(CRASH, "crash", FAILURE)                             \
    X(DEADLOCK, "deadlock", FAILURE)                       \
    X(HANG, "hang", FAILURE)                               \
    X(STALL, "stall", DIAGNOSIS)                           \
    X(LATE_RANK, "late_rank", DIAGNOSIS)                   \
    X(RANK_IMBALANCE, "rank_imbalance", DIAGNOSIS)         \
    X(SERIALIZED_RANKS, "serialized_ranks", DIAGNOSIS)     \
    X(COMMUNICATION, "communication", DIAGNOSIS)           \
    X(EXPOSED_COMMUNICATION, "exposed_communication", DIAGNOSIS) \
    X(CONTENDED_LOCK, "contended_lock", DIAGNOSIS)         \
    X(STARVED_CONSUMER, "starved_consumer", DIAGNOSIS)     \
    X(THREAD_IMBALANCE, "thread_imbalance", DIAGNOSIS)     \
    X(SERIAL_SECTION, "serial_section", DIAGNOSIS)         \
    X(RUNTIME_OVERHEAD, "runtime_overhead", DIAGNOSIS)     \
    X(OVERSUBSCRIPTION, "oversubscription", DIAGNOSIS)     \
    X(SLOW_STEPS, "slow_steps", DIAGNOSIS)                 \
    X(OUTLIER_CALL, "outlier_call", DIAGNOSIS)             \
    X(FILE_REREAD, "file_reread", DIAGNOSIS)               \
    X(TINY_READS, "tiny_reads", DIAGNOSIS)                 \
    X(TINY_WRITES, "tiny_writes", DIAGNOSIS)               \
    X(METADATA_STORM, "metadata_storm", DIAGNOSIS)         \
    X(SLOW_IO, "slow_io", DIAGNOSIS)                       \
    X(IDLE_GPU, "idle_gpu", DIAGNOSIS)                     \
    X(UNUSED_GPU, "unused_gpu", DIAGNOSIS)                 \
    X(LAUNCH_BOUND, "launch_bound", DIAGNOSIS)             \
    X(COPY_BOUND, "copy_bound", DIAGNOSIS)                 \
    X(PAGEABLE_COPY, "pageable_copy", DIAGNOSIS)           \
    X(SYNCHRONOUS_COPY, "synchronous_copy", DIAGNOSIS)     \
    X(NEEDLESS_SYNC, "needless_sync", DIAGNOSIS)           \
    X(GROWING_MEMORY, "growing_memory", DIAGNOSIS)         \
    X(PAGE_FAULTS, "page_faults", DIAGNOSIS)               \
    X(GIL_CONTENTION, "gil_contention", DIAGNOSIS)         \
    X(GARBAGE_COLLECTION, "garbage_collection", DIAGNOSIS) \
    X(BLOCKED_EVENT_LOOP, "blocked_event_loop", DIAGNOSIS) \
    X(HOT_FUNCTION, "hot_function", DESCRIPTION)           \
    X(HOT_LOOP, "hot_loop", DESCRIPTION)                   \
    X(SLEEPING, "sleeping", DESCRIPTION)                   \
    X(STARTUP, "startup", DESCRIPTION)
// clang-format on

#define FINDING_KIND_NAME(kind, name, group) FINDING_##kind,
enum finding_kind { FINDING_KINDS(FINDING_KIND_NAME) };

// A part of a finding's cost, and the row of work that it is charged to.
struct charge {
    uint32_t row;
    double ns;
};

struct finding {
    enum finding_kind kind;
    char *subject, *message;
    const char *advice;
    uint64_t cost_ns;  // the wall time that following the advice would gain
    uint32_t function; // of the profile; later rules take its time as explained
    const char *file;  // a more exact place than the function's own
    uint64_t line;
    bool is_of_whole_run;       // its rule reads tallies, and the report is filtered
    uint64_t from_ns, to_ns;    // on the run's clock, if the rule knows a stretch that shows it
    VEC(struct charge) charges; // they add up to the cost, unless there are none
};

const char *finding_kind_name(enum finding_kind kind);
enum finding_group finding_kind_group(enum finding_kind kind);
