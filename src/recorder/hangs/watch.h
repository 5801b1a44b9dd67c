// Notices in the snapshots that the job may be stuck, has that judged, and notes the verdict and
// when the job went on.
//
// Only all nodes together can tell, and reading them may take long, so the judge is a process of
// its own: see `judge` in core/recording.h.
#pragma once
#include "capture/snapshot/snapshot.h"
#include "recorder/core/recording.h"
#include "recorder/core/sink.h"

struct hang_watch *hang_watch_new(struct sink *out, const struct recording *recording);
// Ends a judge that is still at work. Call it before the capture is complete.
void hang_watch_end(struct hang_watch *watch);
void hang_watch_free(struct hang_watch *watch);

// For each new snapshot, once it is sorted. Adds the node's longest wait to it. `before` may be
// NULL.
void hang_watch_compare(struct hang_watch *watch, const struct snapshot *before,
                        struct snapshot *now);
// Now and then, with the newest snapshot that has been published.
void hang_watch_step(struct hang_watch *watch, const struct snapshot *latest);
// Whether the next snapshot should come soon, whatever it costs.
bool hang_may_be_starting(const struct snapshot *snapshot);
