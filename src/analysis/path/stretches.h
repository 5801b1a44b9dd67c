// The graph's clock. It begins with the report's time range, and stands still during pauses. Each
// piece of the run's excerpt lasts as long as the time that it stands for.
//
// To keep the graph within its bound, that time is then cut into equal cycles, of which only one
// stretch each is read: a half at level 1, a quarter at level 2, and so on. A stretch is widened to
// its whole cycle. The stretches of a level lie inside those of the level before.
#pragma once
#include "analysis/summaries/excerpt.h"

#define STRETCH_LEVELS 24

// A time in which some process was recorded, on the run's clock.
struct recorded_time {
    uint64_t start_ns, end_ns;
    uint64_t before_ns, length_ns; // what the earlier ones stand for, and this one
};

struct stretches {
    VEC(struct recorded_time) recorded;
    uint64_t length_ns, cycle_ns;
    double excerpt_coverage;
    unsigned level; // 0 if all of the excerpt is read
};

// Without an excerpt, it has all of the recorded time.
void stretches_init(struct stretches *stretches, const struct profile *profile,
                    const struct excerpt *excerpt);
void stretches_free(struct stretches *stretches);

// From the run's clock to the recorded time until then.
uint64_t stretches_recorded_ns(const struct stretches *stretches, uint64_t run_ns);
// What an amount stands for, such as a sample's time, in the excerpt's piece at that recorded time.
uint64_t stretches_in_excerpt(const struct stretches *stretches, uint64_t at_ns, uint64_t amount);
// Whether a piece of the excerpt ends between two times of the graph, or at one of them.
bool stretches_have_edge(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns);
// The highest level at which some of the time between two recorded times is read.
unsigned stretches_level_of(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns);
// From a recorded time to the graph's clock.
uint64_t stretches_widen(const struct stretches *stretches, uint64_t recorded_ns);

// Calls `take` for each part of the run's clock that the graph's time between these two stands for.
void stretches_each_part(const struct stretches *stretches, uint64_t from_ns, uint64_t to_ns,
                         void (*take)(void *context, uint64_t start_ns, uint64_t end_ns),
                         void *context);

// The same at a time of the graph's clock, with the widening of its level.
static inline uint64_t stretches_in_graph(const struct stretches *stretches, uint64_t at_ns,
                                          uint64_t amount)
{
    return stretches_in_excerpt(stretches, at_ns, amount << stretches->level);
}

// The share of the run that was read.
static inline double stretches_coverage(const struct stretches *stretches)
{
    return stretches->excerpt_coverage / (double)(UINT64_C(1) << stretches->level);
}
