#include "analysis/waits/devices.h"

#include "analysis/summaries/attribution.h"
#include "analysis/summaries/excerpt.h"
#include "analysis/waits/needless_syncs.h"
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
    struct map sync_places;          // by stack
    VEC(struct sync_site) syncs;
};

struct device_scan {
    const struct profile_part *part;
    const struct excerpt *excerpt;
    VEC(struct device_state) devices;
    struct sync_scan syncs;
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

static void take_needless_sync(void *context, const struct needless_sync *sync)
{
    struct device_scan *scan = context;
    const struct filter *filter = scan->part->filter;
    if (sync->from_ns < filter->from_ns || sync->to_ns > filter->to_ns ||
        sync->from_ns >= sync->to_ns)
        return;
    uint64_t name = track_at(scan->part->catalog, sync->queue)->command,
             at_ns = capture_run_ns(scan->part->capture, sync->from_ns);
    VEC_EACH (device, scan->devices) {
        if (device->name != name)
            continue;
        if (!map_get(&device->sync_places, sync->stack)) {
            VEC_PUSH(device->syncs, {.stack = sync->stack, .call = sync->call});
            map_put(&device->sync_places, sync->stack, device->syncs.count);
        }
        struct sync_site *site =
            &device->syncs.items[map_get(&device->sync_places, sync->stack) - 1];
        site->count += weighed(1, excerpt_weight(scan->excerpt, at_ns), at_ns);
        site->ns += idle_between(scan, device, sync->from_ns, sync->to_ns);
    }
}

// A sample tells only of its own instant, and a wait of its whole length.
static void take_event(struct attribution_replay *replay, const struct event *event)
{
    struct device_scan *scan = replay->context;
    sync_scan_take(&scan->syncs, event);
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
    *use = (struct device_use){.part = part};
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
    struct device_use use = {.part = part,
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
    VEC_EACH (site, device->syncs)
        VEC_PUSH(use.needless_syncs, *site);
    return use;
}

static void device_use_free(struct device_use *device)
{
    free(device->name);
    VEC_FREE(device->causes);
    VEC_FREE(device->needless_syncs);
}

static void devices_free(void *cached)
{
    device_use_vec *devices = cached;
    VEC_EACH (device, *devices)
        device_use_free(device);
    free(devices->items);
    free(devices);
}

char *device_label(const struct profile *profile, const struct profile_part *part, const char *name)
{
    const char *host = fact_text(part->catalog, FACT_HOST);
    return profile->parts.count <= 1 ? text_copy(name)
           : *name                   ? text_format("%s on %s", name, host)
                                     : text_copy(host);
}

// It has memory, or had work outside the report's range of time.
static void add_devices_without_work(struct device_scan *scan)
{
    const struct catalog *catalog = scan->part->catalog;
    const bool *is_chosen = scan->part->filter->tracks;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_QUEUE && track->device_id && is_chosen[id])
            device_named(scan, track->command);
    }
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        if (tally->kind == TALLY_DEVICE_MEMORY && tally->number == MEMORY_DEVICE &&
            *catalog_text(catalog, tally->name) && is_chosen[tally->track])
            device_named(scan, tally->name);
    }
}

// The timeline may lack work that the totals have.
static bool has_work(const struct profile_part *part, const struct device_state *device)
{
    VEC_EACH (work, part->totals.works)
        if (track_at(part->catalog, work->track)->command == device->name &&
            part->filter->tracks[work->track] && work->durations.count)
            return true;
    return false;
}

static void add_devices_of_part(device_use_vec *devices, const struct profile *profile,
                                const struct profile_part *part)
{
    struct device_scan scan = {
        .part = part,
        .excerpt = profile_excerpt(profile),
        .syncs = {.part = part, .take = take_needless_sync, .context = &scan}};
    if (part->totals.works.count)
        read_queues(&scan, excerpt_capture(profile, part));
    VEC_EACH (device, scan.devices)
        join_intervals(device);
    if (scan.devices.count)
        attribution_replay_run(&(struct attribution_replay){
            .profile = profile, .part = part, .take = take_event, .context = &scan});
    add_devices_without_work(&scan);
    VEC_EACH (device, scan.devices) {
        struct device_use use = {.part = part};
        if (device->busy.count)
            use = sum_up(&scan, device);
        use.name = device_label(profile, part, catalog_text(part->catalog, device->name));
        if (device->busy.count || !has_work(part, device))
            VEC_PUSH(*devices, use);
        else
            free(use.name);
        VEC_FREE(device->busy);
        VEC_FREE(device->syncs);
        map_free(&device->launchers);
        map_free(&device->caused_ns);
        map_free(&device->sync_places);
    }
    VEC_FREE(scan.devices);
    sync_scan_free(&scan.syncs);
}

const device_use_vec *profile_devices(const struct profile *profile)
{
    if (profile_cached(profile, CACHED_DEVICES))
        return profile_cached(profile, CACHED_DEVICES);
    device_use_vec *devices =
        profile_keep(profile, CACHED_DEVICES, NEW(device_use_vec), devices_free);
    VEC_EACH (part, profile->parts)
        add_devices_of_part(devices, profile, part);
    uint64_t longest_ns = 0;
    VEC_EACH (device, *devices)
        longest_ns = MAX(longest_ns, device->active_ns);
    VEC_EACH (device, *devices)
        device->unused_ns = longest_ns - device->active_ns;
    while (!longest_ns && devices->count)
        device_use_free(&devices->items[--devices->count]);
    return devices;
}
