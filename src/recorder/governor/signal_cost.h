// What the machine takes to interrupt a thread, enter a signal handler and return from it. The
// agent cannot time that, and in a virtual machine it is most of a sample's cost.
#pragma once
#include "recorder/core/sink.h"

struct signal_cost {
    uint64_t uncharged_samples;
    uint64_t delivery_ns; // 0 until it has been measured
};

// Adds that time, for the samples since the last call, to the cost of sampling. It is measured on
// the calling thread, once there are enough samples for it to matter.
void signal_cost_charge(struct signal_cost *cost, struct sink *out);
