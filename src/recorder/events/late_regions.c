#include "recorder/events/late_regions.h"

#include "recorder/symbols/wire_names.h"

// Well within the time for which the recorder lets events settle.
#define LONGEST_HELD_NS (40 * NS_PER_MS)
// Deeper ones are not held.
#define MOST_OPEN 8

struct late_region {
    char *name;
    unsigned lane;
    bool is_held;
    struct event begin; // its id is the region's row, once it is held no longer
    struct buffer arguments;
    struct stream *stream; // for a beginning that other events have overtaken
};

struct late_regions {
    size_t count;
    struct late_region open[MOST_OPEN]; // outermost first
};

static void emit_begin(struct sink *out, struct traced_thread *thread, struct late_region *region)
{
    if (!EXCHANGE(region->is_held, false))
        return;
    region->begin.arguments = buffer_bytes(&region->arguments);
    if (thread_stream(thread, region->lane)->encoder.last_ns < region->begin.ns) {
        thread_emit(out, thread, region->lane, &region->begin);
        return;
    }
    if (!region->stream)
        region->stream = stream_open(thread->track);
    stream_emit(&out->writer, region->stream, &region->begin);
}

// A region that has been let go still earns its name the weight of its whole length.
static void weigh(struct sink *out, struct wire_names *names, struct traced_thread *thread,
                  struct late_region *region, uint64_t ns)
{
    uint32_t function = name_late_region(names, region->name, excess(ns, region->begin.ns));
    if (region->is_held && function)
        region->begin.id = function;
    emit_begin(out, thread, region);
}

// Those inside it stay open, since regions may end out of order.
static uint32_t end_region(struct sink *out, struct wire_names *names, struct traced_thread *thread,
                           size_t index, uint64_t ns)
{
    struct late_regions *regions = thread->late_regions;
    for (size_t i = index; i < regions->count; i++)
        weigh(out, names, thread, &regions->open[i], ns);
    struct late_region ended = regions->open[index];
    free(ended.name);
    regions->count--;
    memmove(&regions->open[index], &regions->open[index + 1],
            (regions->count - index) * sizeof ended);
    regions->open[regions->count] = ended;
    return ended.begin.id;
}

static void hold(struct late_regions *regions, const char *name, unsigned lane,
                 const struct event *begin)
{
    struct late_region *region = &regions->open[regions->count++];
    region->name = text_copy(name);
    region->lane = lane;
    region->is_held = true;
    region->begin = *begin;
    region->arguments.count = 0;
    buffer_append(&region->arguments, begin->arguments.data, begin->arguments.size);
}

void late_region_take(struct sink *out, struct wire_names *names, struct traced_thread *thread,
                      unsigned lane, struct event event)
{
    struct late_regions *regions = STATE_OF(thread->late_regions);
    struct cursor in = cursor_over(event.arguments);
    struct argument first;
    if (!argument_read(&in, &first) || first.type != ARGUMENT_STRING) {
        thread_emit(out, thread, lane, &event);
        return;
    }
    SCOPED_MEMORY char *name = text_copy_part((const char *)first.text.data, first.text.size);
    event.arguments = (struct bytes){in.at, cursor_left(&in)};
    size_t depth = event.kind == EVENT_END ? regions->count : 0;
    while (depth && strcmp(regions->open[depth - 1].name, name) != 0)
        depth--;
    if (depth) {
        event.id = end_region(out, names, thread, depth - 1, event.ns);
    } else if (event.kind == EVENT_BEGIN && regions->count < MOST_OPEN) {
        hold(regions, name, lane, &event);
        return;
    } else {
        uint32_t function = name_late_region(names, name, 0);
        event.id = function ? function : event.id;
    }
    thread_emit(out, thread, lane, &event);
}

void late_regions_end_innermost(struct sink *out, struct wire_names *names,
                                struct traced_thread *thread, uint64_t ns)
{
    if (thread->late_regions->count)
        end_region(out, names, thread, thread->late_regions->count - 1, ns);
}

void late_regions_release(struct sink *out, struct wire_names *names,
                          const struct processes *processes)
{
    if (!names_have_late_regions(names))
        return;
    uint64_t ns = sink_now_ns(out);
    VEC_EACH (process, processes->list) {
        VEC_EACH (thread, (*process)->space.threads) {
            struct late_regions *regions = (*thread)->late_regions;
            for (size_t i = 0; regions && i < regions->count; i++)
                if (regions->open[i].is_held && regions->open[i].begin.ns + LONGEST_HELD_NS < ns)
                    weigh(out, names, *thread, &regions->open[i], ns);
        }
    }
}

void late_regions_end_thread(struct sink *out, struct traced_thread *thread)
{
    struct late_regions *regions = thread->late_regions;
    for (size_t i = 0; regions && i < MOST_OPEN; i++) {
        struct late_region *region = &regions->open[i];
        if (i < regions->count) {
            emit_begin(out, thread, region);
            free(region->name);
        }
        buffer_free(&region->arguments);
        stream_release(region->stream);
    }
    free(regions);
}
