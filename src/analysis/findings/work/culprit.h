// Names the code that accounts for most of some time.
#pragma once
#include "analysis/findings/work/work.h"

struct culprit {
    struct user_place place; // with its heaviest line, and a callee only if that has half
    uint32_t caller;         // likewise; the next of the user's functions on the stack
    uint32_t call;           // the heaviest of MPI, I/O or a runtime
    uint32_t track;          // the heaviest
    double ns, all_ns;       // the weights of this function, and of all
};

// `weights` has a time for each row, which may be negative. The function is 0 if none is known.
struct culprit culprit_find(const struct work *work, const double *weights);
// Whether the row is of its function, and of its caller if both have one.
bool culprit_has_row(const struct work *work, const struct culprit *culprit,
                     const struct work_row *row);
// The track with the greatest sum of weights.
uint32_t heaviest_track(const struct work *work, const double *weights);

// The caller frees these texts.
// Such as "solve (called from step, mostly inside dgemm_)".
char *culprit_text(const struct work *work, const struct culprit *culprit);
// Such as "rank 3", "thread 4711 (worker)" or "cc1 on parser.c".
char *track_text(const struct work *work, uint32_t track);
