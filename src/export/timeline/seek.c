#include "export/timeline/seek.h"

#include "capture/track_nesting.h"

// Unpacked. An entry or an exit takes about four.
#define SEGMENT_BYTES (4 * MIB)
#define EVENT_BYTES 4
// For the headers of a segment's chunks, which are read whichever tracks are wanted.
#define SEGMENT_WORK 4000
#define FIRST_STEP_AHEAD_NS (100 * NS_PER_US)

// Where a segment of a capture without epochs begins.
struct bookmark {
    uint64_t offset;         // no earlier chunk reaches into the segment
    VEC(struct event) state; // restores what was open or set there
};

struct segments {
    segment_vec list;
    stretch_vec gaps, mpi_gaps;
    VEC(struct bookmark) bookmarks; // by segment
    // The one reading, which has found the states of the bookmarks up to `known`.
    size_t known;
    uint32_t *groups;
    struct replay *replay;
    struct nesting nesting;
    VEC(struct event) settings; // the last of each switch, demotion and counter
    struct map setting_places;
};

static void add_segment(struct segments *segments, uint64_t end_ns, uint64_t events,
                        bool has_detail)
{
    uint64_t start_ns = segments->list.count ? VEC_LAST(segments->list).end_ns : 0;
    VEC_PUSH(segments->list, {.start_ns = start_ns,
                              .end_ns = MAX(end_ns, start_ns),
                              .events = events,
                              .has_detail = has_detail});
}

static void divide_by_chunks(struct segments *segments, const struct capture *capture)
{
    uint64_t kept_from_ns = fact_value(&capture->catalog, FACT_KEPT_FROM_NS);
    bool has_events = !fact_value(&capture->catalog, FACT_SUMMARY_ONLY);
    VEC_PUSH(segments->bookmarks, {.offset = capture->first_chunk});
    if (kept_from_ns) {
        add_segment(segments, kept_from_ns, 0, false);
        VEC_PUSH(segments->bookmarks, {.offset = capture->first_chunk});
    }
    uint64_t bytes = 0, end_ns = kept_from_ns;
    struct chunk chunk;
    for (uint64_t offset = capture->first_chunk;
         chunk_read_header(capture->fd, offset, capture->readable_end, &chunk) == CHUNK_WHOLE;) {
        offset = chunk_end(&chunk);
        if (chunk.kind != CHUNK_EVENTS)
            continue;
        end_ns = MAX(end_ns, MIN(chunk.last_ns, capture->end_ns) + 1);
        if ((bytes += chunk.content_bytes) < SEGMENT_BYTES)
            continue;
        add_segment(segments, end_ns, EXCHANGE(bytes, 0) / EVENT_BYTES, true);
        VEC_PUSH(segments->bookmarks, {.offset = offset});
    }
    add_segment(segments, UINT64_MAX, bytes / EVENT_BYTES, has_events);
}

// An epoch that lacks some detail has it between the gaps, if the capture names any there.
static void divide_by_epochs(struct segments *segments, const struct capture *capture)
{
    stretch_vec gaps = capture_gaps(capture, DETAIL_NONE);
    struct epoch last = VEC_LAST(capture->epochs),
                 rest = {.start_ns = last.end_ns,
                         .end_ns = UINT64_MAX,
                         .has_detail = !fact_value(&capture->catalog, FACT_SUMMARY_ONLY)};
    for (size_t index = 0; index <= capture->epochs.count; index++) {
        const struct epoch *epoch =
            index < capture->epochs.count ? &capture->epochs.items[index] : &rest;
        uint64_t events = epoch->events;
        bool has_gaps = false;
        for (size_t i = VEC_RANK(gaps, end_ns, epoch->start_ns);
             i < gaps.count && gaps.items[i].start_ns < epoch->end_ns; i++) {
            if (gaps.items[i].start_ns > epoch->start_ns)
                add_segment(segments, gaps.items[i].start_ns, EXCHANGE(events, 0), true);
            add_segment(segments, MIN(gaps.items[i].end_ns, epoch->end_ns), 0, false);
            has_gaps = true;
        }
        if (!has_gaps || VEC_LAST(segments->list).end_ns < epoch->end_ns)
            add_segment(segments, epoch->end_ns, events, has_gaps || epoch->has_detail);
    }
    VEC_FREE(gaps);
}

