// Streams the events of a capture. Memory does not grow with their number.
#pragma once
#include "capture/reader.h"

// All tracks, merged by time.
void capture_replay(const struct capture *capture, struct event_sink sink);

struct replay;

// `groups` has a number for each track (see merger.h), and outlives the replay. NULL puts all into
// one group.
struct replay *replay_open(const struct capture *capture, const uint32_t *groups,
                           struct event_sink sink);
// Hands on the events up to `until_ns`. Gives the time of the next, or UINT64_MAX at the end.
uint64_t replay_until(struct replay *replay, uint64_t until_ns);
void replay_close(struct replay *replay);
// All three in one.
void replay_groups(const struct capture *capture, const uint32_t *groups, struct event_sink sink);

// These two begin with the epoch that holds `from_ns`, and end soon after `to_ns`. What
// was open at that start comes first, as events at their own times but without arguments: entries
// and beginnings, the switches of stopped tracks, and the last readings of counters.
struct replay *replay_open_range(const struct capture *capture, const uint32_t *groups,
                                 struct event_sink sink, uint64_t from_ns, uint64_t to_ns);
// It hands on nothing behind `to_ns`.
void replay_range(const struct capture *capture, const uint32_t *groups, struct event_sink sink,
                  uint64_t from_ns, uint64_t to_ns);

// Exactly the events that were summed in an epoch, merged by time. The index behind the last gives
// those that are in none.
void replay_epoch(const struct capture *capture, size_t epoch, struct event_sink sink);
