// A report under a launcher. The first rank says which range of each capture it needs, all ranks
// sum their share of the captures, and the first makes the tables. What does not arrive, it sums
// itself.
#pragma once
#include "capture/reader.h"
#include "launch/ranks/rank_tree.h"
#include "settings/settings.h"

// Leaves the tree empty unless this is one of several ranks, and the first run is a folder that can
// be written. True if this rank has helped the first, and so has nothing more to do.
bool shared_sums_begin(struct rank_tree *tree, const text_vec *runs);
// For the first rank. Its captures get their totals for the settings' range.
void shared_sums_collect(struct rank_tree *tree, capture_vec *captures,
                         const struct settings *settings);
