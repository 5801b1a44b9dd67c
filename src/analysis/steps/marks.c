#include "analysis/steps/marks.h"

#include "analysis/summaries/excerpt.h"
#include "base/units.h"
#include "capture/detail/gaps.h"

// With fewer, there is no usual step to compare with.
#define LEAST_STEPS 4
// Beyond this, neighbours are joined, which bounds memory. It is even.
#define MOST_STEPS 100000
// Of regions inside each other, the one that repeats most is taken if it has nearly all the time:
// a step of an epoch does, and a phase of a step does not.
#define NESTED_REGION_PERCENT 90
// A region or a row of collectives must last for this much of its thread's life.
#define LEAST_COVERED_PERCENT 30
// A solver's loop calls a collective from one place a few times in each round, but hardly more.
#define MOST_CALLS_IN_ROUND 16
// Collectives in quicker succession are one phase of communication, not steps.
#define LEAST_ROUND_NS (NS_PER_MS / 10)
// Rounds are steps if so many of them are within a factor of 1.5 of the median.
#define LEAST_REGULAR_PERCENT 75
// Places that call collectives, of which the first so many are looked at.
#define MOST_SITES 256
// A slow step is in no stretch but by chance, and one thread's marks are quick to read. So that
// thread is read whole up to this many times --read-budget.
#define MOST_READ_BUDGETS 4

// In rising order of how much the program has said about its steps.
enum marker_kind { MARKER_NONE, MARKER_COLLECTIVE, MARKER_REGION, MARKER_OPTIMIZER, MARKER_POINT };

struct marker {
    enum marker_kind kind;
    const struct profile_part *part;
    uint32_t track, function; // the second is of the profile
    uint64_t calls, total_ns;
};

typedef VEC(struct marker) marker_vec;

// The calls of a marker, or for collectives those from one place.
struct calls {
    VEC(struct step_times) items;
    uint32_t function;
    uint64_t per_item, seen;
};

struct reading {
    const struct profile *profile;
    const struct marker *marker;
    VEC(struct calls) sites;
    struct map site_numbers;
    unsigned depth;      // of the marker's open calls
    uint64_t open_ns;    // of the outermost
    uint64_t collective; // identifies the open call's communicator by its size; 0 if it is none
};

static enum marker_kind marker_kind_of(const struct known_function *function, const char *chosen)
{
    if (*chosen && strcmp(function->name, chosen) != 0)
        return MARKER_NONE;
    if (function->kind == FUNCTION_PROGRESS || (*chosen && function->kind == FUNCTION_INSTANT))
        return text_equal(function->name, PROGRESS_OPTIMIZER_STEP) ? MARKER_OPTIMIZER
                                                                   : MARKER_POINT;
    if (function_is_mpi(function))
        return MARKER_COLLECTIVE;
    bool is_users = function->kind == FUNCTION_REGION &&
                    (!function->source || text_equal(function->source, SOURCE_MARKER));
    return is_users || *chosen ? MARKER_REGION : MARKER_NONE;
}

// One for each thread and function that could mark steps.
static marker_vec list_markers(const struct profile *profile)
{
    marker_vec markers = {0};
    VEC_EACH (part, profile->parts) {
        if (fact_value(part->catalog, FACT_SUMMARY_ONLY))
            continue;
        SCOPED(map_free) struct map numbers = {0};
        for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
            const struct node_total *node = part_node(part, id);
            uint32_t function = part->functions[node->function];
            enum marker_kind kind =
                marker_kind_of(&profile->functions.items[function], profile->settings->steps);
            if (!kind || !part->filter->tracks[node->track])
                continue;
            uint64_t key = key_pair(node->track, function);
            if (!map_get(&numbers, key)) {
                VEC_PUSH(markers,
                         {.kind = kind, .part = part, .track = node->track, .function = function});
                map_put(&numbers, key, markers.count);
            }
            struct marker *marker = &markers.items[map_get(&numbers, key) - 1];
            marker->calls += node->calls;
            marker->total_ns += node->total_ns;
        }
    }
    return markers;
}

static uint64_t life_ns(const struct marker *marker)
{
    return profile_track_ns(marker->part, track_at(marker->part->catalog, marker->track));
}

static uint64_t rank_of(const struct marker *marker)
{
    const struct catalog *catalog = marker->part->catalog;
    return track_at(catalog, track_at(catalog, marker->track)->parent)->rank;
}

static bool is_better(const struct marker *marker, const struct marker *best)
{
    if (marker->kind != best->kind)
        return marker->kind > best->kind;
    if (rank_of(marker) != rank_of(best))
        return rank_of(marker) < rank_of(best);
    return marker->calls != best->calls ? marker->calls > best->calls
                                        : marker->total_ns > best->total_ns;
}

