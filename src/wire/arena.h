// The memory that one process image shares with the recorder.
//
// It is one sparse file. Neither side keeps its descriptor: further segments, each twice as large
// as the last, are mapped by duplicating the first. Places are named by `arena_ref`, the same on
// both sides. The program can scribble on all of it, so every reference is checked before use.
//
//   agent                                   recorder
//   arena_take ─▶ fill ─▶ push on `opened` or `requests` ─▶ read ─▶ arena_give ─▶ `free_lists`
#pragma once
#include "bare/compiler.h"

typedef uint32_t arena_ref; // an offset in units; 0 is no place

#define ARENA_UNIT_BYTES UINT64_C(16)
#define ARENA_FIRST_SEGMENT_BYTES MIB
#define ARENA_SEGMENTS 12
#define ARENA_MAX_BYTES (ARENA_FIRST_SEGMENT_BYTES * ((1 << ARENA_SEGMENTS) - 1))
#define ARENA_CLASSES 10 // from 4 KiB to 1 GiB, each four times the last

// What the agent could not do. Inside the program there is nobody to tell, so it counts.
enum failure {
    FAILURE_EVENT_DROPPED,        // no block came in time
    FAILURE_EVENT_NESTED,         // signal handlers nested deeper than there are lanes
    FAILURE_THREAD_UNTRACKED,     // no memory for a thread's state
    FAILURE_THREAD_UNSAMPLED,     // no timer to be had
    FAILURE_PERF_FALLBACK,        // a timer stands in for a perf event
    FAILURE_REQUEST_DROPPED,      // no room to tell the recorder of a library or child
    FAILURE_COUNTER_LOST,         // a thread's perf event could not be opened, or was closed
    FAILURE_OPENMP_TOOL,          // another tool has the runtime's interface
    FAILURE_OPENMP_BODIES,        // more regions and tasks than can be told apart
    FAILURE_MPI_UNKNOWN,          // an MPI of neither family
    FAILURE_PYTHON,               // an interpreter that cannot be traced
    FAILURE_DEVICE_DROPPED,       // a vendor's tracer had no room for records
    FAILURE_DEVICE_UNTIMED,       // it reported work without times
    FAILURE_THREAD_WITHOUT_CLOCK, // a sandbox took it away
    FAILURE_CHILD_SHARES_TLS,
    FAILURE_NO_MEMORY, // for a name, a total, a block or a source's own tables
    FAILURE_KINDS,
};

#define EXIT_STATUS_KNOWN 0x100u

struct arena_header {
    uint64_t used_bytes, most_bytes;
    uint64_t table_bytes;               // what names and tallies have taken
    uint64_t free_lists[ARENA_CLASSES]; // stacks: a change count above an arena_ref
    arena_ref opened;                   // stack of blocks that the recorder has not seen yet
    arena_ref requests;                 // stack of requests, likewise
    arena_ref disable_commands;         // stack of those that the agent has not carried out
    arena_ref tallies;                  // stack of tallies that have changed
    arena_ref calls, groups;            // lists that only grow; see sources/communication.h
    uint32_t rank, ranks;               // in MPI_COMM_WORLD; no ranks before MPI_Init
    uint32_t recycled;                  // futex: grows when the recorder returns blocks
    uint32_t starved;                   // a thread waits on `recycled`
    uint32_t waited_in_vain;            // `recycled` plus one, when such a wait last timed out
    uint32_t exit_status;               // with EXIT_STATUS_KNOWN, once the process exits
    uint64_t failures[FAILURE_KINDS];
    uint64_t stopped_since_ticks; // by the user API; 0 while the process is recorded
    uint64_t probe_milliticks;    // what one probe costs; 0 until it has been measured
    int64_t operations_due;       // launched on a device, and not reported yet
    uint64_t sampling_ticks;      // spent taking samples
    uint64_t starting_ns;         // the CPU time that the agent took to start
    uint64_t untouched[64];       // stays zero, unless the program scribbles
};

// How every allocation from arena_take begins.
struct arena_node {
    arena_ref next;
    uint32_t size_class;
};

// One side's mappings.
struct arena_view {
    char *segments[ARENA_SEGMENTS];
    uint64_t file_bytes;
    bool lacks_segment; // this side had no address space for one
};

static inline struct arena_header *arena_header(const struct arena_view *view)
{
    return (struct arena_header *)view->segments[0];
}

static inline uint64_t arena_class_bytes(unsigned size_class)
{
    return (4 * KIB) << (2 * size_class);
}

// The smallest class that holds `size`, or ARENA_CLASSES.
unsigned arena_class_for(uint64_t size);

MUST_USE bool arena_open(struct arena_view *view, int fd, uint64_t file_bytes);
void arena_close(struct arena_view *view);
// Maps the segments for so many more bytes now, rather than when they are first used.
void arena_map_ahead(struct arena_view *view, uint64_t bytes);

// NULL unless all `size` bytes lie inside one segment.
void *arena_at(struct arena_view *view, arena_ref ref, uint64_t size);

// Zeroed memory that is never given back. 0 when the arena is full.
arena_ref arena_carve(struct arena_view *view, uint64_t size);

// An allocation that was given back, or 0.
arena_ref arena_reuse(struct arena_view *view, unsigned size_class);
// A reused or else a new allocation, or 0. Only `struct arena_node` in it is set.
arena_ref arena_take(struct arena_view *view, unsigned size_class);
void arena_give(struct arena_view *view, arena_ref ref, unsigned size_class);

// For stacks that the other side empties whole.
void arena_push(arena_ref *stack, arena_ref ref, struct arena_node *node);
