// The times at which a capture lacks detail. Totals cover them too.
#pragma once
#include "capture/detail/calendar.h"
#include "capture/reader.h"

// Sorted and apart, by the capture's clock, and within its time. The caller frees them.
stretch_vec capture_gaps(const struct capture *capture, enum detail_kind kind);
// Whether the recorder has held events back, even if it has then kept them all.
bool capture_was_thinned(const struct capture *capture);
// Of the DETAIL_NONE that holds that moment, or ends at it. UINT64_MAX if there is none.
uint64_t capture_gap_start_ns(const struct capture *capture, uint64_t ns);
// The times between its `read_stretches`.
stretch_vec capture_unread(const struct capture *capture);

// Unites the two, and frees the second.
void stretches_take_over(stretch_vec *into, stretch_vec more);
// Sorts them, and joins those that touch.
void stretches_unite(stretch_vec *stretches);
// How much of the time between the two they hold. They are sorted and apart.
uint64_t stretches_overlap_ns(const stretch_vec *stretches, uint64_t from_ns, uint64_t to_ns);