static struct marker choose_marker(const struct profile *profile)
{
    marker_vec markers = list_markers(profile);
    uint64_t longest_ns = 0;
    VEC_EACH (marker, markers)
        if (marker->kind == MARKER_REGION && marker->calls >= LEAST_STEPS && !rank_of(marker))
            longest_ns = MAX(longest_ns, marker->total_ns);
    struct marker best = {0};
    VEC_EACH (marker, markers) {
        bool is_minor = marker->kind == MARKER_REGION &&
                        (100 * marker->total_ns < NESTED_REGION_PERCENT * longest_ns ||
                         100 * marker->total_ns < LEAST_COVERED_PERCENT * life_ns(marker));
        if ((*profile->settings->steps || (marker->calls >= LEAST_STEPS && !is_minor)) &&
            is_better(marker, &best))
            best = *marker;
    }
    VEC_FREE(markers);
    return best;
}

static void calls_add(struct calls *calls, uint64_t start_ns, uint64_t end_ns)
{
    if (calls->items.count == MOST_STEPS && calls->seen % calls->per_item == 0) {
        calls->items.count /= 2;
        for (size_t i = 0; i < calls->items.count; i++)
            calls->items.items[i] =
                (struct step_times){.start_ns = calls->items.items[2 * i].start_ns,
                                    .end_ns = calls->items.items[2 * i + 1].end_ns};
        calls->per_item *= 2;
    }
    if (calls->seen++ % calls->per_item == 0)
        VEC_PUSH(calls->items, {.start_ns = start_ns});
    VEC_LAST(calls->items).end_ns = end_ns;
}

static void add_call(struct reading *reading, uint64_t site, uint32_t function, uint64_t start_ns,
                     uint64_t end_ns)
{
    const struct profile_part *part = reading->marker->part;
    if (start_ns < part->filter->from_ns || end_ns > part->filter->to_ns)
        return;
    if (!map_get(&reading->site_numbers, site)) {
        if (reading->sites.count == MOST_SITES)
            return;
        VEC_PUSH(reading->sites, {.function = function, .per_item = 1});
        map_put(&reading->site_numbers, site, reading->sites.count);
    }
    calls_add(&reading->sites.items[map_get(&reading->site_numbers, site) - 1],
              capture_run_ns(part->capture, start_ns), capture_run_ns(part->capture, end_ns));
}

// 0 if there is none.
static uint64_t argument_named(const struct catalog *catalog, const struct event *event,
                               const char *name)
{
    struct cursor in = cursor_over(event->arguments);
    for (struct argument argument; argument_read(&in, &argument);)
        if (text_equal(catalog_text(catalog, argument.name), name))
            return argument.value;
    return 0;
}

static void take_collective(struct reading *reading, const struct event *event, uint32_t function)
{
    const struct catalog *catalog = reading->marker->part->catalog;
    if (event->kind == EVENT_BEGIN) {
        reading->collective = argument_named(catalog, event, ARG_MEMBERS);
    } else if (event->kind == EVENT_END && reading->collective) {
        uint64_t site = hash_word(key_pair(function, reading->collective)) +
                        argument_named(catalog, event, ARG_SITE);
        add_call(reading, site, function, event->ns, event->ns);
        reading->collective = 0;
    }
}

static void take_mark(void *context, const struct event *event)
{
    struct reading *reading = context;
    const struct marker *marker = reading->marker;
    bool opens = event->kind == EVENT_BEGIN || event->kind == EVENT_ENTER,
         closes = event->kind == EVENT_END || event->kind == EVENT_EXIT ||
                  event->kind == EVENT_TAIL_EXIT;
    if (event->track != marker->track || !(opens || closes || event->kind == EVENT_INSTANT))
        return;
    uint32_t function = marker->part->functions[event->id];
    if (marker_kind_of(&reading->profile->functions.items[function],
                       reading->profile->settings->steps) != marker->kind)
        return;
    if (marker->kind == MARKER_COLLECTIVE)
        take_collective(reading, event, function);
    else if (function == marker->function && event->kind == EVENT_INSTANT)
        add_call(reading, 0, function, event->ns, event->ns);
}

// A region may be ended without its name, or by an exception, so these follow the nesting.
static void on_open(void *context, UNUSED uint32_t track, struct slice *slice,
                    UNUSED const struct slice *parent, UNUSED struct bytes arguments)
{
    struct reading *reading = context;
    if (reading->marker->part->functions[slice->function] == reading->marker->function &&
        !reading->depth++)
        reading->open_ns = slice->start.ns;
}

