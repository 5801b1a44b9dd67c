// A capture's totals for a range, as bytes that one process hands to another.
#pragma once
#include "capture/reader.h"
#include "capture/sums/totals.h"

// Fills in `coded`, unless the capture's catalog has the totals or the capture is damaged.
void summed_range_make(struct summed_range *range, const struct capture *capture);
// Initializes `totals`, sorted, if the capture has been given those of that range.
MUST_USE bool summed_range_load(const struct capture *capture, uint64_t from_ns, uint64_t to_ns,
                                struct totals *totals);
