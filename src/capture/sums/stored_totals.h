// Totals as items of a catalog, which is how --summary-only and `kymo merge` write them to a file.
#pragma once
#include "capture/sums/totals.h"

// Each row becomes the item of the same number, so storing again only rewrites what has changed.
void totals_store(const struct totals *totals, struct catalog *catalog);
// Also how long each track was stopped between those times.
void totals_store_final(const struct totals *totals, struct catalog *catalog, uint64_t from_ns,
                        uint64_t to_ns);
// Initializes `totals`, as sorted ones without pauses.
void totals_load(struct totals *totals, const struct catalog *catalog);
