#include "analysis/waits/device_waits.h"

#include "bare/text.h"
#include "capture/operation.h"
#include "capture/replay.h"

bool device_link_read(struct cursor *arguments, struct device_link *link)
{
    struct argument argument;
    while (argument_read(arguments, &argument)) {
        if (argument.type != ARGUMENT_SUBMITS && argument.type != ARGUMENT_AWAITS)
            continue;
        *link = (struct device_link){.work = argument.value,
                                     .api = argument.name,
                                     .is_wait = argument.type == ARGUMENT_AWAITS};
        return true;
    }
    return false;
}

bool device_calls_exist(const struct catalog *catalog)
{
    static const char *const runtimes[] = {"opencl", "cuda", "hip", "hsa"};
    for (uint32_t id = 1; id < function_count(catalog); id++)
        for (size_t i = 0; i < COUNT_OF(runtimes); i++)
            if (text_equal(catalog_text(catalog, function_at(catalog, id)->source), runtimes[i]))
                return true;
    return false;
}

static uint64_t count_one_more(struct map *counts, uint64_t work)
{
    uint64_t count = map_get(counts, work) + 1;
    map_put(counts, work, count);
    return count;
}

static void take_node(struct device_waits *waits, const struct catalog *catalog,
                      const struct event *event)
{
    struct operation node = operation_read(event);
    if (!node.id || !(operation_details(catalog, &node).flags & OPERATION_OF_GRAPH))
        return;
    count_one_more(&waits->nodes, node.id);
    map_put(&waits->last_ends, node.id,
            MAX(map_get(&waits->last_ends, node.id), node.start_ns + node.duration_ns));
}

void device_waits_take(struct device_waits *waits, const struct catalog *catalog,
                       const struct event *event)
{
    if (event->kind == EVENT_OPERATION)
        take_node(waits, catalog, event);
    struct cursor in = cursor_over(event->kind == EVENT_OPERATION ? operation_read(event).arguments
                                                                  : event->arguments);
    for (struct device_link link; device_link_read(&in, &link);)
        if (link.is_wait)
            count_one_more(&waits->totals, link.work);
}

struct wait_scan {
    struct device_waits *waits;
    const struct catalog *catalog;
};

static void take_event(void *context, const struct event *event)
{
    const struct wait_scan *scan = context;
    device_waits_take(scan->waits, scan->catalog, event);
}

void device_waits_load(struct device_waits *waits, const struct capture *capture)
{
    struct wait_scan scan = {.waits = waits, .catalog = &capture->catalog};
    if (device_calls_exist(&capture->catalog))
        capture_replay(capture, (struct event_sink){.take = take_event, .context = &scan});
}

void device_waits_free(struct device_waits *waits)
{
    map_free(&waits->totals);
    map_free(&waits->matched);
    map_free(&waits->nodes);
    map_free(&waits->matched_nodes);
    map_free(&waits->last_ends);
}

uint64_t device_waits_ended_by(const struct device_waits *waits, uint64_t work, uint64_t end_ns)
{
    return work && end_ns >= map_get(&waits->last_ends, work) ? map_get(&waits->totals, work) : 0;
}

uint64_t device_waits_nodes(const struct device_waits *waits, uint64_t work)
{
    return MAX(map_get(&waits->nodes, work), 1);
}

uint64_t device_waits_match_node(struct device_waits *waits, uint64_t work)
{
    return map_get(&waits->nodes, work) ? count_one_more(&waits->matched_nodes, work) - 1 : 0;
}

uint64_t device_waits_match(struct device_waits *waits, uint64_t work)
{
    return count_one_more(&waits->matched, work);
}
