// The words that sources inside the program and analyses outside it agree on. Captures hold these
// numbers and names, so lists only grow at their end.
#pragma once
#include "bare/text.h"

enum argument_type {
    ARGUMENT_INT,
    ARGUMENT_UINT,
    ARGUMENT_DOUBLE,
    ARGUMENT_POINTER,
    ARGUMENT_BOOL,
    ARGUMENT_STRING,
    ARGUMENT_NAME,      // a string that has a number
    ARGUMENT_AMOUNT,    // summed for each call path
    ARGUMENT_LINK_FROM, // the identity of an arrow that starts here
    ARGUMENT_LINK_TO,
    ARGUMENT_KEY,     // for analyses only
    ARGUMENT_SUBMITS, // the id of a device's work. The argument's name is that of the API
    ARGUMENT_AWAITS,
    ARGUMENT_TYPES,
};

// A tally is a row of totals that the program keeps in shared memory, so it stays exact whatever is
// left off the timeline. It is identified by its kind, a name, a subject and a stack.
#define TALLY_VALUES 6

enum tally_kind {
    TALLY_CALLS,    // name: a function. Calls that have no slice
    TALLY_LOCK,     // name: the kind of lock. subject: its address. stack: where it was taken
    TALLY_HEAP,     // stack: where memory was allocated; none for the whole process
    TALLY_REGION,   // name: a parallel region. subject: a thread's number in the team
    TALLY_IO_SITE,  // stack: where I/O was done
    TALLY_FILE,     // name: its path. It has FILE_VALUES values, and no stack
    TALLY_FAULTS,   // stack: where samples met a page fault. subject: the thread's id
    TALLY_TRAFFIC,  // subject: the rank that MPI moved bytes to or from
    TALLY_HIDDEN,   // a function, or a stack of one frame, that one thread's folded stacks had
    TALLY_UCX,      // name: a function. subject: its peer, or 0
    TALLY_UCX_PEER, // subject: a peer. name: what it is called; none if it is this process
    // name: a device. subject: enum memory_kind. Its values and stack are like the heap's
    TALLY_DEVICE_MEMORY,
    TALLY_UNIFIED, // the same key: what became of managed memory
    TALLY_KINDS,
};

// Times are ticks in the program, and nanoseconds in a capture.
enum { CALLS_COUNT, CALLS_TIME, CALLS_FOLDED, CALLS_SENT_BYTES, CALLS_RECEIVED_BYTES };
enum { TRAFFIC_PUTS, TRAFFIC_PUT_BYTES, TRAFFIC_GETS, TRAFFIC_GOT_BYTES };
// Idle time is that of polls which found nothing. The size of some transfers is never known.
enum { UCX_CALLS, UCX_TIME, UCX_SENT_BYTES, UCX_RECEIVED_BYTES, UCX_UNSIZED, UCX_IDLE_TIME };
enum { LOCK_WAITS, LOCK_WAIT_TIME, LOCK_HOLDS, LOCK_HOLD_TIME, LOCK_CAUSED_TIME };
// Only the tally of the whole process says whether its figures are estimates from samples.
enum {
    HEAP_ALLOCATIONS,
    HEAP_BYTES,
    HEAP_FREES,
    HEAP_LIVE_BYTES,
    HEAP_PEAK_BYTES,
    HEAP_IS_SAMPLED
};
enum memory_kind { MEMORY_DEVICE, MEMORY_PINNED, MEMORY_MANAGED, MEMORY_MAPPED, MEMORY_KINDS };
// The last is in nanoseconds. The others are bytes, or faults.
enum unified_kind {
    UNIFIED_TO_DEVICE,
    UNIFIED_TO_HOST,
    UNIFIED_BETWEEN_DEVICES,
    UNIFIED_DEVICE_FAULTS,
    UNIFIED_HOST_FAULTS,
    UNIFIED_TIME,
};
// These times are nanoseconds everywhere. The recorder adds the last: the time of those faults that
// did not raise the process's peak, and so only fetched what it had given back.
enum { FAULT_SAMPLES, FAULT_TIME, FAULT_REPEATED_TIME };
// In nanoseconds. With RARE_PATHS as its function, it is of all those stacks.
enum { HIDDEN_SAMPLES, HIDDEN_CPU_TIME, HIDDEN_BLOCKED_TIME, HIDDEN_VALUES };
// The first thread also keeps the region's own figures. Team time is its time by its threads.
// Nested time is the part of its time that lay in a region of another team.
enum { REGION_WORK_TIME, REGION_CALLS, REGION_TIME, REGION_TEAM_TIME, REGION_NESTED_TIME };

