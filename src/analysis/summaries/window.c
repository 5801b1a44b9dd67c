#include "analysis/summaries/window.h"

#include <inttypes.h>

#include "base/units.h"

// Samples can overstate a short life, so they stand in for the kernel's count only well above it.
#define TRUSTED_SAMPLES_PERCENT 90

static uint64_t life_ns(const struct profile_part *part, const struct track_item *track)
{
    return excess(track->end_ns ? MIN(track->end_ns, part->capture->end_ns) : part->capture->end_ns,
                  MAX(track->start_ns, part->capture->start_ns));
}

static bool is_cut(const struct profile_part *part, const struct track_item *track)
{
    return profile_track_ns(part, track) < life_ns(part, track);
}

bool part_cuts_time_range(const struct profile_part *part)
{
    return part->filter->from_ns > part->capture->start_ns ||
           part->filter->to_ns < part->capture->end_ns;
}

bool part_cuts_tallies(const struct profile_part *part)
{
    return part_cuts_time_range(part) && !part->filter->narrows_tallies;
}

static uint64_t stopped_ns(const struct profile_part *part)
{
    for (uint32_t id = 1; id < track_count(part->catalog); id++)
        if (track_at(part->catalog, id)->kind == TRACK_SYSTEM)
            return part->tracks[id].stopped_ns;
    return 0;
}

// With a choice of processes or threads, no more than those have lived.
static uint64_t part_wall_ns(const struct settings *settings, const struct profile_part *part)
{
    uint64_t from_ns = part->filter->from_ns,
             to_ns = MIN(part->capture->end_ns, part->filter->to_ns),
             wall_ns = excess(excess(to_ns, from_ns), stopped_ns(part)), first_ns = UINT64_MAX,
             last_ns = 0, sum_ns = 0;
    if (!filter_chooses_tracks(settings))
        return wall_ns;
    for (uint32_t id = 1; id < track_count(part->catalog); id++) {
        const struct track_item *track = track_at(part->catalog, id);
        if (track->kind != (settings->thread.count ? TRACK_THREAD : TRACK_PROCESS) ||
            !part->filter->tracks[id])
            continue;
        first_ns = MIN(first_ns, MAX(track->start_ns, from_ns));
        last_ns = MAX(last_ns, track->end_ns ? MIN(track->end_ns, to_ns) : to_ns);
        sum_ns += profile_track_ns(part, track);
    }
    return MIN(wall_ns, MIN(sum_ns, excess(last_ns, first_ns)));
}

uint64_t profile_wall_ns(const struct profile *profile)
{
    uint64_t wall_ns = 0;
    VEC_EACH (part, profile->parts) {
        uint64_t ns = part_wall_ns(profile->settings, part);
        wall_ns = *fact_text(part->catalog, FACT_CAUSAL) ? wall_ns + ns : MAX(wall_ns, ns);
    }
    return wall_ns;
}

static void set(struct usage *usage, enum usage_figure figure, uint64_t value)
{
    usage->values[figure] = MAX(usage->values[figure], value);
    usage->known[figure] = true;
}

// A cumulative counter counts only what it gained within the window; see
// capture/sums/accumulator.c.
static void take_readings(const struct profile_part *part, struct usage *usages)
{
    static const struct {
        const char *name;
        enum usage_figure figure;
    } counters[] = {{"thread.cpu_time", USAGE_CPU_NS},
                    {"thread.page_faults", USAGE_FAULTS},
                    {"thread.context_switches", USAGE_SWITCHES},
                    {"process.user_time", USAGE_USER_NS},
                    {"process.kernel_time", USAGE_SYSTEM_NS},
                    {"process.page_faults", USAGE_FAULTS},
                    {"process.context_switches", USAGE_SWITCHES},
                    {"process.resident_memory", USAGE_PEAK_BYTES},
                    {COUNTER_PEAK_MEMORY, USAGE_PEAK_BYTES}};
    for (uint32_t id = 1; id < counter_count(part->catalog); id++) {
        const struct counter_item *counter = counter_at(part->catalog, id);
        const char *name = catalog_text(part->catalog, counter->name);
        const struct counter_total *total = &part->counters[id];
        double most = total->max;
        // A peak that did not rise was reached before.
        if (!total->count || !counter->holds || !(most >= 0 && most < 0x1p64) ||
            (text_equal(name, COUNTER_PEAK_MEMORY) && total->min == total->max))
            continue;
        for (size_t i = 0; i < COUNT_OF(counters); i++)
            if (text_equal(name, counters[i].name))
                set(&usages[counter->track], counters[i].figure, (uint64_t)most);
    }
}

