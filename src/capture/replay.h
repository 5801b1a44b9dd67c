// Streams the events of captures in the order of time.
#pragma once
#include "capture/reader.h"

void capture_replay(struct capture *capture, struct event_sink sink);

// All captures side by side: each in order, and none more than a millisecond ahead of another on
// the run's clock. There is a sink for each; one without `take` leaves its capture out.
void run_replay(capture_vec *run, const struct event_sink *sinks);

// Has `watcher` told now and then what share of a replay on this thread is done, and 1 at its end.
void replay_watch(void (*watcher)(double share));