enum {
    SITE_CALLS,
    SITE_TIME,
    SITE_READ_BYTES,
    SITE_WRITTEN_BYTES,
    SITE_QUEUED_READ_BYTES,
    SITE_QUEUED_WRITTEN_BYTES
};

// The subject of a file's tally.
enum file_subject { ROW_OF_FILE, ROW_OF_OTHER_FILES };

#define FILE_SIZE_CLASSES 6

enum {
    FILE_OPENS,
    FILE_READS,
    FILE_READ_BYTES,
    FILE_WRITES,
    FILE_WRITTEN_BYTES,
    FILE_OTHER_CALLS,
    FILE_ERRORS,
    FILE_READ_TIME,
    FILE_WRITE_TIME, // with syncs
    FILE_METADATA_TIME,
    FILE_MAPPED_BYTES,
    FILE_JUMPS, // transfers that did not begin where the one before had ended
    FILE_READ_EXTENT,
    FILE_SIZES,
    // When the first such call began, and when the last one ended.
    FILE_TRANSFER_PERIOD = FILE_SIZES + FILE_SIZE_CLASSES,
    FILE_METADATA_PERIOD = FILE_TRANSFER_PERIOD + 2,
    FILE_KEPT_VALUES = FILE_METADATA_PERIOD + 2,
    FILE_SITES = FILE_KEPT_VALUES, // two tallies, of which a capture keeps the costlier one's stack
    FILE_SITE_TIMES = FILE_SITES + 2,
    FILE_VALUES = FILE_SITE_TIMES + 2,
};

// The classes end at 256 bytes, 4 KiB, 64 KiB and so on. `bytes` may not be 0.
static inline unsigned file_size_class(uint64_t bytes)
{
    return (unsigned)MIN(excess((63 - (unsigned)__builtin_clzll(bytes)) / 4, 1),
                         FILE_SIZE_CLASSES - 1);
}

// Not a pipe, a socket, a terminal or one of the kernel's own files.
static inline bool path_is_storage(const char *path)
{
    static const char *const disks[] = {"shm/", "sd",   "nvme", "vd",  "xvd", "md",
                                        "dm-",  "loop", "pmem", "nbd", "rbd"};
    const char *device = text_after(path, "/dev/");
    for (size_t i = 0; device && i < COUNT_OF(disks); i++)
        if (text_after(device, disks[i]))
            return true;
    return *path == '/' && !device && !text_after(path, "/proc/") && !text_after(path, "/sys/") &&
           !text_after(path, "/memfd:");
}

// The arguments of the slices of I/O.
#define ARG_PATH "path"
#define ARG_GIVEN_PATH "given_path" // as the program passed it, where that differs
#define ARG_NEW_PATH "new_path"
#define ARG_FD "fd"
#define ARG_OFFSET "offset"
#define ARG_SIZE "size"
#define ARG_RESULT "result"

// What a device does; and a range of the program's that may overlap others.
enum operation_kind { OPERATION_KERNEL, OPERATION_COPY, OPERATION_RANGE, OPERATION_KINDS };

enum operation_flags {
    OPERATION_PAGEABLE = 1, // a copy's memory on the host is; or else, if that is known:
    OPERATION_PINNED = 2,
    OPERATION_BLOCKS = 4, // the call that launched it waited for it
    OPERATION_OF_GRAPH = 8,
};