const segment_vec *part_segments(struct timeline_part *part)
{
    if (part->segments)
        return &part->segments->list;
    struct segments *segments = part->segments = NEW(struct segments);
    if (part->capture->epochs.count)
        divide_by_epochs(segments, part->capture);
    else
        divide_by_chunks(segments, part->capture);
    VEC_EACH (segment, segments->list)
        if (!segment->has_detail)
            VEC_PUSH(segments->gaps, {.start_ns = segment->start_ns, .end_ns = segment->end_ns});
    stretches_unite(&segments->gaps);
    segments->mpi_gaps = capture_gaps(part->capture, DETAIL_WITHOUT_MPI);
    return &segments->list;
}

const stretch_vec *part_gaps(struct timeline_part *part, enum detail_kind kind)
{
    part_segments(part);
    return kind == DETAIL_NONE ? &part->segments->gaps : &part->segments->mpi_gaps;
}

const struct segment *part_segment_at(struct timeline_part *part, uint64_t ns)
{
    const segment_vec *list = part_segments(part);
    return &list->items[VEC_RANK(*list, start_ns, ns) - 1];
}

static void ignore_open(UNUSED void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                        UNUSED const struct slice *parent, UNUSED struct bytes arguments)
{
}

static void ignore_close(UNUSED void *context, UNUSED uint32_t track, UNUSED struct slice *slice,
                         UNUSED struct moment end, UNUSED struct bytes arguments)
{
}

static const struct slice_sink ignored = {.open = ignore_open, .close = ignore_close};

static void follow_event(void *context, const struct event *event)
{
    struct segments *segments = context;
    nesting_take(&segments->nesting, event);
    if (event->kind != EVENT_COUNTER && event->kind != EVENT_SWITCH && event->kind != EVENT_DEMOTED)
        return;
    uint64_t key = key_pair(event->track, (uint64_t)event->id << EVENT_KIND_BITS | event->kind);
    if (!map_get(&segments->setting_places, key))
        map_put(&segments->setting_places, key, segments->settings.count + 1);
    *VEC_REACH(segments->settings, map_get(&segments->setting_places, key) - 1) = *event;
}

static void follow_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    nesting_take_calls(&((struct segments *)context)->nesting, ignored, decoder, before_ns);
}

static void save_state(struct segments *segments, struct bookmark *bookmark)
{
    VEC_EACH (track, segments->nesting.tracks)
        if (*track)
            VEC_EACH (slice, (*track)->open)
                VEC_PUSH(bookmark->state,
                         {.kind = slice->kind == FUNCTION_REGION ? EVENT_BEGIN : EVENT_ENTER,
                          .id = slice->function,
                          .track = (*track)->id,
                          .ns = slice->start.ns,
                          .sp = slice->sp});
    VEC_EACH (setting, segments->settings)
        VEC_PUSH(bookmark->state, *setting);
}

static bool find_state(struct timeline_part *part, size_t index)
{
    struct segments *segments = part->segments;
    if (index > segments->known && !segments->replay) {
        SCOPED_MEMORY bool *all = NEW_ARRAY(bool, track_count(part->catalog));
        memset(all, true, track_count(part->catalog));
        segments->groups = groups_by_track(part->catalog, all);
        segments->nesting = (struct nesting){.catalog = part->catalog, .sink = ignored};
        segments->replay =
            replay_open(part->capture, segments->groups,
                        (struct event_sink){
                            .take = follow_event, .take_calls = follow_calls, .context = segments});
    }
    while (index > segments->known && part->timeline->work < ANSWER_WORK) {
        const struct segment *segment = &segments->list.items[segments->known++];
        replay_until(segments->replay, segment->end_ns - 1);
        save_state(segments, &segments->bookmarks.items[segments->known]);
        part->timeline->work += segment->events;
    }
    return index <= segments->known;
}

