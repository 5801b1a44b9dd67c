// The words that sources inside the program and analyses outside it agree on. Captures hold these
// numbers and names, so lists only grow at their end.
#pragma once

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
    ARGUMENT_KEY, // for analyses only
    ARGUMENT_TYPES,
};

// A tally is a row of totals that the program keeps in shared memory, so it stays exact whatever is
// left off the timeline. It is identified by its kind, a name, a subject and a stack.
#define TALLY_VALUES 6

enum tally_kind {
    TALLY_CALLS,  // name: a function. Calls that have no slice
    TALLY_LOCK,   // name: the kind of lock. subject: its address. stack: where it was taken
    TALLY_HEAP,   // stack: where memory was allocated; none for the whole process
    TALLY_REGION, // name: a parallel region. subject: a thread's number in the team
    TALLY_KINDS,
};

// Times are ticks in the program, and nanoseconds in a capture.
enum { CALLS_COUNT, CALLS_TIME, CALLS_FOLDED };
enum { LOCK_WAITS, LOCK_WAIT_TIME, LOCK_HOLDS, LOCK_HOLD_TIME, LOCK_CAUSED_TIME };
enum { HEAP_ALLOCATIONS, HEAP_BYTES, HEAP_FREES, HEAP_LIVE_BYTES, HEAP_PEAK_BYTES };
// The first thread also keeps the region's own figures. Team time is its time by its threads.
enum { REGION_WORK_TIME, REGION_CALLS, REGION_TIME, REGION_TEAM_TIME };

#define SOURCE_MPI "mpi"
#define SOURCE_OPENMP "openmp"

// The arguments of MPI's slices. Ranks are those of MPI_COMM_WORLD.
//
// A message or a collective is a *meeting*. Each member arrives once, and later one of its calls
// completes its part; that call may have waited for the others to arrive.
#define ARG_PEER "peer"
#define ARG_TAG "tag"
#define ARG_SENT "sent_bytes"
#define ARG_RECEIVED "received_bytes"
#define ARG_MESSAGE "message"  // a link. Its start is an arrival; its end that and a completion
#define ARG_POSTED "posted_ns" // before a link's end: how much earlier the receiver arrived
#define ARG_MEMBERS "members"  // before a collective
#define ARG_PATTERN "pattern"  // likewise: enum meeting_pattern
#define ARG_JOINS "collective" // an arrival
#define ARG_COMPLETES "completes"
#define ARG_PROBES "probes" // waits for a message without completing it

enum meeting_pattern {
    MEETING_LOOSE,      // a member may leave before others have come
    MEETING_OF_ALL,     // none can
    MEETING_NEEDS_ROOT, // this member waits only for the root
    MEETING_AS_ROOT,    // this one is that root
};

#define METRIC_CPU "cpu_ns"
