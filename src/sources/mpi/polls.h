// Failed polls have no slices. A run of them with no real work between is spinning: the call that
// ends it is taken to have waited since the first.
//
// Reading the clock takes longer than a poll. So under the overhead cap, in a loop of over a
// million polls a second, most are only counted, and are taken to last as long as the timed ones.
#pragma once
#include "agent/events/tally.h"

struct poll_run {
    uint64_t start_ticks; // 0 if there is no run
    uint64_t last_end_ticks;
    uint64_t call_ticks;             // in its calls
    uint64_t spin_ticks, work_ticks; // the first has the calls, and the gaps that were no work
    struct wire_tally *tally;        // of the last failure
    uint64_t checked_ticks, checked_cpu_ns;
    uint32_t waits_ended;           // the thread's, after the last poll
    uint32_t quick_turns;           // of late
    uint32_t untimed, untimed_left; // polls since the last timed one, and until the next
    uint64_t poll_ticks;            // of that one
};

// Before each call that is timed, if there is a run. Drops the run if the thread has worked since.
void poll_run_reach(struct poll_run *run, uint64_t now_ticks);
// After a poll that failed, or that completed nothing: then `tally` is NULL.
void poll_run_extend(struct poll_run *run, struct wire_tally *tally, uint64_t start_ticks,
                     uint64_t end_ticks);
// After the call that it waited for. The time between its polls then counts as theirs.
void poll_run_finish(struct poll_run *run, uint64_t call_start_ticks);
