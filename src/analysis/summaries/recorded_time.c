#include "analysis/summaries/recorded_time.h"

#include "capture/detail/gaps.h"

static void add_unpaused(stretch_vec *times, const struct profile_part *part, uint64_t track,
                         uint64_t from_ns, uint64_t to_ns)
{
    if (from_ns >= to_ns)
        return;
    if (!track) {
        VEC_PUSH(*times, {.start_ns = capture_run_ns(part->capture, from_ns),
                          .end_ns = capture_run_ns(part->capture, to_ns)});
        return;
    }
    const struct track_item *item = track_at(part->catalog, track);
    uint64_t above = item->kind == TRACK_SYSTEM ? 0 : item->parent;
    if (track < part->totals.pauses.by_track.count) {
        const pause_vec *pauses = &part->totals.pauses.by_track.items[track];
        for (size_t i = VEC_RANK(*pauses, end_ns, from_ns);
             i < pauses->count && pauses->items[i].start_ns < to_ns; i++) {
            add_unpaused(times, part, above, from_ns, pauses->items[i].start_ns);
            from_ns = pauses->items[i].end_ns;
        }
    }
    add_unpaused(times, part, above, from_ns, to_ns);
}

static void add_part(stretch_vec *times, const struct settings *settings,
                     const struct profile_part *part)
{
    uint64_t from_ns = part->filter->from_ns,
             to_ns = MIN(part->filter->to_ns, part->capture->end_ns);
    if (!part->totals.pauses.by_track.count && !filter_chooses_tracks(settings)) {
        add_unpaused(times, part, 0, from_ns, to_ns);
        return;
    }
    for (uint32_t id = 1; id < track_count(part->catalog); id++) {
        const struct track_item *track = track_at(part->catalog, id);
        if (part->filter->tracks[id] &&
            track->kind == (settings->thread.count ? TRACK_THREAD : TRACK_PROCESS))
            add_unpaused(times, part, id, MAX(from_ns, track->start_ns),
                         track->end_ns ? MIN(to_ns, track->end_ns) : to_ns);
    }
}

stretch_vec profile_recorded_times(const struct profile *profile)
{
    stretch_vec times = {0};
    VEC_EACH (part, profile->parts)
        add_part(&times, profile->settings, part);
    stretches_unite(&times);
    return times;
}
