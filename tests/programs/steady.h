// Work that takes the same wall time however busy the machine is, and that a pause still holds up.
#pragma once
#include <sys/resource.h>

#include "work.h"

#define STEADY_UNIT_US 3000

// Reading the CPU time lets the kernel switch threads here. It would otherwise do so where a sample
// reads it, in the same step as the pause.
static inline __attribute__((always_inline)) long thread_sleeps(void)
{
    thread_cpu_us();
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

// It spins by the clock, in short steps. A step in which the thread was preempted counts, and one
// in which it slept does not. A macro, so that it is all on the line where it is used.
#define STEADY_WORK(units)                                                                    \
    for (long left_ = STEADY_UNIT_US * (units), then_ = clock_us(CLOCK_MONOTONIC), now_,      \
              slept_ = thread_sleeps(), sleeps_;                                              \
         left_ > 0; now_ = clock_us(CLOCK_MONOTONIC), sleeps_ = thread_sleeps(),              \
              left_ -= sleeps_ == slept_ ? now_ - then_ : 0,                                  \
              then_ = sleeps_ == slept_ ? now_ : clock_us(CLOCK_MONOTONIC), slept_ = sleeps_) \
        for (unsigned long i_ = 5000, x_ = 3; i_; i_--)                                       \
    __asm__ volatile("imul %0, %0; imul %0, %0" : "+r"(x_))
