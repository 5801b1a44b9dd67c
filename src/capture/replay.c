#include "capture/replay.h"

#include <inttypes.h>

#define STRIDE_NS NS_PER_MS

struct replay {
    struct capture *capture;
    struct event_sink sink;
    struct merger merger;
    uint64_t kept_from_ns;
    uint64_t offset;     // of the first chunk that the merger has not been given
    uint64_t settled_ns; // it has all events before this
};

static __thread void (*progress_watcher)(double share);

void replay_watch(void (*watcher)(double share))
{
    progress_watcher = watcher;
}

// Tracks lose their past in whole chunks; this cuts them all at the same moment.
static void take_kept(void *context, const struct event *event)
{
    const struct replay *replay = context;
    if (event->ns >= replay->kept_from_ns || event->kind == EVENT_SWITCH ||
        event->kind == EVENT_DEMOTED)
        replay->sink.take(replay->sink.context, event);
}

static void replay_begin(struct replay *replay, struct capture *capture, struct event_sink sink,
                         ZSTD_DCtx *unpacker)
{
    uint64_t kept_from_ns = fact_value(&capture->catalog, FACT_KEPT_FROM_NS);
    *replay = (struct replay){capture,
                              sink,
                              {&capture->catalog,
                               kept_from_ns ? (struct event_sink){take_kept, replay} : sink,
                               capture->fd, unpacker},
                              kept_from_ns,
                              capture->first_chunk};
}

// Reads on to the next mark.
static void replay_settle(struct replay *replay)
{
    struct chunk chunk;
    if (progress_watcher)
        progress_watcher((double)replay->offset / (double)(replay->capture->readable_end + 1));
    while (chunk_read_header(replay->capture->fd, replay->offset, replay->capture->readable_end,
                             &chunk) == CHUNK_WHOLE) {
        replay->offset = chunk_end(&chunk);
        if (chunk.kind == CHUNK_EVENTS)
            merger_add(&replay->merger, &chunk, NULL);
        if (chunk.kind == CHUNK_MARK) {
            replay->settled_ns = MIN(chunk.last_ns, UINT64_MAX - 1);
            return;
        }
    }
    replay->settled_ns = UINT64_MAX;
}

// Gives the time of the next event, or UINT64_MAX at the end.
static uint64_t replay_until(struct replay *replay, uint64_t until_ns)
{
    for (;; replay_settle(replay)) {
        merger_run(&replay->merger, MIN(until_ns, replay->settled_ns));
        uint64_t next_ns = merger_next_ns(&replay->merger);
        if (next_ns <= replay->settled_ns)
            return next_ns;
    }
}

static void replay_end(struct replay *replay)
{
    struct capture *capture = replay->capture;
    uint64_t damaged = replay->merger.damaged_chunks;
    if (damaged && !capture->replayed)
        catalog_note(&capture->catalog,
                     "%s is damaged: the events of %" PRIu64 " chunks are left out", capture->path,
                     damaged);
    capture->damaged_chunks = MAX(capture->damaged_chunks, damaged);
    capture->replayed = true;
    if (progress_watcher)
        progress_watcher(1);
    merger_free(&replay->merger);
}

void capture_replay(struct capture *capture, struct event_sink sink)
{
    struct replay replay;
    replay_begin(&replay, capture, sink, ZSTD_createDCtx());
    replay_until(&replay, UINT64_MAX);
    ZSTD_freeDCtx(replay.merger.unpacker);
    replay_end(&replay);
}

void run_replay(capture_vec *run, const struct event_sink *sinks)
{
    ZSTD_DCtx *unpacker = ZSTD_createDCtx();
    SCOPED_MEMORY struct replay *replays = NEW_ARRAY(struct replay, run->count);
    SCOPED_MEMORY uint64_t *next_ns = NEW_ARRAY(uint64_t, run->count); // each on its own clock
    for (size_t i = 0; i < run->count; i++) {
        replay_begin(&replays[i], &run->items[i], sinks[i], unpacker);
        next_ns[i] = sinks[i].take ? replay_until(&replays[i], 0) : UINT64_MAX;
    }
    for (;;) {
        uint64_t first_ns = UINT64_MAX;
        for (size_t i = 0; i < run->count; i++)
            if (next_ns[i] != UINT64_MAX)
                first_ns = MIN(first_ns, MIN(next_ns[i] + run->items[i].shift_ns, UINT64_MAX - 1));
        if (first_ns == UINT64_MAX)
            break;
        for (size_t i = 0; i < run->count; i++) {
            uint64_t ahead_ns = next_ns[i] + run->items[i].shift_ns - first_ns;
            if (next_ns[i] != UINT64_MAX && ahead_ns <= STRIDE_NS)
                next_ns[i] =
                    replay_until(&replays[i], MAX(next_ns[i], next_ns[i] + STRIDE_NS - ahead_ns));
        }
    }
    for (size_t i = 0; i < run->count; i++)
        if (sinks[i].take)
            replay_end(&replays[i]);
    ZSTD_freeDCtx(unpacker);
}
