// The part of a run's events that analyses read, and what each piece of it stands for.
//
// It is the whole run if that has all its detail, and no more than --read-budget. Otherwise it is
// the stretches that all nodes have, or a bounded number of them from all over the run.
#pragma once
#include "analysis/summaries/profile.h"
#include "capture/detail/calendar.h"

// On the run's clock.
struct excerpt_piece {
    uint64_t start_ns, end_ns;
    uint64_t stands_for_ns; // at least its own length
};

struct excerpt {
    VEC(struct excerpt_piece) pieces; // in order, and within the recorded time
    uint64_t read_ns, recorded_ns;
    double window_share; // of the detail that there is
    struct run run;      // the same captures, whose replays hand on little but these pieces
    capture_vec copies;  // the run's items, unless all events are read
    stretch_vec *by_capture;
};

// `recorded` is the time that it is to stand for, sorted and apart. NULL is all of the run.
void excerpt_init(struct excerpt *excerpt, const struct run *run, const stretch_vec *recorded,
                  uint64_t budget_bytes);
void excerpt_free(struct excerpt *excerpt);

// Of the report's time range, without its pauses. Made when it is first asked for.
const struct excerpt *profile_excerpt(const struct profile *profile);
const struct capture *excerpt_capture(const struct profile *profile,
                                      const struct profile_part *part);

// The share of its events between two times of its own clock. They are only estimated.
double capture_share_between(const struct capture *capture, uint64_t from_ns, uint64_t to_ns);

static inline bool excerpt_is_whole(const struct excerpt *excerpt)
{
    return excerpt->read_ns == excerpt->recorded_ns;
}

// None of the time has detail.
static inline bool excerpt_is_empty(const struct excerpt *excerpt)
{
    return excerpt->recorded_ns && !excerpt->read_ns;
}

static inline double excerpt_coverage(const struct excerpt *excerpt)
{
    return excerpt_is_whole(excerpt) ? 1 : (double)excerpt->read_ns / (double)excerpt->recorded_ns;
}

bool excerpt_has_moment(const struct excerpt *excerpt, uint64_t run_ns);
// For how many of its like something that happened at that moment stands: 0 outside the pieces.
double excerpt_weight(const struct excerpt *excerpt, uint64_t run_ns);
// The amount times that weight. It is rounded up or down by the seed, so that sums come out right.
static inline uint64_t weighed(uint64_t amount, double weight, uint64_t seed)
{
    return weight == 1
               ? amount
               : (uint64_t)((double)amount * weight + (double)(hash_word(seed) >> 44) / (1 << 20));
}

// The time that the pieces between two moments stand for. Of a whole excerpt, all between them.
uint64_t excerpt_widen(const struct excerpt *excerpt, uint64_t from_ns, uint64_t to_ns);
// Whether all between them is read.
bool excerpt_holds(const struct excerpt *excerpt, uint64_t from_ns, uint64_t to_ns);

// Says what is missing from the timeline, and what is estimated.
void excerpt_add_notes(const struct profile *profile, text_vec *notes);
// Such as "stretches that cover 3.1% of the run". The caller frees it.
char *coverage_text(double coverage);