static void on_close(void *context, UNUSED uint32_t track, struct slice *slice, struct moment end,
                     UNUSED struct bytes arguments)
{
    struct reading *reading = context;
    if (reading->marker->part->functions[slice->function] == reading->marker->function &&
        !--reading->depth && !slice->began_in_pause)
        add_call(reading, 0, reading->marker->function, reading->open_ns, end.ns);
}

static void take_nested(void *context, const struct event *event)
{
    nesting_take(context, event);
}

// With an epoch more at each end, which has the arguments of a call that is open at the range's
// start, and a sleep that is reported after its end.
void step_series_replay(const struct step_series *series, const uint32_t *groups,
                        struct event_sink sink)
{
    const struct capture *capture = series->capture;
    if (capture->read_stretches) {
        replay_groups(capture, groups, sink);
        return;
    }
    const epoch_vec *epochs = &capture->epochs;
    size_t first = epoch_at(epochs, series->part->filter->from_ns),
           last = epoch_at(epochs, series->part->filter->to_ns) + 1;
    replay_range(capture, groups, sink, first ? epochs->items[first - 1].start_ns : 0,
                 last < epochs->count ? epochs->items[last].end_ns : UINT64_MAX);
}

static void read_marks(struct reading *reading, const struct step_series *series)
{
    const struct marker *marker = reading->marker;
    const struct catalog *catalog = marker->part->catalog;
    SCOPED_MEMORY bool *wanted = NEW_ARRAY(bool, track_count(catalog));
    wanted[marker->track] = true;
    SCOPED_MEMORY uint32_t *groups = groups_by_track(catalog, wanted);
    struct nesting nesting = {.catalog = catalog,
                              .sink = {.open = on_open, .close = on_close, .context = reading}};
    step_series_replay(series, groups,
                       marker->kind == MARKER_REGION
                           ? (struct event_sink){.take = take_nested, .context = &nesting}
                           : (struct event_sink){.take = take_mark, .context = reading});
    nesting_end(&nesting, marker->part->capture->end_ns);
}

static uint64_t median_ns(const struct step_series *series)
{
    number_vec lengths = {0};
    VEC_EACH (step, series->items)
        VEC_PUSH(lengths, step_ns(step));
    VEC_SORT(lengths, number_order);
    uint64_t ns = lengths.count ? lengths.items[(lengths.count - 1) / 2] : 0;
    VEC_FREE(lengths);
    return ns;
}

// A step lasts from the end of one call to the end of the `stride`th after it.
static void take_rounds(struct step_series *series, const struct calls *calls, size_t stride)
{
    series->items.count = 0;
    size_t whole_items = calls->seen / calls->per_item;
    for (size_t i = stride - 1; i + stride < whole_items; i += stride)
        VEC_PUSH(series->items, {.start_ns = calls->items.items[i].end_ns,
                                 .end_ns = calls->items.items[i + stride].end_ns});
    series->function = calls->function;
    series->per_item = calls->per_item;
    series->median_ns = median_ns(series);
}

static bool is_regular(const struct step_series *series, uint64_t thread_life_ns)
{
    if (series->items.count < LEAST_STEPS || series->median_ns < LEAST_ROUND_NS * series->per_item)
        return false;
    size_t regular = 0;
    VEC_EACH (step, series->items)
        regular += 2 * step_ns(step) <= 3 * series->median_ns &&
                   2 * series->median_ns <= 3 * step_ns(step);
    uint64_t covered_ns = VEC_LAST(series->items).end_ns - series->items.items[0].start_ns;
    return 100 * regular >= LEAST_REGULAR_PERCENT * series->items.count &&
           100 * covered_ns >= LEAST_COVERED_PERCENT * thread_life_ns;
}

// The shortest round that is regular. A rarer collective, as before a checkpoint, would hide the
// slow steps inside its own rounds.
static void find_rounds(struct step_series *series, const struct reading *reading)
{
    const struct calls *best = NULL;
    size_t best_stride = 0;
    VEC_EACH (calls, reading->sites) {
        for (size_t stride = 1; stride <= MOST_CALLS_IN_ROUND; stride++) {
            if (best && calls->seen / stride <= best->seen / best_stride)
                break;
            take_rounds(series, calls, stride);
            if (is_regular(series, life_ns(reading->marker))) {
                best = calls;
                best_stride = stride;
            }
        }
    }
    series->items.count = 0;
    if (best)
        take_rounds(series, best, best_stride);
}

static void take_regions(struct step_series *series, const struct calls *calls)
{
    for (size_t i = 0; i < calls->seen / calls->per_item; i++)
        VEC_PUSH(series->items, calls->items.items[i]);
    series->function = calls->function;
    series->per_item = calls->per_item;
    series->median_ns = median_ns(series);
}