// A key of an operation. Another, ARG_SITE, is the stack that launched it, or of a wait for it.
#define ARG_FLAGS "flags"
#define ARG_BYTES "bytes"
// Of a kernel: how many groups it has, and the size of each.
#define ARG_SHAPE "grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"
#define COPY_TO_DEVICE "host to device"
#define COPY_TO_HOST "device to host"
#define COPY_ON_DEVICE "device to device"
#define COPY_ON_HOST "host to host"
#define MIGRATION_TO_DEVICE "migration to device"
#define MIGRATION_TO_HOST "migration to host"
#define MIGRATION_BETWEEN_DEVICES "migration between devices"
#define ARG_TRIGGER "trigger" // of a migration, where the driver tells it
#define TRIGGER_PREFETCH "prefetch"
#define TRIGGER_DEVICE_FAULT "device fault"
#define TRIGGER_HOST_FAULT "host fault"
#define TRIGGER_EVICTION "eviction"

#define SOURCE_MARKER "marker"
#define SOURCE_IO "io"
#define SOURCE_MPI "mpi"
#define SOURCE_SHMEM "shmem"
#define SOURCE_UCX "ucx"
#define SOURCE_OPENMP "openmp"
#define SOURCE_TORCH "torch"
#define SOURCE_DATA_LOADER "dataloader" // its regions are waits for the next batch
#define SOURCE_LAYER "layer"            // frames; the module is the layer's class

// Whether its slices have the arguments of MPI's, and so are matched between the ranks.
static inline bool source_is_like_mpi(const char *source)
{
    return text_equal(source, SOURCE_MPI) || text_equal(source, SOURCE_SHMEM);
}

#define LAYER_BACKWARD " (backward)" // ends the name of a layer's frame in that pass
#define PROGRESS_OPTIMIZER_STEP "optimizer.step"

// The arguments of MPI's slices. Ranks are those of MPI_COMM_WORLD.
//
// Each member of a message or a collective arrives once, and later one of its calls
// completes its part; that call may have waited for the others to arrive.
#define ARG_PEER "peer"
#define ARG_TAG "tag"
#define ARG_SENT "sent_bytes"
#define ARG_RECEIVED "received_bytes"
#define ARG_MESSAGE "message"  // a link. Its start is an arrival; its end that and a completion
#define ARG_POSTED "posted_ns" // before a link's end: how much earlier the receiver arrived
#define ARG_MEMBERS "members"  // before a collective
#define ARG_PATTERN "pattern"  // likewise: enum collective_pattern
#define ARG_JOINS "collective" // an arrival
#define ARG_COMPLETES "completes"
#define ARG_PROBES "probes" // waits for a message without completing it
// These two come before what the call completes.
#define ARG_SITE "site"        // a key: the stack of the call
#define ARG_POLLED "polled_ns" // how long the thread had been spinning in failed polls before
// The slices of torch.distributed are MPI's too, and also have these.
#define ARG_GROUP "group"
#define ARG_NUMBER "number" // of a collective in its group, or of a message in its channel

// So many MPI calls of each thread are kept after a stretch with detail has ended, since other
// ranks may be waiting for them. An exchange with 26 neighbours fits.
#define MPI_CALLS_AFTER_STRETCH 64

enum collective_pattern {
    COLLECTIVE_LOOSE,       // a member may leave before others have come
    COLLECTIVE_OF_ALL,      // none can
    COLLECTIVE_NEEDS_ROOT,  // this member waits only for the root
    COLLECTIVE_AS_ROOT,     // this one is that root
    COLLECTIVE_TO_ROOT,     // this member only gives, as in a reduction
    COLLECTIVE_OF_INIT,     // loose. The arrival is at the start of the call, but told at its end
    COLLECTIVE_OF_FINALIZE, // loose
};

#define METRIC_CPU "cpu_ns"
