// Totals from a capture's epochs. They are those that its events would give.
#pragma once
#include "capture/reader.h"
#include "capture/sums/accumulator.h"

// Moves each end of a range that lies in an epoch without detail to that epoch's edge.
void epochs_widen(const struct capture *capture, uint64_t *from_ns, uint64_t *to_ns);

// Initializes `totals`, sorted, for a range that needs no widening. It reads the epochs inside, and
// events only at its two ends and behind the last epoch. False, with nothing to free, if the events
// have to be summed instead.
MUST_USE bool epochs_sum(const struct capture *capture, uint64_t from_ns, uint64_t to_ns,
                         struct totals *totals);

// Each epoch's totals in turn, without reading events. They are not sorted.
void epochs_each(const struct capture *capture,
                 void (*take)(void *context, size_t epoch, const struct totals *), void *context);
