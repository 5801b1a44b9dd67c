// On a shared track, the tallies and files of one process after another add to the same rows; see
// recorder/core/shared_tracks.h.
#pragma once
#include "capture/catalog.h"

// Of one image: what its tallies stood at when they were last added.
struct added_values {
    struct map places; // by the tally's place in the arena
    number_vec values;
};

// Turns `values`, a tally's own, into those of the row that is at `row` now.
void shared_row_add(struct added_values *added, uint64_t tally, enum tally_kind kind,
                    const uint64_t *row, uint64_t *values);
void added_values_free(struct added_values *added);
