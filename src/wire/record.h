// Blocks, and the records that threads append to them.
//
// A block has one writer. It writes a record whole and then publishes the block's length with one
// store, so the recorder can read an open block, and a killed program leaves no half record.
//
//   │ struct block │ record │ record │ ··· free ··· │ struct block_tail │
//                                    ◀─── -left ────▶
#pragma once
#include "bare/cursor.h"
#include "bare/vocabulary.h"
#include "wire/arena.h"
#include "wire/waits.h"

// A signal handler that interrupts an append takes the next lane. The last is the sampler's.
enum { LANES_FOR_EVENTS = 3, LANE_FOR_STACKS = LANES_FOR_EVENTS, LANES };

#define BLOCK_LARGEST_CLASS 3u

struct block {
    struct arena_node node;
    uint32_t thread_serial; // tells apart the threads of an image; tids are reused
    int32_t tid;
    uint32_t lane;
    uint32_t unused[3];
};

struct block_tail {
    int64_t left; // minus the number of free bytes: a probe needs no compare to see a full block
    uint64_t closed;
};

// A record's tag has four bits for its kind, since an id needs all the rest. Their last value is an
// escape: such a record has the rest of its kind above its payload's size, in `detail_high`. New
// kinds go at the end of the list, unless their header holds an address.
#define RECORD_KIND_BITS 4
#define RECORD_KIND_ESCAPE ((1u << RECORD_KIND_BITS) - 1)

enum record_kind {
    RECORD_PROBE,       // id: the probe. It has no payload; the header holds the stack pointer
    RECORD_TAIL_TARGET, // likewise; the header holds where the tail jump of the next probe goes
    RECORD_BEGIN,       // id: a name. Arguments follow
    RECORD_END,         // id: a name, or 0 for the innermost region. Arguments follow
    RECORD_INSTANT,     // id: a name. Arguments follow
    RECORD_WHOLE,       // id: a name. A slice that starts here; its length is the first argument
    RECORD_DEMOTED,     // id: a name whose calls are no longer reported
    RECORD_OPERATION,   // id: a name. struct record_operation follows, and then arguments
    RECORD_COUNTER,     // id: a name. A double follows
    RECORD_DETAIL,      // more arguments for the innermost slice follow
    RECORD_CHARGE,      // id: what to. Amounts follow
    RECORD_SAMPLE,      // id: stack flags. struct record_stack follows
    RECORD_BLOCKED,     // likewise, for sleep that a causal experiment can speed up
    RECORD_SHORT_KINDS, // no kind, but the end of those that the tag alone tells

    RECORD_THREAD_START = RECORD_KIND_ESCAPE, // id: its wait state. struct record_thread follows
    RECORD_USAGE,                             // id: enum usage_scope. struct record_usage follows
    RECORD_SWITCH,                            // id: switch flags
    RECORD_WAIT,                              // struct record_wait follows
    RECORD_KINDS,
};

#define RECORD_FIELD_MASK ((UINT64_C(1) << 48) - 1)
#define RECORD_BYTES UINT64_C(16)
// A stack of so many, with its header, fits a block of 64 KiB.
#define RECORD_MAX_FRAMES 7000u

// Addresses and clock readings keep their low 48 bits; the recorder completes the time.
struct __attribute__((packed)) record {
    uint32_t tag;        // an id above the kind
    uint32_t detail_low; // an address, or else the payload's size
    uint16_t detail_high;
    uint32_t ticks_low;
    uint16_t ticks_high;
};

_Static_assert(sizeof(struct record) == RECORD_BYTES, "probes write records by hand");
_Static_assert(RECORD_PROBE == 0,
               "the recorder's fast path tells probes by the zeros in their tag");
_Static_assert(RECORD_SHORT_KINDS <= RECORD_KIND_ESCAPE, "the tag is full: add kinds at the end");
_Static_assert(RECORD_KINDS - RECORD_KIND_ESCAPE <= UINT16_MAX,
               "the rest of a kind fits detail_high");
_Static_assert(ARENA_MAX_BYTES / ARENA_UNIT_BYTES <= UINT64_C(1) << (32 - RECORD_KIND_BITS),
               "any place in the arena can be an id");

static ALWAYS_INLINE uint32_t record_make_tag(enum record_kind kind, uint32_t id)
{
    return id << RECORD_KIND_BITS | (kind < RECORD_KIND_ESCAPE ? kind : RECORD_KIND_ESCAPE);
}

// What the tag cannot hold.
static ALWAYS_INLINE uint16_t record_kind_rest(enum record_kind kind)
{
    return (uint16_t)excess(kind, RECORD_KIND_ESCAPE);
}

// `detail` is the payload's size, or for the first two kinds an address.
static inline struct record record_make(enum record_kind kind, uint32_t id, uint64_t detail,
                                        uint64_t ticks)
{
    return (struct record){.tag = record_make_tag(kind, id),
                           .detail_low = (uint32_t)detail,
                           .detail_high = (uint16_t)(detail >> 32) | record_kind_rest(kind),
                           .ticks_low = (uint32_t)ticks,
                           .ticks_high = (uint16_t)(ticks >> 32)};
}

// Writes a record without a payload, in two stores.
static ALWAYS_INLINE void record_store_bare(void *place, enum record_kind kind, uint32_t id,
                                            uint64_t ticks)
{
    typedef uint64_t __attribute__((may_alias)) word;
    ((word *)place)[0] = record_make_tag(kind, id);
    ((word *)place)[1] = ticks << 16 | record_kind_rest(kind);
}