// The times at which marks are missing, by the capture's clock.
static stretch_vec unmarked_times(const struct capture *capture, enum marker_kind kind)
{
    stretch_vec gaps = capture_gaps(capture, DETAIL_NONE);
    stretches_take_over(&gaps, capture_unread(capture));
    if (kind == MARKER_COLLECTIVE)
        stretches_take_over(&gaps, capture_gaps(capture, DETAIL_WITHOUT_MPI));
    return gaps;
}

// A pause or a gap would count into the step that it falls in. A region that began in a gap seems
// to begin at its end.
static void drop_interrupted(struct step_series *series, enum marker_kind kind)
{
    const struct profile_part *part = series->part;
    stretch_vec gaps = unmarked_times(series->capture, kind);
    size_t kept = 0;
    VEC_EACH (step, series->items) {
        uint64_t start_ns = capture_own_ns(part->capture, step->start_ns),
                 end_ns = start_ns + step_ns(step);
        if (stretches_overlap_ns(&gaps, start_ns - 1, end_ns))
            series->has_gaps = true;
        else if (pauses_recorded_ns(&part->totals.pauses, part->catalog, series->track, start_ns,
                                    end_ns) == step_ns(step))
            series->items.items[kept++] = *step;
    }
    series->items.count = kept;
    if (series->has_gaps)
        series->median_ns = median_ns(series);
    VEC_FREE(gaps);
}

// The time before that step, or behind the last, if it hides steps.
static uint64_t hiding_ns(const struct step_series *series, const stretch_vec *gaps, size_t index)
{
    const struct profile_part *part = series->part;
    const struct track_item *track = track_at(part->catalog, series->track);
    const struct step_times *steps = series->items.items;
    uint64_t from_ns = index ? capture_own_ns(part->capture, steps[index - 1].end_ns)
                             : MAX(track->start_ns, part->filter->from_ns),
             to_ns = index < series->items.count
                         ? capture_own_ns(part->capture, steps[index].start_ns)
                         : MIN(track->end_ns ? track->end_ns : part->capture->end_ns,
                               part->filter->to_ns);
    return stretches_overlap_ns(gaps, from_ns, to_ns) ? to_ns - from_ns : 0;
}

// The totals tell how many steps the gaps hide, except for a collective, which has other calls too.
static void number_steps(struct step_series *series, const struct marker *marker)
{
    stretch_vec gaps = unmarked_times(series->capture, marker->kind);
    size_t count = series->items.count;
    uint64_t all_ns = 0, before_ns = 0,
             hidden =
                 excess(marker->calls, count * series->per_item + (marker->kind != MARKER_REGION));
    for (size_t i = 0; i <= count; i++)
        all_ns += hiding_ns(series, &gaps, i);
    double per_ns = marker->kind == MARKER_COLLECTIVE
                        ? (double)series->per_item / (double)MAX(series->median_ns, 1)
                        : (double)hidden / (double)MAX(all_ns, 1);
    for (size_t i = 0; i < count; i++) {
        before_ns += hiding_ns(series, &gaps, i);
        series->items.items[i].number =
            i * series->per_item + 1 + (uint64_t)((double)before_ns * per_ns + 0.5);
    }
    series->has_gaps |= all_ns > 0;
    VEC_FREE(gaps);
}

void step_series_find(struct step_series *series, const struct profile *profile)
{
    struct marker marker = choose_marker(profile);
    *series = (struct step_series){.part = marker.part, .track = marker.track};
    if (!marker.kind)
        return;
    struct reading reading = {.profile = profile, .marker = &marker};
    const struct filter *filter = marker.part->filter;
    double bytes = (double)map_get(&marker.part->capture->event_bytes, marker.track) *
                   capture_share_between(marker.part->capture, filter->from_ns, filter->to_ns);
    series->capture = bytes / MOST_READ_BUDGETS <= (double)profile->settings->read_budget
                          ? marker.part->capture
                          : excerpt_capture(profile, marker.part);
    read_marks(&reading, series);
    if (marker.kind == MARKER_COLLECTIVE)
        find_rounds(series, &reading);
    else if (reading.sites.count && marker.kind == MARKER_REGION)
        take_regions(series, reading.sites.items);
    else if (reading.sites.count)
        take_rounds(series, reading.sites.items, 1);
    drop_interrupted(series, marker.kind);
    if (series->items.count)
        number_steps(series, &marker);
    VEC_EACH (calls, reading.sites)
        VEC_FREE(calls->items);
    VEC_FREE(reading.sites);
    map_free(&reading.site_numbers);
}

struct error *steps_check_choice(const struct profile *profile)
{
    if (!*profile->settings->steps || choose_marker(profile).kind)
        return NULL;
    return error_usage("--steps: no region, traced function, progress point or collective of this "
                       "run is named '%s'; --view functions lists them",
                       profile->settings->steps);
}
