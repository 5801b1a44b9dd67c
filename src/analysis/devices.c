#include "analysis/devices.h"

#include "analysis/culprits.h"
#include "capture/operation.h"
#include "capture/replay.h"

// With more, the shortest gaps are closed. They still count as idle time, but have no cause.
#define MOST_STRETCHES ((size_t)1 << 19)

struct stretch {
    uint64_t start_ns, end_ns;
};

struct device_state {
    uint64_t name;
    VEC(struct stretch) busy;
    uint64_t least_gap_ns, closed_ns, closed_gaps;
    uint64_t counts[OPERATION_KINDS], ns[OPERATION_KINDS];
    struct map feeders, caused_ns; // by track, and by function
};

struct survey {
    const struct profile_part *part;
    VEC(struct device_state) devices;
};

static int start_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct stretch *)a)->start_ns, ((const struct stretch *)b)->start_ns);
}

static void join_stretches(struct device_state *device)
{
    VEC_SORT(device->busy, start_order);
    size_t kept = 0;
    VEC_EACH (stretch, device->busy) {
        struct stretch *last = kept ? &device->busy.items[kept - 1] : NULL;
        uint64_t gap_ns = last ? excess(stretch->start_ns, last->end_ns) : 0;
        if (!last || gap_ns > device->least_gap_ns) {
            device->busy.items[kept++] = *stretch;
            continue;
        }
        device->closed_ns += gap_ns;
        device->closed_gaps += gap_ns > 0;
        last->end_ns = MAX(last->end_ns, stretch->end_ns);
    }
    device->busy.count = kept;
}

static struct device_state *device_named(struct survey *survey, uint64_t name)
{
    VEC_EACH (device, survey->devices)
        if (device->name == name)
            return device;
    VEC_PUSH(survey->devices, {name});
    return &VEC_LAST(survey->devices);
}

static void take_operation(void *context, const struct event *event)
{
    struct survey *survey = context;
    const struct filter *filter = survey->part->filter;
    if (event->kind != EVENT_OPERATION || !filter->tracks[event->track])
        return;
    struct operation operation = operation_read(event);
    if (operation.kind == OPERATION_RANGE || operation.start_ns < filter->from_ns ||
        operation.start_ns > filter->to_ns)
        return;
    struct device_state *device =
        device_named(survey, track_at(survey->part->catalog, event->track)->command);
    VEC_PUSH(device->busy, {operation.start_ns, operation.start_ns + operation.duration_ns});
    device->counts[operation.kind]++;
    device->ns[operation.kind] += operation.duration_ns;
    map_put(&device->feeders, operation.launcher, 1);
    if (device->busy.count < MOST_STRETCHES)
        return;
    for (join_stretches(device); device->busy.count > MOST_STRETCHES / 2; join_stretches(device))
        device->least_gap_ns = 2 * device->least_gap_ns + NS_PER_US;
}

static uint64_t idle_between(const struct device_state *device, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t idle_ns = 0;
    size_t rank = VEC_RANK(device->busy, start_ns, from_ns);
    for (size_t i = MAX(rank, 1);
         i < device->busy.count && device->busy.items[i - 1].end_ns < to_ns; i++)
        idle_ns += excess(MIN(to_ns, device->busy.items[i].start_ns),
                          MAX(from_ns, device->busy.items[i - 1].end_ns));
    return idle_ns;
}

// A sample tells only of its own instant, and a wait of its whole length.
static void take_sample(struct culprit_replay *replay, const struct event *event)
{
    struct survey *survey = replay->context;
    if (event->kind != EVENT_SAMPLE && event->kind != EVENT_BLOCKED)
        return;
    VEC_EACH (device, survey->devices) {
        uint64_t ns = !map_get(&device->feeders, event->track) ? 0
                      : event->kind == EVENT_SAMPLE
                          ? event->value * idle_between(device, event->ns - 1, event->ns)
                          : idle_between(device, excess(event->ns, event->value), event->ns);
        uint32_t function = ns ? culprit_at(replay, event->track, event->id) : 0;
        if (function)
            map_put(&device->caused_ns, function, map_get(&device->caused_ns, function) + ns);
    }
}

static int largest_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct idle_cause *)b)->ns, ((const struct idle_cause *)a)->ns);
}

// Several feeding threads share the idle time.
static struct device_use sum_up(const struct catalog *catalog, const struct device_state *device)
{
    struct device_use use = {catalog_text(catalog, device->name), fact_text(catalog, FACT_HOST),
                             VEC_LAST(device->busy).end_ns - device->busy.items->start_ns, 0,
                             device->busy.count - 1 + device->closed_gaps};
    memcpy(use.counts, device->counts, sizeof use.counts);
    memcpy(use.ns, device->ns, sizeof use.ns);
    VEC_EACH (stretch, device->busy) {
        use.busy_ns += stretch->end_ns - stretch->start_ns;
        use.longest_gap_ns = stretch > device->busy.items
                                 ? MAX(use.longest_gap_ns, stretch->start_ns - stretch[-1].end_ns)
                                 : 0;
    }
    use.busy_ns = excess(use.busy_ns, device->closed_ns);
    uint64_t explained_ns = 0, idle_ns = use.span_ns - use.busy_ns;
    for (size_t i = 0; i < device->caused_ns.capacity; i++) {
        struct map_entry entry = device->caused_ns.entries[i];
        if (entry.value)
            VEC_PUSH(use.causes, {(uint32_t)entry.key, entry.value});
        explained_ns += entry.value;
    }
    VEC_EACH (cause, use.causes)
        cause->ns =
            (uint64_t)((__uint128_t)cause->ns * idle_ns / MAX(MAX(explained_ns, idle_ns), 1));
    VEC_SORT(use.causes, largest_first);
    return use;
}

const device_use_vec *profile_devices(const struct profile *profile)
{
    if (profile->kept->devices)
        return profile->kept->devices;
    device_use_vec *devices = profile->kept->devices = NEW(device_use_vec);
    VEC_EACH (part, profile->parts) {
        struct survey survey = {part};
        if (work_count(part->catalog) > 1)
            capture_replay(part->capture, (struct event_sink){take_operation, &survey});
        VEC_EACH (device, survey.devices)
            join_stretches(device);
        if (survey.devices.count)
            culprit_replay_run(&(struct culprit_replay){profile, part, take_sample, &survey});
        VEC_EACH (device, survey.devices) {
            VEC_PUSH(*devices, sum_up(part->catalog, device));
            VEC_FREE(device->busy);
            map_free(&device->feeders);
            map_free(&device->caused_ns);
        }
        VEC_FREE(survey.devices);
    }
    return devices;
}

void devices_free(device_use_vec *devices)
{
    if (!devices)
        return;
    VEC_EACH (device, *devices)
        VEC_FREE(device->causes);
    free(devices->items);
    free(devices);
}
