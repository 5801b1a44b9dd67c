// Judges a job that may be stuck, and tells its user. It is the `judge` of a struct recording.
#pragma once
#include "recorder/core/recording.h"

void judge_job(const struct recording *recording, uint64_t least_ns, uint64_t period_ns,
               struct verdict *verdict);

// Prints the verdict on a job that was stuck when it was cancelled. That takes only the snapshots,
// and so is done long before a summary.
void judge_cancelled_job(const char *folder);
