// CUPTI has one set of enabled kinds of activity, and one pair of callbacks for their buffers. Both
// are kymo's until the program enables a kind. From then until the program has disabled all and has
// its buffers back, only its kinds are enabled, and kymo reads its buffers before it does.
//
// Unless it says otherwise, each function needs the lock of sharing.h.
#pragma once
#include "sources/cuda/program_calls.h"

// Gives CUPTI's status.
int activities_start(void);
// Waits a while for work that is running.
void activities_stop(void);
void activities_add_unified(uint32_t device);
// Takes the kinds back if the program is done. Call it after a flush.
void activities_settle(void);
// Collects all that can be had at exit.
void activities_finish(void);

// These two need no lock.
void activities_flush(void);
bool activities_include(int kind);

// Carries out a call of the program's that concerns activities.
int activities_intercept(const struct cupti_call *call);
// Does for the program what cuptiFinalize would. False if only the real one can.
bool activities_end_for_program(void);
// After the real one.
void activities_forget(void);
