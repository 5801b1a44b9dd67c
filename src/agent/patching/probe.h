// The routines that probes call. They preserve every register, the flags and the red zone.
#pragma once
#include "wire/plan.h"

uint64_t probe_routine(enum plan_slot slot);

// Measures what a probe costs, once, and tells the recorder.
void probe_calibrate(void);
