// Takes the events out of the gaps between stretches, for the recorder and for a reader alike.
//
// A call or wait stays if it overlaps a stretch, so what comes out still nests. A call that began
// in a gap and outlasts it begins again at the gap's end.
#pragma once
#include "capture/merger.h"

struct track_in_gap;

struct gap_filter {
    const struct catalog *catalog;
    struct event_sink sink;
    bool is_in_gap;
    bool follows_stretch;                    // nothing has been skipped since the gap began
    uint64_t stretch_start_ns, gap_start_ns; // of the latest
    VEC(struct track_in_gap) tracks;
    id_vec touched; // the tracks that have had events in this gap
};

// Each track's events come in the order of time, and none beyond an edge before it has been told.
void gap_filter_take(struct gap_filter *filter, const struct event *event);
void gap_filter_begin_gap(struct gap_filter *filter, uint64_t ns);
void gap_filter_end_gap(struct gap_filter *filter, uint64_t ns);
// Some of this gap is skipped, so the calls that have begun in it will not end.
void gap_filter_forget(struct gap_filter *filter);
void gap_filter_free(struct gap_filter *filter);
