// One program at several sizes. Each part of the critical path is compared with what it would take
// if it scaled perfectly from the smallest size, so the parts' losses add up to the run's.
#pragma once
#include "analysis/summaries/profile.h"

enum scaling_kind {
    SCALING_FUNCTION,      // its work on the path
    SCALING_COMMUNICATION, // transfers and wake-ups on the path
    SCALING_OTHER,         // the rest of the path
    SCALING_WAIT,          // the same loss from the other side: what a worker waits, on average
};

struct scaling_part {
    enum scaling_kind kind;
    const char *name, *module, *file;
    uint64_t line;
};

// The sums of all runs of one size.
struct scaling_size {
    uint64_t size, runs;
    double wall_ns, cpu_ns;
    VEC(double) part_ns;
};

struct scaling {
    bool is_weak;
    char *command;
    VEC(struct scaling_size) sizes; // the smallest first
    VEC(struct scaling_part) parts;
    struct strings texts;
    struct map part_numbers;
};

// With the size 0, the run's workers are counted. Its clocks must have been aligned.
MUST_USE struct error *scaling_add_run(struct scaling *scaling, const struct profile *profile,
                                       uint64_t size);
void scaling_free(struct scaling *scaling);

// These are means over the runs of a size. A part is a number below `parts.count`, or WHOLE_RUN.
#define WHOLE_RUN SIZE_MAX
double scaling_time_ns(const struct scaling_size *size, size_t part);
double scaling_ideal_ns(const struct scaling *scaling, const struct scaling_size *size,
                        size_t part);

static inline double scaling_lost_ns(const struct scaling *scaling, const struct scaling_size *size,
                                     size_t part)
{
    return scaling_time_ns(size, part) - scaling_ideal_ns(scaling, size, part);
}

static inline double scaling_efficiency(const struct scaling *scaling,
                                        const struct scaling_size *size)
{
    return scaling_ideal_ns(scaling, size, WHOLE_RUN) / scaling_time_ns(size, WHOLE_RUN);
}

// In weak scaling, that of the work done in a given time.
static inline double scaling_speedup(const struct scaling *scaling, const struct scaling_size *size)
{
    return scaling_efficiency(scaling, size) * (double)size->size /
           (double)scaling->sizes.items[0].size;
}

// A row for each size, and then for each part that loses time at a size: the largest size first.
void scaling_table(const struct scaling *scaling, struct table *table);
