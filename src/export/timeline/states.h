// What a thread or a queue is doing. Each state has a colour in the page.
#pragma once
#include "bare/waits.h"
#include "capture/catalog.h"

// Where the evidence for several states overlaps, the earlier one here counts.
// clang-format off
#define LANE_STATES(X) \
    X(PAUSED, "paused") X(MPI, "mpi") X(DEVICE_WAIT, "deviceWait") X(LOCK, "lock") \
    X(THREADS, "threads") X(PEER, "peer") X(IO, "io") X(SLEEP, "sleep") X(BLOCKED, "blocked") \
    X(DEVICE, "device") X(UNSEEN, "unseen") X(RUNNING, "running") X(IDLE, "idle")
// clang-format on

#define LANE_STATE_CONSTANT(constant, name) LANE_##constant,
enum lane_state { LANE_STATES(LANE_STATE_CONSTANT) LANE_STATE_COUNT };

const char *lane_state_name(enum lane_state state);
enum lane_state lane_state_of_wait(enum wait_kind kind);
// LANE_MPI or LANE_IO for the calls of those sources, and otherwise LANE_RUNNING.
enum lane_state lane_state_of_function(const struct catalog *catalog, uint64_t function);
