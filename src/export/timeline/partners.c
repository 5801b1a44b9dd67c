#include "export/timeline/partners.h"

#include "capture/operation.h"
#include "export/timeline/seek.h"

// MPI_Waitall can complete thousands, and each takes a search.
#define MOST_PARTNERS 16
#define SEARCH_WORK (3 * ANSWER_WORK)

// For an argument of that type and value, or without a type for the operation of that id.
struct search {
    uint64_t type, name, id; // the name counts only for a key
    bool wants_operation;
    uint32_t track; // of the latest match
    uint64_t ns, end_ns;
};

static void take_event(void *context, const struct event *event)
{
    struct search *search = context;
    if (event->kind == EVENT_OPERATION && search->wants_operation) {
        struct operation operation = operation_read(event);
        if (operation.id == search->id && !search->track) {
            search->track = event->track;
            search->ns = operation.start_ns;
            search->end_ns = operation.start_ns + operation.duration_ns;
        }
    }
    if (search->wants_operation ||
        (event->kind != EVENT_BEGIN && event->kind != EVENT_END && event->kind != EVENT_DETAIL))
        return;
    struct argument argument;
    for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
        if (argument.type == search->type && argument.value == search->id &&
            (argument.type != ARGUMENT_KEY || argument.name == search->name) &&
            event->ns >= search->ns) {
            search->track = event->track;
            search->ns = event->ns;
        }
    }
}

static bool is_found(void *context)
{
    return ((const struct search *)context)->track;
}

struct finding_work {
    struct timeline *timeline;
    uint64_t start_ns, end_ns; // of the slice, on the timeline
    partner_vec *partners;
    bool is_complete;
};

enum reach { REACH_SLICE, REACH_EARLIER, REACH_LATER };

// In the threads or queues of one process, or of all ranks if that is 0.
static void search_part(struct finding_work *work, struct timeline_part *part, uint32_t process,
                        enum reach reach, struct search *search)
{
    const struct catalog *catalog = part->catalog;
    SCOPED_MEMORY uint32_t *groups = NEW_ARRAY(uint32_t, track_count(catalog));
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == (search->wants_operation ? TRACK_QUEUE : TRACK_THREAD) &&
            (process ? track->parent == process : track_at(catalog, track->parent)->ranks > 0))
            groups[id] = GROUP_FIRST_FREE + id;
    }
    struct part_clock clock = part_clock_near(part, work->start_ns);
    uint64_t from_ns = to_capture(clock, work->start_ns),
             to_ns = to_capture(clock, work->end_ns) + 1;
    uint64_t earlier_ns = excess(part_segment_at(part, from_ns)->start_ns, 1);
    if (reach == REACH_EARLIER && part_segment_at(part, earlier_ns)->has_detail)
        from_ns = earlier_ns;
    struct seek seek;
    struct event_sink sink = {.take = take_event, .take_calls = skip_calls, .context = search};
    if (work->timeline->work >= SEARCH_WORK || !seek_open(&seek, part, groups, sink, from_ns)) {
        work->is_complete = false;
        return;
    }
    while (seek_step(&seek, to_ns) && seek.read_ns < to_ns && work->timeline->work < SEARCH_WORK)
        continue;
    work->is_complete &= seek.read_ns >= to_ns;
    if (reach == REACH_LATER || search->wants_operation)
        seek_ahead(&seek, ANSWER_WORK, is_found);
    seek_close(&seek);
}

static void find_message(struct finding_work *work, uint64_t peer, const struct argument *link)
{
    const struct timeline *timeline = work->timeline;
    size_t rank = VEC_RANK(timeline->ranks, rank, peer);
    if (!rank || timeline->ranks.items[rank - 1].rank != peer)
        return;
    struct timeline_part *part = &timeline->parts[timeline->ranks.items[rank - 1].part];
    bool receives = link->type == ARGUMENT_LINK_TO;
    struct search search = {.type = receives ? ARGUMENT_LINK_FROM : ARGUMENT_LINK_TO,
                            .id = link->value};
    search_part(work, part, timeline->ranks.items[rank - 1].process,
                receives ? REACH_EARLIER : REACH_LATER, &search);
    if (search.track)
        VEC_PUSH(*work->partners, {.role = receives ? "sent by" : "received by",
                                   .part = part,
                                   .track = search.track,
                                   .ns = search.ns,
                                   .is_cause = receives});
}

static void find_last_member(struct finding_work *work, const struct timeline_part *own,
                             uint32_t thread, uint64_t id)
{
    struct partner last = {.role = "last to come", .is_cause = true};
    uint64_t last_ns = work->start_ns;
    for (size_t i = 0; i < work->timeline->run.count && work->is_complete; i++) {
        struct timeline_part *part = &work->timeline->parts[i];
        struct search search = {.type = ARGUMENT_KEY,
                                .name = strings_find(&part->catalog->strings, ARG_JOINS),
                                .id = id};
        if (search.name)
            search_part(work, part, 0, REACH_SLICE, &search);
        uint64_t ns = to_timeline(part_clock_near(part, work->start_ns), search.ns);
        if (search.track && ns > last_ns) {
            last_ns = ns;
            last.part = part;
            last.track = search.track;
            last.ns = search.ns;
        }
    }
    if (last.track && work->is_complete && (last.part != own || last.track != thread))
        VEC_PUSH(*work->partners, last);
}

static void find_operation(struct finding_work *work, struct timeline_part *part, uint32_t thread,
                           const struct argument *link)
{
    bool awaits = link->type == ARGUMENT_AWAITS;
    struct search search = {.id = link->value, .wants_operation = true};
    search_part(work, part, (uint32_t)track_at(part->catalog, thread)->parent,
                awaits ? REACH_EARLIER : REACH_LATER, &search);
    if (search.track)
        VEC_PUSH(*work->partners, {.role = awaits ? "waited for" : "ran on",
                                   .part = part,
                                   .track = search.track,
                                   .ns = awaits ? search.end_ns : search.ns,
                                   .is_cause = awaits});
}

bool partners_find(partner_vec *partners, struct timeline_part *part, uint32_t thread,
                   uint64_t start_ns, uint64_t end_ns, struct bytes arguments)
{
    struct part_clock clock =
        part_clock_near(part, to_timeline(part_clock_near(part, 0), start_ns));
    struct finding_work work = {.timeline = part->timeline,
                                .start_ns = to_timeline(clock, start_ns),
                                .end_ns = to_timeline(clock, end_ns),
                                .partners = partners,
                                .is_complete = true};
    uint64_t peer = UINT64_MAX, sent = 0;
    struct argument argument;
    for (struct cursor in = cursor_over(arguments);
         work.is_complete && argument_read(&in, &argument);) {
        const char *name = catalog_text(part->catalog, argument.name);
        if (partners->count >= MOST_PARTNERS)
            return false;
        sent = argument.type == ARGUMENT_LINK_FROM ? argument.value : sent;
        if (text_equal(name, ARG_PEER))
            peer = argument.value;
        else if (argument.type == ARGUMENT_LINK_FROM || argument.type == ARGUMENT_LINK_TO)
            find_message(&work, peer, &argument);
        else if ((argument.type == ARGUMENT_SUBMITS || argument.type == ARGUMENT_AWAITS) &&
                 argument.value)
            find_operation(&work, part, thread, &argument);
        else if (text_equal(name, ARG_COMPLETES) && argument.value != sent)
            find_last_member(&work, part, thread, argument.value);
    }
    return work.is_complete;
}
