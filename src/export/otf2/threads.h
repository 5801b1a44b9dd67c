// The events of one thread, in the order of time.
//
// OTF2's readers keep a sampled context until the next event, while kymo's sample stands for the
// time before it. So each is written at the start of that time.
#pragma once
#include "analysis/waits/wait_order.h"
#include "export/otf2/trace.h"

struct otf2_thread {
    struct otf2_trace *trace;
    uint32_t track;
    struct otf2_mpi_calls mpi;
    VEC(struct open_context) open; // the first stands for the thread's life
    uint32_t context;              // after the last event
    uint64_t until_ns;             // the end of what is known
    struct wait_order order;
    VEC(struct held_reading) readings; // they wait, since a sample may yet come before them
    size_t written_readings;
};

void otf2_define_sampling(struct otf2_archive *archive, const struct run *run);

// `thread` has its trace, track and MPI calls, and may not move until it has ended.
void otf2_thread_begin(struct otf2_thread *thread);
void otf2_thread_enter(struct otf2_thread *thread, const struct walked_slice *slice);
void otf2_thread_leave(struct otf2_thread *thread, const struct walked_slice *slice,
                       struct bytes arguments);
void otf2_thread_sample(struct otf2_thread *thread, const struct event *event);
void otf2_thread_read(struct otf2_thread *thread, OTF2_MetricRef metric, const struct event *event);
void otf2_thread_end(struct otf2_thread *thread);
