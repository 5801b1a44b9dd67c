#include "recorder/core/shared_tracks.h"

#include "bare/bounds.h"

// A track costs a report about 2 kB. A large build has two for each of its processes.
#define MOST_TRACKS 40000
#define MOST_EXEMPT 2048
// A wait is reported after it has ended, and may name a thread that has ended by then.
#define REST_NS (100 * NS_PER_MS)

struct shared_track {
    struct track_item before;
    uint32_t id;
    struct shared_track *next; // in its queue
};

struct idle_queue {
    struct shared_track *first, *last;
};

bool tracks_are_at_bound(const struct catalog *catalog)
{
    return track_count(catalog) > MOST_TRACKS;
}

static struct idle_queue *queue_for(struct shared_tracks *tracks, const struct track_item *track)
{
    uint64_t key = key_pair(track->parent, track->tid == track->pid);
    if (!map_get(&tracks->idle, key))
        map_put(&tracks->idle, key, (uintptr_t)NEW(struct idle_queue));
    return (struct idle_queue *)map_get(&tracks->idle, key);
}

static uint32_t add_shared(struct shared_tracks *tracks, struct catalog *catalog,
                           struct track_item track)
{
    bool is_process = track.kind == TRACK_PROCESS;
    track.name = catalog_string(catalog, is_process ? OTHER_PROCESSES : OTHER_THREADS);
    track.command = is_process ? track.name : 0;
    // Analyses know a main thread by its id.
    uint64_t pid = is_process ? track.pid : track_at(catalog, track.parent)->pid;
    track.tid = track.tid == track.pid ? pid : track.tid;
    track.pid = pid;
    track.start_ns = is_process ? track.start_ns : 0;
    struct shared_track *shared = NEW(struct shared_track);
    shared->id = track_add(catalog, track);
    map_put(&tracks->by_track, shared->id, (uintptr_t)shared);
    return shared->id;
}

uint32_t shared_tracks_take(struct shared_tracks *tracks, struct catalog *catalog,
                            struct track_item track, uint64_t since_ns)
{
    if (LIKELY(!tracks_are_at_bound(catalog)))
        return track_add(catalog, track);
    // The note's count is the only record of how many there were.
    bool is_process = track.kind == TRACK_PROCESS;
    catalog_note(catalog, "there are too many tracks, so a %s took its turn on one named %s",
                 is_process ? "process" : "thread", is_process ? OTHER_PROCESSES : OTHER_THREADS);
    struct idle_queue *queue = queue_for(tracks, &track);
    struct shared_track *shared = queue->first;
    if (!shared || track_at(catalog, shared->id)->end_ns + REST_NS > since_ns)
        return add_shared(tracks, catalog, track);
    queue->first = EXCHANGE(shared->next, NULL);
    struct track_item *reused = track_edit(catalog, shared->id);
    reused->end_ns = reused->ending = reused->status = 0;
    shared->before = *reused;
    return shared->id;
}

bool shared_tracks_exempt(struct shared_tracks *tracks)
{
    return tracks->exempt_count < MOST_EXEMPT && ++tracks->exempt_count;
}

void shared_tracks_release(struct shared_tracks *tracks, const struct catalog *catalog,
                           uint32_t track)
{
    struct shared_track *shared = (struct shared_track *)map_get(&tracks->by_track, track);
    if (!shared)
        return;
    struct idle_queue *queue = queue_for(tracks, track_at(catalog, track));
    *(queue->first ? &queue->last->next : &queue->first) = shared;
    queue->last = shared;
}

const struct track_item *shared_track_before(const struct shared_tracks *tracks, uint64_t track)
{
    const struct shared_track *shared = (const void *)map_get(&tracks->by_track, track);
    return shared ? &shared->before : NULL;
}

static void free_values(struct map *map)
{
    for (size_t i = 0; i < map->capacity; i++)
        free((void *)map->entries[i].value);
    map_free(map);
}

void shared_tracks_free(struct shared_tracks *tracks)
{
    free_values(&tracks->by_track);
    free_values(&tracks->idle);
}
