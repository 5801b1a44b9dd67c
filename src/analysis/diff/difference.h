// What changed between two runs, in absolute time. Each row compares a measure that both have.
#pragma once
#include "analysis/diff/comparability.h"

// The first two rows are the run's wall time and CPU time.
enum { DIFFERENCE_WALL, DIFFERENCE_CPU };

struct difference {
    struct comparability comparability;
    struct table changes;
    char *verdict;
};

void difference_make(struct difference *difference, const struct profile *old,
                     const struct profile *new);
// Why a change of that size may not be the program's; NULL if it is.
const char *difference_doubt(const struct comparability *comparability, double change_ns);
void difference_free(struct difference *difference);
