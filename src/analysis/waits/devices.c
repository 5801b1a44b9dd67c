#include "analysis/waits/devices.h"

#include "analysis/summaries/attribution.h"
#include "analysis/summaries/excerpt.h"
#include "capture/operation.h"
#include "capture/replay.h"

// With more, the shortest gaps are closed. They still count as idle time, but have no cause.
#define MOST_INTERVALS ((size_t)1 << 19)

struct interval {
    uint64_t start_ns, end_ns;
};

struct device_state {
    uint64_t name, queue; // one of its queues
    VEC(struct interval) busy;
    uint64_t least_gap_ns, closed_ns, closed_gaps;
    uint64_t counts[OPERATION_KINDS], ns[OPERATION_KINDS];
    struct map launchers, caused_ns; // by track, and by function
};

struct device_scan {
    const struct profile_part *part;
    const struct excerpt *excerpt;
    VEC(struct device_state) devices;
};

static int start_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct interval *)a)->start_ns, ((const struct interval *)b)->start_ns);
}

static void join_intervals(struct device_state *device)
{
    VEC_SORT(device->busy, start_order);
    size_t kept = 0;
    VEC_EACH (interval, device->busy) {
        struct interval *last = kept ? &device->busy.items[kept - 1] : NULL;
        uint64_t gap_ns = last ? excess(interval->start_ns, last->end_ns) : 0;
        if (!last || gap_ns > device->least_gap_ns) {
            device->busy.items[kept++] = *interval;
            continue;
        }
        device->closed_ns += gap_ns;
        device->closed_gaps += gap_ns > 0;
        last->end_ns = MAX(last->end_ns, interval->end_ns);
    }
    device->busy.count = kept;
}

static struct device_state *device_named(struct device_scan *scan, uint64_t name)
{
    VEC_EACH (device, scan->devices)
        if (device->name == name)
            return device;
    VEC_PUSH(scan->devices, {.name = name});
    return &VEC_LAST(scan->devices);
}

static void take_operation(void *context, const struct event *event)
{
    struct device_scan *scan = context;
    const struct filter *filter = scan->part->filter;
    if (event->kind != EVENT_OPERATION || !filter->tracks[event->track])
        return;
    struct operation operation = operation_read(event);
    if (operation.kind == OPERATION_RANGE || operation.start_ns < filter->from_ns ||
        operation.start_ns > filter->to_ns)
        return;
    struct device_state *device =
        device_named(scan, track_at(scan->part->catalog, event->track)->command);
    VEC_PUSH(device->busy, {.start_ns = operation.start_ns,
                            .end_ns = operation.start_ns + operation.duration_ns});
    device->queue = event->track;
    device->counts[operation.kind]++;
    device->ns[operation.kind] += operation.duration_ns;
    map_put(&device->launchers, operation.launcher, 1);
    if (device->busy.count < MOST_INTERVALS)
        return;
    for (join_intervals(device); device->busy.count > MOST_INTERVALS / 2; join_intervals(device))
        device->least_gap_ns = 2 * device->least_gap_ns + NS_PER_US;
}

// The queues of a device overlap, so they are merged by time. No other track is read.
static void read_queues(struct device_scan *scan, const struct capture *capture)
{
    const struct profile_part *part = scan->part;
    SCOPED_MEMORY uint32_t *groups = NEW_ARRAY(uint32_t, track_count(part->catalog));
    VEC_EACH (work, part->totals.works)
        groups[work->track] = GROUP_FIRST_FREE;
    replay_groups(capture, groups, (struct event_sink){.take = take_operation, .context = scan});
}

// What the excerpt's part of that time stands for.
static uint64_t widened_ns(const struct device_scan *scan, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t start_ns = capture_run_ns(scan->part->capture, from_ns);
    return excerpt_widen(scan->excerpt, start_ns, start_ns + excess(to_ns, from_ns));
}

static uint64_t idle_between(const struct device_scan *scan, const struct device_state *device,
                             uint64_t from_ns, uint64_t to_ns)
{
    uint64_t idle_ns = 0;
    size_t rank = VEC_RANK(device->busy, start_ns, from_ns);
    for (size_t i = MAX(rank, 1);
         i < device->busy.count && device->busy.items[i - 1].end_ns < to_ns; i++)
        idle_ns += widened_ns(scan, MAX(from_ns, device->busy.items[i - 1].end_ns),
                              MIN(to_ns, device->busy.items[i].start_ns));
    return idle_ns;
}

// A sample tells only of its own instant, and a wait of its whole length.
static void take_sample(struct attribution_replay *replay, const struct event *event)
{
    struct device_scan *scan = replay->context;
    if (event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED)
        return;
    VEC_EACH (device, scan->devices) {
        uint64_t ns = !map_get(&device->launchers, event->track) ? 0
                      : event->kind == EVENT_SAMPLE
                          ? event->value * idle_between(scan, device, event->ns - 1, event->ns)
                          : idle_between(scan, device, excess(event->ns, event->value), event->ns);
        uint32_t function = ns ? user_function_at(replay, event->track, event->id) : 0;
        if (function)
            map_put(&device->caused_ns, function, map_get(&device->caused_ns, function) + ns);
    }
}

