// Tallies and files' totals for a range of time. They have no events, but each epoch has the values
// that they had at its end. Between two of those, a value is taken to have grown evenly.
#pragma once
#include "capture/reader.h"

// Whether the epochs at the range's two ends are so short that it says more than the whole run.
bool epochs_can_narrow_tallies(const struct capture *capture, uint64_t from_ns, uint64_t to_ns);

// A catalog that shares all else with the capture's. Its tallies and files have what they gained in
// the range, and no track if that is nothing. Levels, such as live bytes, are those at its end.
struct catalog *catalog_narrowed(const struct capture *capture, uint64_t from_ns, uint64_t to_ns);
void catalog_narrowed_free(struct catalog *catalog);

// Whether that value only grows, by what happens.
bool tally_value_adds_up(const struct tally_item *tally, size_t value);
bool file_value_adds_up(size_t value);
