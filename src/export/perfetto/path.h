// The critical path as a track of its own.
#pragma once
#include "analysis/summaries/profile.h"
#include "export/perfetto/trace.h"

// Whether it has more than one thread or queue. Otherwise the path is that thread.
bool run_has_several_tracks(const struct run *run);
void trace_write_path(struct packets *packets, struct thinning *thinning,
                      const struct profile *profile);