// Samples place CPU time more exactly than readings do, which only give its split then.
static void settle_cpu_time(struct usage *usage, const struct track_totals *sampled,
                            bool has_samples)
{
    uint64_t *values = usage->values, read_ns = values[USAGE_USER_NS] + values[USAGE_SYSTEM_NS];
    if (has_samples && (sampled->cpu_ns || sampled->blocked_ns)) {
        values[USAGE_CPU_NS] = sampled->cpu_ns;
        values[USAGE_SYSTEM_NS] =
            (uint64_t)((__uint128_t)sampled->cpu_ns * values[USAGE_SYSTEM_NS] / MAX(read_ns, 1));
        values[USAGE_USER_NS] = sampled->cpu_ns - values[USAGE_SYSTEM_NS];
        usage->known[USAGE_CPU_NS] = true;
    } else if (usage->known[USAGE_USER_NS]) {
        set(usage, USAGE_CPU_NS, read_ns);
    }
}

static struct usage usage_of_life(const struct track_item *track, uint64_t switches_of_threads)
{
    // A process that did not end by itself has not told its switches.
    return (struct usage){
        .values = {[USAGE_CPU_NS] = track->user_ns + track->system_ns,
                   [USAGE_USER_NS] = track->user_ns,
                   [USAGE_SYSTEM_NS] = track->system_ns,
                   [USAGE_FAULTS] = track->minor_faults + track->major_faults,
                   [USAGE_SWITCHES] = MAX(track->voluntary_switches + track->involuntary_switches,
                                          switches_of_threads),
                   [USAGE_PEAK_BYTES] = track->peak_bytes},
        .known = {true, true, true, true, true, [USAGE_PEAK_BYTES] = track->peak_bytes > 0}};
}

// Tracks have no total of it. That of a process is the sum of its threads'.
static void take_ready_times(const struct profile_part *part, struct usage *usages)
{
    uint64_t name = strings_find(&part->catalog->strings, COUNTER_READY_TIME);
    for (uint32_t id = 1; name && id < counter_count(part->catalog); id++) {
        const struct counter_item *counter = counter_at(part->catalog, id);
        double ns = part->counters[id].max;
        if (counter->name != name || !part->counters[id].count || !(ns >= 0 && ns < 0x1p63))
            continue;
        struct usage *thread = &usages[counter->track],
                     *process = &usages[track_at(part->catalog, counter->track)->parent];
        // After an exec, a second counter goes on with the same total.
        set(process, USAGE_READY_NS,
            process->values[USAGE_READY_NS] + excess((uint64_t)ns, thread->values[USAGE_READY_NS]));
        set(thread, USAGE_READY_NS, (uint64_t)ns);
    }
}

struct usage *usage_of_tracks(const struct profile_part *part)
{
    uint32_t count = track_count(part->catalog);
    struct usage *usages = NEW_ARRAY(struct usage, count);
    SCOPED_MEMORY struct track_totals *sampled = NEW_ARRAY(struct track_totals, count);
    SCOPED_MEMORY uint64_t *switches = NEW_ARRAY(uint64_t, count);
    bool is_attached = fact_value(part->catalog, FACT_ATTACHED);
    if (is_attached || part_cuts_time_range(part) || fact_value(part->catalog, FACT_EVER_STOPPED))
        take_readings(part, usages);
    // Threads come after their process.
    for (uint32_t id = count; --id;) {
        const struct track_item *track = track_at(part->catalog, id);
        if (track->kind == TRACK_THREAD) {
            sampled[id] = part->tracks[id];
            sampled[track->parent].cpu_ns += sampled[id].cpu_ns;
            sampled[track->parent].blocked_ns += sampled[id].blocked_ns;
            switches[track->parent] += track->voluntary_switches + track->involuntary_switches;
        }
        uint64_t read_peak_bytes = usages[id].values[USAGE_PEAK_BYTES];
        if (!is_cut(part, track))
            usages[id] = usage_of_life(track, switches[id]);
        else if (profile_track_ns(part, track))
            settle_cpu_time(&usages[id], &sampled[id], fact_value(part->catalog, FACT_SAMPLING_HZ));
        else
            usages[id] = (struct usage){0};
        // The kernel's peak may be from before the attach.
        if (is_attached) {
            usages[id].values[USAGE_PEAK_BYTES] = read_peak_bytes;
            usages[id].known[USAGE_PEAK_BYTES] = read_peak_bytes > 0;
        }
    }
    take_ready_times(part, usages);
    return usages;
}

uint64_t profile_cpu_ns(const struct profile *profile)
{
    enum track_kind kind = profile->settings->thread.count ? TRACK_THREAD : TRACK_PROCESS;
    uint64_t sum_ns = 0, sampled_ns = 0;
    VEC_EACH (part, profile->parts) {
        SCOPED_MEMORY struct usage *usages = usage_of_tracks(part);
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            if (!part->filter->tracks[id])
                continue;
            sum_ns +=
                track_at(part->catalog, id)->kind == kind ? usages[id].values[USAGE_CPU_NS] : 0;
            sampled_ns += part->tracks[id].cpu_ns;
        }
    }
    // A process that was killed has no last reading.
    return MAX(sum_ns, sampled_ns * TRUSTED_SAMPLES_PERCENT / 100);
}

