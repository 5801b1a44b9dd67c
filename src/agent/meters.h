// Reads the counters and metrics that the user chose, and charges what they gained to the innermost
// region or traced call, or to a sample's stack.
#pragma once
#include "agent/thread.h"

// On the thread itself, as it is adopted.
void meters_open(struct thread *thread);
// From any thread.
void meters_close(struct thread *thread);

// Just before a region or traced call begins or ends.
void meters_charge_region(struct thread *thread);
// In the sampler, just after a sample; or with `recorded` false, instead of one.
void meters_charge_sample(struct thread *thread, bool recorded);
