// The kind of the blocked time in a run's totals, which have it only by track and stack.
#pragma once
#include "analysis/summaries/profile.h"
#include "bare/waits.h"

// For wait_kind_at. The caller frees it.
struct map wait_kinds_of_part(const struct profile_part *part);

// The kind that was waited in longest there. Unknown in captures of version 1.
static inline enum wait_kind wait_kind_at(const struct map *kinds, const struct profile_part *part,
                                          const struct weight_total *weight)
{
    uint64_t found = map_get(kinds, key_pair(weight->track, weight->stack));
    return found ? (enum wait_kind)part->totals.waits.items[found - 1].kind : WAIT_UNKNOWN;
}
