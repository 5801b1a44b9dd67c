// When recording was off: outside the windows of --delay and --duration, or by kymo_stop. A pause
// of a track holds for all tracks below it.
#pragma once
#include "capture/catalog.h"
#include "capture/event.h"

struct pause {
    uint64_t start_ns, end_ns; // the end is UINT64_MAX while it lasts
    uint64_t recorded_ns;      // between the pauses that were folded into this one
};

typedef VEC(struct pause) pause_vec;

struct pauses {
    VEC(pause_vec) by_track; // empty if there never was one
};

// Takes the switches and closes of tracks, each in the order of time.
void pauses_take(struct pauses *pauses, const struct catalog *catalog, const struct event *event);
// How much of that time the track was recorded.
uint64_t pauses_recorded_ns(const struct pauses *pauses, const struct catalog *catalog,
                            uint64_t track, uint64_t from_ns, uint64_t to_ns);
// For each track, how much of that time it was not recorded. The system is stopped while all
// processes are. The caller frees them.
uint64_t *pauses_stopped_ns(const struct pauses *pauses, const struct catalog *catalog,
                            uint64_t from_ns, uint64_t to_ns);
// Takes over the tracks that `into` lacks. Whoever has taken a track's switches has the same
// pauses.
void pauses_merge(struct pauses *into, struct pauses *other);
// Initializes `copy`.
void pauses_copy(struct pauses *copy, const struct pauses *pauses);
void pauses_free(struct pauses *pauses);
