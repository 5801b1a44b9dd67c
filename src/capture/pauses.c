#include "capture/pauses.h"

#include "base/busy_intervals.h"
#include "capture/facts.h"
#include "capture/recorded_settings.h"

// A megabyte and a half for a track. The recorder of a --summary-only run holds them throughout.
#define MOST_PAUSES ((size_t)1 << 16)

// Sums over whole pauses stay exact.
static void fold_older_half(pause_vec *list)
{
    size_t half = list->count / 2, kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct pause pause = list->items[i];
        if (i + 1 < half) {
            const struct pause *next = &list->items[++i];
            pause.recorded_ns += next->start_ns - pause.end_ns + next->recorded_ns;
            pause.end_ns = next->end_ns;
        }
        list->items[kept++] = pause;
    }
    list->count = kept;
}

// The agent can say so only once it runs.
static bool began_stopped(const struct catalog *catalog, uint64_t track)
{
    SCOPED(settings_free) struct settings settings;
    recorded_settings_load(catalog, &settings);
    return settings.start_stopped && track_at(catalog, track)->kind == TRACK_PROCESS;
}

void pauses_take(struct pauses *pauses, const struct catalog *catalog, const struct event *event)
{
    bool is_switch = event->kind == EVENT_SWITCH, stops = is_switch && !event->detail,
         is_first =
             event->track >= pauses->by_track.count || !pauses->by_track.items[event->track].count;
    // A flight recorder may have dropped the switch that began the pause.
    bool ends_dropped = is_switch && !stops && is_first && fact_value(catalog, FACT_KEPT_FROM_NS) &&
                        fact_value(catalog, FACT_EVER_STOPPED);
    if (is_first && !stops && !ends_dropped)
        return;
    pause_vec *list = VEC_REACH(pauses->by_track, event->track);
    if (is_first) {
        uint64_t start_ns = ends_dropped || began_stopped(catalog, event->track) ? 0 : event->ns;
        VEC_PUSH(*list, {.start_ns = start_ns, .end_ns = UINT64_MAX});
    }
    struct pause *last = &VEC_LAST(*list);
    if (!stops && last->end_ns == UINT64_MAX)
        last->end_ns = MAX(event->ns, last->start_ns);
    else if (stops && last->end_ns != UINT64_MAX)
        VEC_PUSH(*list, {.start_ns = MAX(event->ns, last->end_ns), .end_ns = UINT64_MAX});
    if (list->count >= MOST_PAUSES)
        fold_older_half(list);
}

static const pause_vec *pauses_of(const struct pauses *pauses, uint64_t track)
{
    static const pause_vec none;
    return track < pauses->by_track.count ? &pauses->by_track.items[track] : &none;
}

// Over the system, a process, and a thread or queue. A damaged capture may nest them deeper.
#define LEVELS 3

static uint64_t recorded_ns(const struct pauses *pauses, const struct catalog *catalog,
                            uint64_t track, uint64_t from_ns, uint64_t to_ns, unsigned levels)
{
    if (!track || !levels || from_ns >= to_ns)
        return excess(to_ns, from_ns);
    const pause_vec *list = pauses_of(pauses, track);
    uint64_t parent = track_at(catalog, track)->parent, ns = 0;
    for (size_t i = VEC_RANK(*list, end_ns, from_ns);
         i < list->count && list->items[i].start_ns < to_ns; i++) {
        const struct pause *pause = &list->items[i];
        ns += recorded_ns(pauses, catalog, parent, from_ns, pause->start_ns, levels - 1);
        if (pause->recorded_ns)
            ns += (uint64_t)((__uint128_t)pause->recorded_ns *
                             recorded_ns(pauses, catalog, parent, MAX(from_ns, pause->start_ns),
                                         MIN(to_ns, pause->end_ns), levels - 1) /
                             (pause->end_ns - pause->start_ns));
        from_ns = pause->end_ns;
    }
    return ns + recorded_ns(pauses, catalog, parent, from_ns, to_ns, levels - 1);
}

uint64_t pauses_recorded_ns(const struct pauses *pauses, const struct catalog *catalog,
                            uint64_t track, uint64_t from_ns, uint64_t to_ns)
{
    return recorded_ns(pauses, catalog, track, from_ns, to_ns, LEVELS);
}

static void add_recorded(busy_interval_vec *recorded, const struct pauses *pauses,
                         const struct catalog *catalog, uint64_t process, uint64_t from_ns,
                         uint64_t to_ns)
{
    const pause_vec *list = pauses_of(pauses, process);
    for (size_t i = 0; i <= 2 * list->count && from_ns < to_ns; i++) {
        uint64_t edge_ns = i == 2 * list->count ? to_ns
                           : i % 2              ? list->items[i / 2].end_ns
                                                : list->items[i / 2].start_ns;
        edge_ns = MIN(MAX(edge_ns, from_ns), to_ns);
        VEC_PUSH(*recorded,
                 {.start_ns = from_ns,
                  .end_ns = edge_ns,
                  .busy_ns = pauses_recorded_ns(pauses, catalog, process, from_ns, edge_ns)});
        from_ns = edge_ns;
    }
}

uint64_t *pauses_stopped_ns(const struct pauses *pauses, const struct catalog *catalog,
                            uint64_t from_ns, uint64_t to_ns)
{
    uint64_t *stopped_ns = NEW_ARRAY(uint64_t, track_count(catalog));
    if (!pauses->by_track.count)
        return stopped_ns;
    from_ns = MAX(from_ns, fact_value(catalog, FACT_START_NS));
    busy_interval_vec recorded = {0};
    bool has_process_paused = false;
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        uint64_t start_ns = MAX(track->start_ns, from_ns),
                 end_ns = track->end_ns ? MIN(track->end_ns, to_ns) : to_ns;
        stopped_ns[id] =
            excess(end_ns, start_ns) - pauses_recorded_ns(pauses, catalog, id, start_ns, end_ns);
        if (track->kind == TRACK_PROCESS) {
            add_recorded(&recorded, pauses, catalog, id, start_ns, end_ns);
            has_process_paused |= pauses_of(pauses, id)->count > 0;
        }
    }
    for (uint32_t id = 1; has_process_paused && id < track_count(catalog); id++) {
        if (track_at(catalog, id)->kind == TRACK_SYSTEM) {
            stopped_ns[id] = excess(excess(to_ns, from_ns), busy_intervals_covered_ns(&recorded));
            break;
        }
    }
    VEC_FREE(recorded);
    return stopped_ns;
}

void pauses_merge(struct pauses *into, struct pauses *other)
{
    for (size_t track = 0; track < other->by_track.count; track++) {
        if (other->by_track.items[track].count && !VEC_REACH(into->by_track, track)->count) {
            into->by_track.items[track] = other->by_track.items[track];
            other->by_track.items[track] = (pause_vec){0};
        }
    }
}

void pauses_copy(struct pauses *copy, const struct pauses *pauses)
{
    *copy = (struct pauses){0};
    VEC_EACH (list, pauses->by_track) {
        pause_vec *copied = VEC_ADD(copy->by_track);
        VEC_EACH (pause, *list)
            VEC_PUSH(*copied, *pause);
    }
}

void pauses_free(struct pauses *pauses)
{
    VEC_EACH (list, pauses->by_track)
        VEC_FREE(*list);
    VEC_FREE(pauses->by_track);
}
