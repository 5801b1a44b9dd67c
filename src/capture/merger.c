#include "capture/merger.h"

struct pending_chunk {
    uint64_t next_ns, order;
    bool started;
    struct chunk chunk;
    struct buffer content;
    struct event_decoder decoder;
};

static bool comes_before(const struct pending_chunk *a, const struct pending_chunk *b)
{
    return a->next_ns != b->next_ns ? a->next_ns < b->next_ns : a->order < b->order;
}

void merger_add(struct merger *merger, const struct chunk *chunk, struct buffer *content)
{
    struct pending_chunk *pending = NEW(struct pending_chunk);
    *pending = (struct pending_chunk){
        .next_ns = chunk->first_ns, .order = merger->added++, .chunk = *chunk};
    if (content) {
        pending->content = *content;
        *content = (struct buffer){0};
    }
    size_t at = merger->heap.count;
    VEC_PUSH(merger->heap, pending);
    for (; at && comes_before(pending, merger->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        merger->heap.items[at] = merger->heap.items[(at - 1) / 2];
    merger->heap.items[at] = pending;
}

static void sink_top(struct merger *merger)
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

static bool references_hold(const struct catalog *catalog, const struct event *event)
{
    if (LIKELY(event->kind < EVENT_COUNTER))
        return event->id < function_count(catalog);
    if (event->kind == EVENT_COUNTER)
        return event->id && event->id < counter_count(catalog);
    if (event->kind == EVENT_SAMPLE || event->kind == EVENT_BLOCKED || event->kind == EVENT_CHARGE)
        return event->id < stack_count(catalog);
    return event->id < function_count(catalog);
}

static bool start(struct merger *merger, struct pending_chunk *pending)
{
    const struct chunk *chunk = &pending->chunk;
    pending->started = true;
    if (!chunk->track || chunk->track >= track_count(merger->catalog) ||
        (!pending->content.items &&
         !chunk_read_content(merger->fd, chunk, merger->unpacker, &pending->content)))
        return false;
    event_decoder_begin(&pending->decoder, buffer_bytes(&pending->content), chunk->track,
                        chunk->first_ns);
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
             (sound = references_hold(merger->catalog, &decoder->event)) &&
             decoder->event.ns < alone_ns;)
            merger->sink.take(merger->sink.context, &decoder->event);
        sound = sound && !decoder->shapes.failed && !decoder->numbers.failed;
        if (more && sound) {
            top->next_ns = decoder->event.ns;
        } else {
            merger->damaged_chunks += !sound;
            merger->heap.items[0] = merger->heap.items[--merger->heap.count];
            pending_free(top);
        }
        if (merger->heap.count > 1)
            sink_top(merger);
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