bool profile_cuts_tallies(const struct profile *profile)
{
    bool cuts = profile->settings->thread.count;
    VEC_EACH (part, profile->parts)
        cuts |= part_cuts_tallies(part);
    return cuts;
}

bool profile_cuts_time(const struct profile *profile)
{
    bool cuts = false;
    VEC_EACH (part, profile->parts)
        cuts |= part_cuts_time_range(part) || stopped_ns(part);
    return cuts;
}

static uint64_t tallied_ns(const struct profile_part *part, uint64_t track)
{
    const struct track_item *item = track_at(part->catalog, track);
    uint64_t start_ns = MAX(item->start_ns, part->capture->start_ns);
    return pauses_recorded_ns(&part->totals.pauses, part->catalog, track, start_ns,
                              start_ns + life_ns(part, item));
}

uint64_t profile_tallied_wall_ns(const struct profile *profile)
{
    uint64_t wall_ns = profile_wall_ns(profile);
    if (!profile_cuts_tallies(profile))
        return wall_ns;
    VEC_EACH (part, profile->parts)
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            if (track_at(part->catalog, id)->kind == TRACK_PROCESS && part->filter->tracks[id])
                wall_ns = MAX(wall_ns, tallied_ns(part, id));
    return wall_ns;
}

uint64_t profile_tallied_cpu_ns(const struct profile *profile)
{
    if (!profile_cuts_tallies(profile))
        return profile_cpu_ns(profile);
    double sum_ns = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            const struct track_item *track = track_at(part->catalog, id);
            if (track->kind == TRACK_PROCESS && part->filter->tracks[id])
                sum_ns += (double)(track->user_ns + track->system_ns) *
                          (double)tallied_ns(part, id) / (double)MAX(life_ns(part, track), 1);
        }
    }
    return (uint64_t)sum_ns;
}

static void add_seconds(struct buffer *text, const char *option, uint64_t ns)
{
    if (ns)
        buffer_print(text, " --%s %.9g", option, (double)ns / NS_PER_S);
}

static void add_list(struct buffer *text, const char *option, const text_vec *items)
{
    VEC_EACH (item, *items)
        buffer_print(text, " --%s %s", option, *item);
}

static void describe_recording(struct buffer *text, const struct profile *profile)
{
    const struct settings *recorded = &profile->parts.items->recorded;
    add_seconds(text, "delay", recorded->delay);
    add_seconds(text, "duration", recorded->duration);
    if (recorded->duration && recorded->repeat != 1)
        buffer_print(text, " --repeat %" PRIu64, recorded->repeat);
    if (recorded->start_stopped)
        buffer_print(text, " --start-stopped");
    if (!text->count && profile_fact(profile, FACT_EVER_STOPPED))
        buffer_print(text, profile_fact(profile, FACT_ATTACHED) ? " kymo attach"
                                                                : " pauses by kymo_stop");
    if (!profile_fact(profile, FACT_KEPT_FROM_NS) || recorded->summary_only)
        return;
    add_seconds(text, "keep-last", recorded->keep_last);
    if (recorded->keep_last_size)
        buffer_print(text, " --keep-last-size %" PRIu64, recorded->keep_last_size);
}

static void describe_covered(struct buffer *text, const struct profile *profile)
{
    uint64_t early_ns = 0, late_ns = 0;
    VEC_EACH (part, profile->parts) {
        early_ns = MAX(early_ns, part->filter->early_ns);
        late_ns = MAX(late_ns, part->filter->late_ns);
    }
    if (!early_ns && !late_ns)
        return;
    buffer_print(text, ", widened to");
    add_seconds(text, "from", excess(profile->settings->from, early_ns));
    add_seconds(text, "to", profile->settings->to + late_ns);
    buffer_print(text, "%s for lack of detail",
                 profile->settings->from <= early_ns && !profile->settings->to ? " the whole run"
                                                                               : "");
}

char *profile_filter_text(const struct profile *profile)
{
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(recording);
    add_seconds(&text, "from", profile->settings->from);
    add_seconds(&text, "to", profile->settings->to);
    add_list(&text, "rank", &profile->settings->rank);
    add_list(&text, "process", &profile->settings->process);
    add_list(&text, "thread", &profile->settings->thread);
    describe_covered(&text, profile);
    describe_recording(&recording, profile);
    if (recording.count)
        buffer_print(&text, "%s recorded with%s", text.count ? ";" : "", buffer_text(&recording));
    return text.count ? text_copy(buffer_text(&text) + 1) : NULL;
}
