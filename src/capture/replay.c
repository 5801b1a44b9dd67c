#include "capture/replay.h"

#include "base/progress_meter.h"
#include "capture/chunk_block.h"
#include "capture/detail/gaps.h"
#include "capture/detail/stretch_replay.h"
#include "capture/epochs/reading.h"

struct replay {
    struct stretch_replay *of_stretches; // which then does all
    const struct capture *capture;
    const uint32_t *groups;
    struct event_sink sink;
    ZSTD_DCtx *unpacker; // only inside replay_until, since thousands of replays can be open
    struct grouped_merger merger;
    struct map damaged; // offsets of chunks
    struct progress_meter progress;
    uint64_t kept_from_ns;
    const struct epoch *before;    // events before its end are left out
    uint64_t summed_offset;        // but only those of the chunks before this
    uint64_t first_offset, offset; // the second is of the first chunk that no merger has been given
    uint64_t end_offset, to_ns;    // it ends there, or at the first mark after that time
    uint64_t settled_ns;           // the mergers have all events before this
    struct chunk_block block;
};

// A flight recorder drops whole chunks; this cuts all tracks at the same moment.
static void take_kept(void *context, const struct event *event)
{
    const struct replay *replay = context;
    if (event->ns >= replay->kept_from_ns || acts_on_tracks_below(event))
        replay->sink.take(replay->sink.context, event);
}

static struct replay *open_at_epoch(const struct capture *capture, const uint32_t *groups,
                                    struct event_sink sink, size_t first)
{
    const epoch_vec *epochs = &capture->epochs;
    struct replay *replay = NEW(struct replay);
    *replay = (struct replay){.capture = capture,
                              .groups = groups,
                              .sink = sink,
                              .kept_from_ns = fact_value(&capture->catalog, FACT_KEPT_FROM_NS),
                              .before = first ? &epochs->items[first - 1] : NULL,
                              .end_offset = capture->readable_end,
                              .to_ns = UINT64_MAX};
    replay->first_offset = replay->offset =
        first ? capture_offset(capture, replay->before->later_events) : capture->first_chunk;
    meter_begin(&replay->progress, "reading events", excess(replay->end_offset, replay->offset));
    replay->merger = (struct grouped_merger){
        .track_groups = groups,
        .model = {.catalog = &capture->catalog,
                  .sink = replay->kept_from_ns
                              ? (struct event_sink){.take = take_kept, .context = replay}
                              : sink,
                  .fd = capture->fd,
                  .unpacker = &replay->unpacker,
                  .damaged = &replay->damaged}};
    return replay;
}

struct replay *replay_open(const struct capture *capture, const uint32_t *groups,
                           struct event_sink sink)
{
    if (!capture->read_stretches)
        return open_at_epoch(capture, groups, sink, 0);
    struct replay *replay = NEW(struct replay);
    replay->of_stretches = stretch_replay_open(capture, groups, sink);
    return replay;
}

static void add_chunk(struct replay *replay, const struct chunk *chunk, struct buffer *content,
                      uint64_t from_ns)
{
    if (!chunk->track || chunk->track >= track_count(&replay->capture->catalog)) {
        map_put(&replay->damaged, chunk->offset, 1);
        return;
    }
    uint32_t group = replay->groups ? replay->groups[chunk->track] : GROUP_FIRST_FREE;
    if (group == GROUP_LEFT_OUT || chunk->last_ns < from_ns)
        return;
    SCOPED_BUFFER(small);
    if (!content && chunk_block_content(&replay->block, chunk, &replay->unpacker, &small))
        content = &small;
    grouped_merger_add(&replay->merger, group, chunk, content, from_ns);
}

static void add_encoded(struct replay *replay, uint32_t track, struct event_encoder *encoder)
{
    SCOPED_BUFFER(content);
    struct chunk chunk = {.kind = CHUNK_EVENTS,
                          .track = track,
                          .first_ns = encoder->first_ns,
                          .last_ns = encoder->last_ns};
    if (encoder->count) {
        event_encoder_take(encoder, &content);
        add_chunk(replay, &chunk, &content, 0);
    }
    buffer_free(&encoder->shapes);
    buffer_free(&encoder->numbers);
}

static void add_what_is_open(struct replay *replay)
{
    const struct epoch *before = replay->before;
    SCOPED(edges_free) struct edges edges;
    if (!epoch_read_edges(replay->capture, before->own.edges, before->end_ns, &edges))
        return;
    // What began in a gap begins again at its end, or has no events at all.
    uint64_t gap_start_ns = capture_gap_start_ns(replay->capture, before->end_ns);
    VEC_EACH (track, edges.tracks) {
        struct event_encoder encoder = {0};
        VEC_EACH (slice, track->open)
            if (slice->start.ns < gap_start_ns)
                event_encode(&encoder,
                             &(struct event){.kind = slice->kind == FUNCTION_REGION ? EVENT_BEGIN
                                                                                    : EVENT_ENTER,
                                             .id = slice->function,
                                             .ns = slice->start.ns,
                                             .sp = slice->sp});
        const struct pauses *pauses = &edges.paths.pauses;
        if (track->stopped && track->id < pauses->by_track.count &&
            pauses->by_track.items[track->id].count)
            event_encode(&encoder, &(struct event){
                                       .kind = EVENT_SWITCH,
                                       .ns = VEC_LAST(pauses->by_track.items[track->id]).start_ns});
        add_encoded(replay, track->id, &encoder);
    }
    VEC_EACH (counter, edges.counters) {
        struct event_encoder encoder = {0};
        event_encode(&encoder, &(struct event){.kind = EVENT_COUNTER,
                                               .id = counter->id,
                                               .ns = counter->held.since_ns,
                                               .value = double_bits(counter->held.value +
                                                                    counter->held.left_out)});
        add_encoded(replay, (uint32_t)counter_at(&replay->capture->catalog, counter->id)->track,
                    &encoder);
    }
}