void segments_free(struct segments *segments)
{
    if (!segments)
        return;
    if (segments->replay) {
        replay_close(segments->replay);
        nesting_end(&segments->nesting, 0);
    }
    VEC_EACH (bookmark, segments->bookmarks)
        VEC_FREE(bookmark->state);
    VEC_FREE(segments->bookmarks);
    VEC_FREE(segments->list);
    VEC_FREE(segments->gaps);
    VEC_FREE(segments->mpi_gaps);
    VEC_FREE(segments->settings);
    map_free(&segments->setting_places);
    free(segments->groups);
    free(segments);
}

static void pass_event(void *context, const struct event *event)
{
    struct seek *seek = context;
    seek->part->timeline->work += EVENT_WORK;
    if (event->ns >= seek->dropped_ns)
        seek->sink.take(seek->sink.context, event);
}

static void pass_calls(void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    struct seek *seek = context;
    const uint8_t *start = decoder->shapes.at;
    if (decoder->event.ns < seek->dropped_ns)
        skip_calls(NULL, decoder, MIN(before_ns, seek->dropped_ns));
    else
        seek->sink.take_calls(seek->sink.context, decoder, before_ns);
    seek->part->timeline->work += (uint64_t)(decoder->shapes.at - start) / (EVENT_BYTES - 1);
}

bool seek_open(struct seek *seek, struct timeline_part *part, const uint32_t *groups,
               struct event_sink sink, uint64_t ns)
{
    const struct segment *segment = part_segment_at(part, ns);
    const struct event_sink passing = {
        .take = pass_event, .take_calls = pass_calls, .context = seek};
    *seek = (struct seek){.part = part,
                          .sink = sink,
                          .start_ns = segment->start_ns,
                          .read_ns = segment->start_ns,
                          .next_ns = segment->start_ns};
    const epoch_vec *epochs = &part->capture->epochs;
    if (epochs->count) {
        size_t epoch = epoch_at(epochs, ns);
        seek->restored_ns = epoch ? epochs->items[epoch - 1].end_ns : 0;
        seek->replay = replay_open_range(part->capture, groups, passing, ns, UINT64_MAX);
        return true;
    }
    size_t index = (size_t)(segment - part->segments->list.items);
    if (!find_state(part, index))
        return false;
    const struct bookmark *bookmark = &part->segments->bookmarks.items[index];
    VEC_EACH (event, bookmark->state)
        if (groups[event->track] != GROUP_LEFT_OUT)
            sink.take(sink.context, event);
    seek->restored_ns = seek->dropped_ns = segment->start_ns;
    seek->rest = *part->capture;
    seek->rest.first_chunk = bookmark->offset;
    seek->replay = replay_open(&seek->rest, groups, passing);
    return true;
}

static void read_in_segment(struct seek *seek, uint64_t until_ns)
{
    const struct segment *segment = part_segment_at(seek->part, seek->read_ns);
    seek->read_ns = MAX(seek->read_ns, MIN(until_ns, segment->end_ns));
    if (seek->read_ns == segment->end_ns)
        seek->part->timeline->work += SEGMENT_WORK + segment->events / 32;
    seek->next_ns = replay_until(seek->replay, excess(seek->read_ns, 1));
}

bool seek_step(struct seek *seek, uint64_t until_ns)
{
    if (!part_segment_at(seek->part, seek->read_ns)->has_detail || seek->read_ns == UINT64_MAX)
        return false;
    read_in_segment(seek, until_ns);
    return true;
}

// It goes on through gaps, which hold the ends of the calls and waits that began before them.
void seek_ahead(struct seek *seek, uint64_t most_work, bool (*is_done)(void *context))
{
    const uint64_t *work = &seek->part->timeline->work, limit = *work + most_work;
    for (uint64_t step_ns = FIRST_STEP_AHEAD_NS;
         seek->next_ns != UINT64_MAX && *work < limit && !is_done(seek->sink.context);
         step_ns = MIN(2 * step_ns, (uint64_t)1 << 50))
        read_in_segment(seek, MIN(seek->next_ns, UINT64_MAX - step_ns) + step_ns);
}

void seek_close(struct seek *seek)
{
    replay_close(seek->replay);
}