static int largest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct idle_cause *)b)->ns, ((const struct idle_cause *)a)->ns);
}

// Its operations are counted in the totals, and its idleness is scaled up from the excerpt.
static void estimate_use(struct device_use *use, const struct device_scan *scan,
                         const struct device_state *device)
{
    const struct profile_part *part = scan->part;
    *use = (struct device_use){.name = use->name, .host = use->host};
    VEC_EACH (work, part->totals.works) {
        if (track_at(part->catalog, work->track)->command != device->name ||
            !part->filter->tracks[work->track] || work->kind == OPERATION_RANGE)
            continue;
        use->counts[work->kind] += work->durations.count;
        use->ns[work->kind] += work->durations.sum_ns;
    }
    uint64_t read_ns = 0;
    VEC_EACH (interval, device->busy) {
        uint64_t start_ns = capture_run_ns(part->capture, interval->start_ns),
                 gap_ns =
                     interval > device->busy.items ? interval->start_ns - interval[-1].end_ns : 0;
        read_ns += interval->end_ns - interval->start_ns;
        use->busy_ns += widened_ns(scan, interval->start_ns, interval->end_ns);
        use->gaps += weighed(gap_ns > 0, excerpt_weight(scan->excerpt, start_ns), start_ns);
        if (excerpt_holds(scan->excerpt, start_ns - gap_ns, start_ns))
            use->longest_gap_ns = MAX(use->longest_gap_ns, gap_ns);
    }
    use->active_ns = widened_ns(scan, device->busy.items->start_ns, VEC_LAST(device->busy).end_ns);
    use->busy_ns = MIN((uint64_t)((__uint128_t)use->busy_ns * excess(read_ns, device->closed_ns) /
                                  MAX(read_ns, 1)),
                       use->active_ns);
}

// Several feeding threads share the idle time.
static struct device_use sum_up(const struct device_scan *scan, const struct device_state *device)
{
    const struct profile_part *part = scan->part;
    const struct catalog *catalog = part->catalog;
    struct device_use use = {.name = catalog_text(catalog, device->name),
                             .host = fact_text(catalog, FACT_HOST),
                             .active_ns =
                                 VEC_LAST(device->busy).end_ns - device->busy.items->start_ns,
                             .busy_ns = 0,
                             .gaps = device->busy.count - 1 + device->closed_gaps};
    memcpy(use.counts, device->counts, sizeof use.counts);
    memcpy(use.ns, device->ns, sizeof use.ns);
    VEC_EACH (interval, device->busy) {
        use.busy_ns += interval->end_ns - interval->start_ns;
        use.longest_gap_ns = interval > device->busy.items
                                 ? MAX(use.longest_gap_ns, interval->start_ns - interval[-1].end_ns)
                                 : 0;
    }
    use.busy_ns = excess(use.busy_ns, device->closed_ns);
    // While recording was off, the device is not known to have been idle.
    use.active_ns = MAX(use.busy_ns, pauses_recorded_ns(&part->totals.pauses, catalog,
                                                        device->queue, device->busy.items->start_ns,
                                                        VEC_LAST(device->busy).end_ns));
    if (!excerpt_is_whole(scan->excerpt))
        estimate_use(&use, scan, device);
    uint64_t explained_ns = 0, idle_ns = use.active_ns - use.busy_ns;
    for (size_t i = 0; i < device->caused_ns.capacity; i++) {
        struct map_entry entry = device->caused_ns.entries[i];
        if (entry.value)
            VEC_PUSH(use.causes, {.function = (uint32_t)entry.key, .ns = entry.value});
        explained_ns += entry.value;
    }
    VEC_EACH (cause, use.causes)
        cause->ns =
            (uint64_t)((__uint128_t)cause->ns * idle_ns / MAX(MAX(explained_ns, idle_ns), 1));
    VEC_SORT(use.causes, largest_first);
    return use;
}

static void devices_free(void *cached)
{
    device_use_vec *devices = cached;
    VEC_EACH (device, *devices)
        VEC_FREE(device->causes);
    free(devices->items);
    free(devices);
}

const device_use_vec *profile_devices(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_DEVICES))
        return profile_cached(profile, CACHED_DEVICES);
    device_use_vec *devices =
        profile_keep(profile, CACHED_DEVICES, NEW(device_use_vec), devices_free);
    VEC_EACH (part, profile->parts) {
        struct device_scan scan = {.part = part, .excerpt = profile_excerpt(profile)};
        if (part->totals.works.count)
            read_queues(&scan, excerpt_capture(profile, part));
        VEC_EACH (device, scan.devices)
            join_intervals(device);
        if (scan.devices.count)
            attribution_replay_run(&(struct attribution_replay){
                .profile = profile, .part = part, .take = take_sample, .context = &scan});
        VEC_EACH (device, scan.devices) {
            VEC_PUSH(*devices, sum_up(&scan, device));
            VEC_FREE(device->busy);
            map_free(&device->launchers);
            map_free(&device->caused_ns);
        }
        VEC_FREE(scan.devices);
    }
    return devices;
}
