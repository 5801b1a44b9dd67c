// What all processes of a job share during causal profiling. It follows the control page.
//
// To see what speeding up some code would gain, all else is slowed down by as much whenever that
// code runs. A thread's *virtual* time is the real time less the delays that it has had.
#pragma once
#include "arch/cpu.h"
#include "wire/wakes.h"

// Both bound the size of the shared memory, which every process maps.
#define MAX_POINTS 256u
#define MAX_SELECTED_RANGES 2048u

enum point_kind {
    POINT_THROUGHPUT,
    POINT_REQUESTS,  // a latency, whose beginnings and ends are only counted
    POINT_REGION,    // a latency, whose visits are timed
    POINT_AUTOMATIC, // the throughput of a kernel or a parallel region
    POINT_KINDS,
};

// Laid out as coz.h expects it.
struct point_counter {
    uint64_t count, unused;
};

struct __attribute__((aligned(CPU_CACHE_LINE_BYTES))) progress_point {
    struct point_counter visits, arrivals;
    uint64_t stamped_visit, stamp_ticks; // the virtual time of that visit
    uint64_t latency_ticks;              // of all visits of a region
    uint64_t key;                        // 0 while it is free
    uint32_t is_ready, kind;
    int32_t pid; // in whose arena `name` is
    arena_ref name;
    char text[176];
};

struct selected_range {
    uint64_t start, end;
};

// NOLINTNEXTLINE(*Padding): what is only read keeps apart from what is written
struct causal_page {
    uint64_t delay_ticks;  // that every thread must have had
    uint64_t stream_ticks; // when some thread last used a pipe or a socket
    uint64_t waits;        // in which a thread slept until another woke it
    uint64_t exit_ticks;   // the virtual time at which the command, or the last rank, exited
    int32_t root_pid;      // the command's; 0 for ranks
    uint64_t selected_samples, points_refused;
    __attribute__((aligned(CPU_CACHE_LINE_BYTES))) uint32_t speedup_pct;
    uint32_t selection; // changes with the ranges
    uint32_t file;      // the recorder's number for their module
    uint32_t range_count;
    struct selected_range ranges[MAX_SELECTED_RANGES]; // sorted, and relative to the module
    struct progress_point points[MAX_POINTS];
};

// The shared memory begins with struct control_page. Then come either wake tables or this page:
// waits are not recorded during experiments.
#define CAUSAL_PAGE_OFFSET (4 * KIB)
#define WAKE_TABLES_OFFSET CAUSAL_PAGE_OFFSET
#define CONTROL_BYTES(is_causal) \
    (CAUSAL_PAGE_OFFSET + ((is_causal) ? sizeof(struct causal_page) : sizeof(struct wake_tables)))