// Right for the kinds before the escape, which is all that hot paths ask for.
static inline enum record_kind record_short_kind(const struct record *record)
{
    return (enum record_kind)(record->tag & RECORD_KIND_ESCAPE);
}

static inline enum record_kind record_kind(const struct record *record)
{
    uint32_t kind = record_short_kind(record);
    return (enum record_kind)(kind == RECORD_KIND_ESCAPE ? kind + record->detail_high : kind);
}

static inline uint32_t record_id(const struct record *record)
{
    return record->tag >> RECORD_KIND_BITS;
}

// Of a probe or a tail target.
static inline uint64_t record_address(const struct record *record)
{
    return (uint64_t)record->detail_high << 32 | record->detail_low;
}

// Of any other record. Stray bits above the size make it too large, so that damage shows.
static inline uint64_t record_payload_bytes(const struct record *record)
{
    return record_short_kind(record) == RECORD_KIND_ESCAPE ? record->detail_low
                                                           : record_address(record);
}

static inline bool record_is_bare_region(const struct record *record)
{
    enum record_kind kind = record_short_kind(record);
    return (kind == RECORD_BEGIN || kind == RECORD_END) && !record_payload_bytes(record);
}

// The full reading nearest to `recent_ticks`.
static inline uint64_t record_ticks(const struct record *record, uint64_t recent_ticks)
{
    uint64_t low = (uint64_t)record->ticks_high << 32 | record->ticks_low;
    return recent_ticks + (uint64_t)sign_extend(low - recent_ticks, 48);
}

// Names live in the arena, outside any block, so that no lane depends on another being read first.
enum name_category {
    NAME_PLAIN,
    NAME_USER,
    NAME_PROGRESS,
    NAME_WAIT,
    NAME_PTHREAD,
    NAME_NUMA,
    NAME_MPI,
    NAME_SHMEM,
    NAME_UCX,
    NAME_OPENMP,
    NAME_KOKKOS,
    NAME_IO,
    NAME_PYTHON, // its name, module, file and line, with separators
    NAME_OPENCL,
    NAME_CUDA,
    NAME_HIP,
    NAME_HSA,
    NAME_COLLECTIVE,
    NAME_MARKER,
    NAME_OPERATION, // a symbol, for a kernel
    NAME_LABEL,     // of a frame that a source puts into stacks
    NAME_TORCH,
    NAME_DATA_LOADER,
    NAME_LAYER, // its name and its class, with a separator
    NAME_CATEGORIES,
};

#define NAME_SEPARATOR "\x1f"

struct wire_name {
    uint64_t address; // of a library's function; for a region, of its place in the code; or 0
    uint16_t size;    // without the zero that ends the text
    uint16_t category;
    arena_ref self;
    char text[]; // padded with zeros to a multiple of 8
};
#define WIRE_NAME_MAX_BYTES 4000u

// An argument of this type is a duration, which the recorder turns into an ARGUMENT_KEY in
// nanoseconds.
#define ARGUMENT_TICKS ARGUMENT_TYPES
// One of this type is a TALLY_CALLS, and becomes an ARGUMENT_KEY with the number of its stack.
#define ARGUMENT_SITE (ARGUMENT_TYPES + 1)

// For a string, `value` is its size, and its bytes follow, padded to a multiple of 8.
struct record_argument {
    arena_ref name;
    uint32_t type;
    uint64_t value;
};

enum { CHARGE_TO_REGION, CHARGE_TO_SAMPLE };

struct tally_key {
    uint64_t subject;
    arena_ref name;
    uint16_t kind, frame_count;
};

// A tally is pushed on the arena's `tallies` when it first changes after the recorder has read it.
struct wire_tally {
    struct arena_node node;
    arena_ref self;
    uint32_t queued;
    struct tally_key key;
    uint64_t values[]; // and then the stack's addresses, innermost first
};

static inline size_t tally_bytes(struct tally_key key)
{
    return sizeof(struct wire_tally) +
           sizeof(uint64_t) *
               (key.kind == TALLY_FILE ? FILE_VALUES : TALLY_VALUES + (size_t)key.frame_count);
}

enum {
    STACK_CUT = 1,      // the walk did not reach the thread's first frame
    STACK_KERNEL = 2,   // no frames: system time that the trigger cannot see
    STACK_IN_PROBE = 4, // the thread was running a probe
    STACK_OF_CALL = 8,  // taken in a hook: it ends in the agent, but no time was spent there
};

struct record_stack {
    uint64_t weight_ns;
    uint64_t addresses[]; // innermost first; each lies inside its instruction or call
};

// See struct source_operation.
struct record_operation {
    uint64_t id, launch_ticks;
    int64_t delay_ns;
    uint64_t duration_ns;
    arena_ref api, device, device_id, queue, site;
    uint32_t kind, flags;
    int32_t launcher_tid;
};

struct record_thread {
    uint64_t stack_low, stack_high; // 0 if unknown
    uint64_t labels;                // the address of its struct stack_labels
};

// What was used before an attach is no part of the run.
enum usage_scope { USAGE_THREAD_END, USAGE_PROCESS_END, USAGE_THREAD_BEFORE, USAGE_PROCESS_BEFORE };

struct record_usage {
    uint64_t user_ns, system_ns, peak_bytes;
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches;
    char name[16];
    uint64_t read_bytes, written_bytes, fetched_bytes;
    uint64_t ready_ns; // of a thread; 0 if it was not read
};

enum { SWITCH_ON = 1, SWITCH_PROCESS = 2 };
