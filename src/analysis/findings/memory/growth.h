// Memory that keeps growing is reported however little it has cost so far, since it ends a long
// job.
#pragma once
#include "analysis/summaries/attribution.h"

// Adds sentences about the size of that process and what made it grow. Gives that place, if known.
struct user_place growth_describe(struct buffer *message, const struct profile *profile,
                                  const struct profile_part *part, uint32_t id);
