// Bounds the tracks of a job that starts threads or processes without end. Beyond the bound, those
// that do not run at the same time take turns on one track, OTHER_THREADS or OTHER_PROCESSES.
#pragma once
#include "capture/catalog.h"

struct shared_tracks {
    struct map by_track; // struct shared_track
    struct map idle;     // a queue of tracks, by their parent and whether they are main threads
    uint64_t exempt_count;
};

bool tracks_are_at_bound(const struct catalog *catalog);

// Adds the track, or beyond the bound gives a shared one whose last events came before `since_ns`.
uint32_t shared_tracks_take(struct shared_tracks *tracks, struct catalog *catalog,
                            struct track_item track, uint64_t since_ns);
// Whether a program that is new to the run can still have a track of its own. This counts it.
bool shared_tracks_exempt(struct shared_tracks *tracks);
// After its `end_ns` has been set. Any track may be given.
void shared_tracks_release(struct shared_tracks *tracks, const struct catalog *catalog,
                           uint32_t track);
void shared_tracks_free(struct shared_tracks *tracks);

// A shared track as its present user found it, whose usage comes on top. NULL for any other track.
const struct track_item *shared_track_before(const struct shared_tracks *tracks, uint64_t track);
