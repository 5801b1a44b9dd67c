// Merges chunks of events by time. It holds only the chunks that overlap the present moment. Events
// of one time come in the order of their tracks, however they were cut into chunks.
#pragma once
#include "capture/catalog.h"
#include "capture/chunk.h"
#include "capture/event.h"

struct event_sink {
    void (*take)(void *context, const struct event *event);
    void *context;
    // May be NULL. Takes entries and exits before `before_ns` straight from the decoder, as many as
    // it likes, which is several times as fast as a call for each.
    void (*take_calls)(void *context, struct event_decoder *decoder, uint64_t before_ns);
    bool takes_regions; // that way too
};

// A `take_calls` for sinks that have no use for entries and exits.
void skip_calls(void *context, struct event_decoder *decoder, uint64_t before_ns);

bool event_has_valid_references(const struct catalog *catalog, const struct event *event);

struct pending_chunk;

struct merger {
    const struct catalog *catalog;
    struct event_sink sink;
    int fd;               // where the chunks that came without content are
    ZSTD_DCtx **unpacker; // for those; it is made if there is none
    VEC(struct pending_chunk *) heap;
    struct map *damaged; // gains the offsets of chunks that make no sense; may be NULL
    uint64_t added;
};

// Takes over `content`, if there is any. The chunk's events before `from_ns` are left out.
void merger_add(struct merger *merger, const struct chunk *chunk, struct buffer *content,
                uint64_t from_ns);
// Hands on the events up to `until_ns`. Their references into the catalog are valid.
void merger_run(struct merger *merger, uint64_t until_ns);
// UINT64_MAX if it holds none.
uint64_t merger_next_ns(const struct merger *merger);
void merger_free(struct merger *merger);

// Tracks are merged in groups, each with a number. The events of one group come in the order of
// time. Different groups take turns, a stretch of time each, which spares a merge of all tracks.
enum {
    GROUP_LEFT_OUT,
    // For the system and processes. A switch or demotion there acts on the threads below, so it
    // comes in order with the events of all groups.
    GROUP_PARENTS,
    GROUP_PARENTS_CONTROL, // likewise, without those tracks' other events
    GROUP_FIRST_FREE,
};

static inline bool acts_on_tracks_below(const struct event *event)
{
    return event->kind == EVENT_SWITCH || event->kind == EVENT_DEMOTED;
}

// Only `model` needs to be set. It may not move once it has chunks.
struct grouped_merger {
    struct merger model;          // each group's merger begins as a copy of it
    const uint32_t *track_groups; // tells the two groups of parents apart; may be NULL
    struct merger parents;
    VEC(struct merger) groups;
    id_vec active; // the groups whose mergers hold chunks
};

void grouped_merger_add(struct grouped_merger *merger, uint32_t group, const struct chunk *chunk,
                        struct buffer *content, uint64_t from_ns);
// Gives the time of the next event, or UINT64_MAX.
uint64_t grouped_merger_run(struct grouped_merger *merger, uint64_t until_ns);
// Moves the chunks of all free groups into the first.
void grouped_merger_join(struct grouped_merger *merger);
// The least offset of the chunks that it holds, 0 aside; UINT64_MAX if there is none.
uint64_t grouped_merger_least_offset(const struct grouped_merger *merger);
void grouped_merger_free(struct grouped_merger *merger);
