// Chooses the tracks and counters that get lanes, and describes them.
#pragma once
#include "export/timeline/parts.h"

struct lane {
    uint32_t part, id; // a track or a counter
    uint64_t weight;
};

typedef VEC(struct lane) lane_vec;

// Each list is in the order of captures and ids.
struct lanes {
    lane_vec tracks, counters; // the first has nodes and processes too
    size_t tracks_left_out;    // of those that were wanted
    size_t counters_left_out;
};

// See timeline_write_lanes. `filters` has one for each capture, or is NULL.
void lanes_choose(struct lanes *lanes, const struct timeline *timeline, const id_vec *ranks,
                  const struct filter *filters, size_t most_tracks, size_t most_counters);
// Writes the members of an answer.
void lanes_write(const struct lanes *lanes, const struct timeline *timeline,
                 struct json_writer *json);
void lanes_free(struct lanes *lanes);