struct replay *replay_open_range(const struct capture *capture, const uint32_t *groups,
                                 struct event_sink sink, uint64_t from_ns, uint64_t to_ns)
{
    struct replay *replay =
        open_at_epoch(capture, groups, sink, epoch_at(&capture->epochs, from_ns));
    replay->to_ns = to_ns;
    replay->summed_offset = UINT64_MAX;
    if (replay->before)
        add_what_is_open(replay);
    return replay;
}

static void read_to_next_mark(struct replay *replay)
{
    const struct capture *capture = replay->capture;
    struct chunk chunk;
    enum chunk_state state;
    meter_advance(&replay->progress, replay->offset - replay->first_offset - replay->progress.done);
    while ((state = chunk_block_header(&replay->block, capture->fd, replay->offset,
                                       replay->end_offset, &chunk)) == CHUNK_WHOLE) {
        replay->offset = chunk_end(&chunk);
        bool is_summed_in_part = replay->before && chunk.offset < replay->summed_offset;
        if (chunk.kind == CHUNK_EVENTS)
            add_chunk(replay, &chunk, NULL, is_summed_in_part ? replay->before->end_ns : 0);
        if (chunk.kind == CHUNK_MARK) {
            replay->settled_ns =
                chunk.last_ns > replay->to_ns ? UINT64_MAX : MIN(chunk.last_ns, UINT64_MAX - 1);
            return;
        }
    }
    if (state == CHUNK_DAMAGED) {
        // The index knows where chunks begin again.
        map_put(&replay->damaged, replay->offset, 1);
        size_t next =
            VEC_RANK(capture->epochs, closed_at, replay->offset - capture_offset(capture, 0));
        uint64_t offset = next < capture->epochs.count
                              ? capture_offset(capture, capture->epochs.items[next].closed_at)
                              : 0;
        if (offset > replay->offset) {
            replay->offset = offset;
            return;
        }
    }
    replay->settled_ns = UINT64_MAX;
}

uint64_t replay_until(struct replay *replay, uint64_t until_ns)
{
    if (replay->of_stretches)
        return stretch_replay_until(replay->of_stretches, until_ns);
    for (;; read_to_next_mark(replay)) {
        // Events at the very time of a mark may still follow it.
        uint64_t safe_ns =
            replay->settled_ns == UINT64_MAX ? UINT64_MAX : excess(replay->settled_ns, 1);
        uint64_t next_ns = grouped_merger_run(&replay->merger, MIN(until_ns, safe_ns));
        if (next_ns <= safe_ns) {
            ZSTD_freeDCtx(replay->unpacker);
            replay->unpacker = NULL;
            return next_ns;
        }
    }
}

void replay_close(struct replay *replay)
{
    if (replay->of_stretches)
        stretch_replay_close(replay->of_stretches);
    else
        capture_report_damage(replay->capture, &replay->damaged);
    meter_end(&replay->progress);
    grouped_merger_free(&replay->merger);
    map_free(&replay->damaged);
    free(replay);
}

static void replay_and_close(struct replay *replay, uint64_t until_ns)
{
    replay_until(replay, until_ns);
    replay_close(replay);
}

void replay_groups(const struct capture *capture, const uint32_t *groups, struct event_sink sink)
{
    replay_and_close(replay_open(capture, groups, sink), UINT64_MAX);
}

void capture_replay(const struct capture *capture, struct event_sink sink)
{
    replay_groups(capture, NULL, sink);
}

void replay_range(const struct capture *capture, const uint32_t *groups, struct event_sink sink,
                  uint64_t from_ns, uint64_t to_ns)
{
    replay_and_close(replay_open_range(capture, groups, sink, from_ns, to_ns), to_ns);
}

void replay_epoch(const struct capture *capture, size_t epoch, struct event_sink sink)
{
    const epoch_vec *epochs = &capture->epochs;
    // Thinned events are written late, and have been summed long before.
    if (epoch == epochs->count && capture_was_thinned(capture))
        return;
    struct replay *replay = open_at_epoch(capture, NULL, sink, epoch);
    if (replay->before)
        replay->summed_offset = capture_offset(capture, replay->before->closed_at);
    if (epoch < epochs->count)
        replay->end_offset =
            MIN(replay->end_offset, capture_offset(capture, epochs->items[epoch].closed_at));
    replay_and_close(replay, epoch < epochs->count ? epochs->items[epoch].end_ns - 1 : UINT64_MAX);
}
