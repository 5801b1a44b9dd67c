#include "capture/merger.h"

#include "capture/wait.h"

struct pending_chunk {
    uint64_t next_ns, order;
    bool started;
    struct chunk chunk;
    struct buffer content;
    struct event_decoder decoder;
};

void skip_calls(UNUSED void *context, struct event_decoder *decoder, uint64_t before_ns)
{
    for (struct event_decoder next = *decoder;
         event_decode_call(&next) && next.event.ns < before_ns;)
        event_decoder_catch_up(decoder, &next);
}

static bool comes_before(const struct pending_chunk *a, const struct pending_chunk *b)
{
    return a->next_ns != b->next_ns           ? a->next_ns < b->next_ns
           : a->chunk.track != b->chunk.track ? a->chunk.track < b->chunk.track
                                              : a->order < b->order;
}

static void heap_push(struct merger *merger, struct pending_chunk *pending)
{
    size_t at = merger->heap.count;
    VEC_PUSH(merger->heap, pending);
    for (; at && comes_before(pending, merger->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        merger->heap.items[at] = merger->heap.items[(at - 1) / 2];
    merger->heap.items[at] = pending;
}

void merger_add(struct merger *merger, const struct chunk *chunk, struct buffer *content,
                uint64_t from_ns)
{
    struct pending_chunk *pending = NEW(struct pending_chunk);
    *pending = (struct pending_chunk){
        .next_ns = MAX(chunk->first_ns, from_ns), .order = merger->added++, .chunk = *chunk};
    if (content) {
        pending->content = *content;
        *content = (struct buffer){0};
    }
    heap_push(merger, pending);
}

static void sift_down(struct merger *merger)
{
    struct pending_chunk **heap = merger->heap.items, *moving = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merger->heap.count; at = child) {
        child += child + 1 < merger->heap.count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void pending_free(struct pending_chunk *pending)
{
    buffer_free(&pending->content);
    free(pending);
}

static ALWAYS_INLINE bool has_valid_references(const struct catalog *catalog,
                                               const struct event *event)
{
    if (LIKELY(event->kind < EVENT_COUNTER))
        return event->id < function_count(catalog);
    if (event->kind == EVENT_COUNTER)
        return event->id && event->id < counter_count(catalog);
    if (event->kind == EVENT_BLOCKED)
        return event->id < stack_count(catalog) && wait_read(event).waker < track_count(catalog);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_CHARGE || event->kind == EVENT_PYTHON)
        return event->id < stack_count(catalog);
    return event->id < function_count(catalog);
}

bool event_has_valid_references(const struct catalog *catalog, const struct event *event)
{
    return has_valid_references(catalog, event);
}

static bool start(struct merger *merger, struct pending_chunk *pending)
{
    const struct chunk *chunk = &pending->chunk;
    pending->started = true;
    if (merger->unpacker && !*merger->unpacker)
        *merger->unpacker = ZSTD_createDCtx();
    if (!chunk->track || chunk->track >= track_count(merger->catalog) ||
        (!pending->content.items &&
         !chunk_read_content(merger->fd, chunk, merger->unpacker ? *merger->unpacker : NULL,
                             &pending->content)))
        return false;
    event_decoder_begin(&pending->decoder, buffer_bytes(&pending->content), chunk->track,
                        chunk->first_ns);
    if (pending->next_ns > chunk->first_ns)
        for (struct event_decoder next = pending->decoder;
             event_decode(&next) && next.event.ns < pending->next_ns;)
            pending->decoder = next;
    return true;
}

// Until then, no other chunk has an event.
static uint64_t alone_before_ns(const struct merger *merger, uint64_t until_ns)
{
    for (size_t child = 1; child <= 2 && child < merger->heap.count; child++)
        until_ns = MIN(until_ns, merger->heap.items[child]->next_ns);
    return until_ns;
}

void merger_run(struct merger *merger, uint64_t until_ns)
{
    while (merger->heap.count && merger->heap.items[0]->next_ns <= until_ns) {
        struct pending_chunk *top = merger->heap.items[0];
        struct event_decoder *decoder = &top->decoder;
        bool sound = true, more = false;
        if (top->started)
            merger->sink.take(merger->sink.context, &decoder->event);
        else
            sound = start(merger, top);

        for (uint64_t alone_ns = alone_before_ns(merger, until_ns);
             sound && (more = event_decode(decoder)) &&
             (sound = has_valid_references(merger->catalog, &decoder->event)) &&
             decoder->event.ns < alone_ns;) {
            merger->sink.take(merger->sink.context, &decoder->event);
            if (decoder->event.kind <= (merger->sink.takes_regions ? EVENT_END : EVENT_EXIT) &&
                merger->sink.take_calls)
                merger->sink.take_calls(merger->sink.context, decoder, alone_ns);
        }
        sound = sound && !decoder->shapes.failed && !decoder->numbers.failed;
        if (more && sound) {
            top->next_ns = decoder->event.ns;
        } else {
            if (!sound && merger->damaged)
                map_put(merger->damaged, top->chunk.offset, 1);
            merger->heap.items[0] = merger->heap.items[--merger->heap.count];
            pending_free(top);
        }
        if (merger->heap.count > 1)
            sift_down(merger);
    }
}

uint64_t merger_next_ns(const struct merger *merger)
{
    return merger->heap.count ? merger->heap.items[0]->next_ns : UINT64_MAX;
}

void merger_free(struct merger *merger)
{
    VEC_EACH (pending, merger->heap)
        pending_free(*pending);
    VEC_FREE(merger->heap);
}

static uint64_t run_groups(struct grouped_merger *merger, uint64_t until_ns)
{
    uint64_t next_ns = UINT64_MAX;
    size_t kept = 0;
    VEC_EACH (number, merger->active) {
        struct merger *group = &merger->groups.items[*number];
        merger_run(group, until_ns);
        next_ns = MIN(next_ns, merger_next_ns(group));
        if (group->heap.count)
            merger->active.items[kept++] = *number;
        else
            merger_free(group);
    }
    merger->active.count = kept;
    return next_ns;
}

static void take_of_parent(void *context, const struct event *event)
{
    struct grouped_merger *merger = context;
    if (acts_on_tracks_below(event) && event->ns)
        run_groups(merger, event->ns - 1);
    if (acts_on_tracks_below(event) || event->kind == EVENT_CLOSE || !merger->track_groups ||
        merger->track_groups[event->track] == GROUP_PARENTS)
        merger->model.sink.take(merger->model.sink.context, event);
}

static struct merger *merger_of_group(struct grouped_merger *merger, uint32_t number)
{
    if (number < GROUP_FIRST_FREE) {
        if (!merger->parents.catalog) {
            merger->parents = merger->model;
            merger->parents.sink = (struct event_sink){.take = take_of_parent, .context = merger};
        }
        return &merger->parents;
    }
    struct merger *group = VEC_REACH(merger->groups, number);
    if (!group->heap.count) {
        *group = merger->model;
        VEC_PUSH(merger->active, number);
    }
    return group;
}

void grouped_merger_add(struct grouped_merger *merger, uint32_t group, const struct chunk *chunk,
                        struct buffer *content, uint64_t from_ns)
{
    merger_add(merger_of_group(merger, group), chunk, content, from_ns);
}

uint64_t grouped_merger_run(struct grouped_merger *merger, uint64_t until_ns)
{
    merger_run(&merger->parents, until_ns);
    uint64_t next_ns = run_groups(merger, until_ns);
    return MIN(next_ns, merger_next_ns(&merger->parents));
}

void grouped_merger_join(struct grouped_merger *merger)
{
    struct merger joined = merger->model;
    VEC_EACH (number, merger->active) {
        struct merger *group = &merger->groups.items[*number];
        VEC_EACH (pending, group->heap)
            heap_push(&joined, *pending);
        joined.added = MAX(joined.added, group->added);
        VEC_FREE(group->heap);
    }
    merger->active.count = 0;
    if (joined.heap.count)
        *merger_of_group(merger, GROUP_FIRST_FREE) = joined;
}

static uint64_t least_offset(const struct merger *merger, uint64_t least)
{
    VEC_EACH (pending, merger->heap)
        least = (*pending)->chunk.offset ? MIN(least, (*pending)->chunk.offset) : least;
    return least;
}

uint64_t grouped_merger_least_offset(const struct grouped_merger *merger)
{
    uint64_t least = least_offset(&merger->parents, UINT64_MAX);
    VEC_EACH (number, merger->active)
        least = least_offset(&merger->groups.items[*number], least);
    return least;
}

void grouped_merger_free(struct grouped_merger *merger)
{
    merger_free(&merger->parents);
    VEC_EACH (group, merger->groups)
        merger_free(group);
    VEC_FREE(merger->groups);
    VEC_FREE(merger->active);
}
