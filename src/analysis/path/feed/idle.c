// Tells time that a thread had to spare from sleep that the run depends on.
//
// A sleep is work, but the path would explain nothing if it followed a launcher that polls for its
// children, or a main thread that sleeps while others work. Such time becomes an idle wait, for the
// track that was most likely meant.
#include "analysis/path/feed/relations.h"

#include "analysis/summaries/attribution.h"

// Sleeps belong to one lull while the work between them is below a tenth of the longer one, or
// takes no more than a wake-up does.
#define LULL_WORK_PERCENT 10
#define WAKE_UP_NS (200 * NS_PER_US)
// A main thread that wakes others more often than this for each thread hands out work.
#define MOST_WAKES_EACH 2

struct timed_sample {
    uint64_t ns;
    uint64_t cpu_ns;
    uint32_t track;
};

struct search {
    struct feed *feed;
    struct graph_track *tracks;
    struct relations *relations;
    VEC(struct timed_sample) samples; // of all tracks, when first needed
    uint64_t *cpu_ns;                 // by track, for a moment
    size_t thread_count;
};

// Quiet intervals with next to nothing between them, from `first` up to `end`.
struct lull {
    uint32_t track;
    const struct interval *first, *end;
    uint64_t start_ns, end_ns, last_ns; // the last is the length of the longer of its last two
    size_t count;
    bool has_sleep;
};

static uint32_t function_of(const struct search *search, uint32_t track, uint64_t stack)
{
    return user_function_of_site(search->feed->graph->profile, search->tracks[track].part, stack);
}

static bool adjoins(const struct search *search, uint32_t track, const struct interval *before,
                    const struct interval *after)
{
    const edge_vec *releases = &search->relations[track].releases;
    return after->start_ns - before->end_ns <=
               MAX(length_ns(before), length_ns(after)) / 100 * LULL_WORK_PERCENT +
                   stretches_in_graph(&search->feed->graph->stretches, before->end_ns,
                                      WAKE_UP_NS) &&
           VEC_RANK(*releases, ns, before->start_ns) == VEC_RANK(*releases, ns, after->start_ns);
}

static struct lull lull_from(const struct search *search, uint32_t track,
                             const struct interval *first, const struct interval *limit)
{
    struct lull lull = {.track = track, .first = first, .start_ns = first->start_ns};
    const struct interval *last = first;
    for (const struct interval *next = first; next < limit; next++) {
        if (is_lock(next))
            continue;
        if (next > first && (!is_quiet(next) || !adjoins(search, track, last, next)))
            break;
        lull.last_ns = MAX(length_ns(last), length_ns(next));
        lull.has_sleep |= next->kind == WAIT_SLEEP;
        lull.count++;
        last = next;
    }
    lull.end = last + 1;
    lull.end_ns = last->end_ns;
    return lull;
}

static bool is_of_rank(const struct search *search, uint32_t track)
{
    return search->tracks[search->tracks[track].process].item->ranks;
}

// A launcher of ranks has nothing else to sleep for, however seldom it looks.
static bool may_wait_for(const struct search *search, const struct lull *lull, uint32_t ended)
{
    return !lull->has_sleep || lull->count >= LEAST_POLLS ||
           (is_of_rank(search, ended) && !is_of_rank(search, lull->track));
}

// A child or a thread of its own ended as the lull did.
static struct edge find_ended(struct search *search, const struct lull *lull)
{
    struct edge found = {0};
    const uint32_t owners[] = {lull->track, search->tracks[lull->track].process};
    uint64_t slack_ns = lull->has_sleep ? 2 * lull->last_ns
                                        : MAX(lull->last_ns, (lull->end_ns - lull->start_ns) / 10);
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        const edge_vec *ends = &search->relations[owners[i]].ends;
        size_t rank = VEC_RANK(*ends, ns, lull->end_ns);
        if (rank && ends->items[rank - 1].ns > MAX(found.ns, lull->start_ns) &&
            ends->items[rank - 1].ns + slack_ns >= lull->end_ns &&
            may_wait_for(search, lull, ends->items[rank - 1].other))
            found = ends->items[rank - 1];
    }
    // Threads that sleep in the same function are peers, and that is their work.
    bool is_peer = found.other && lull->has_sleep &&
                   hottest_function(search->feed, search->relations, found.other) ==
                       function_of(search, lull->track, lull->end[-1].stack);
    return is_peer ? (struct edge){0} : found;
}

static bool descends_from(const struct search *search, uint32_t track, uint32_t process)
{
    // A damaged capture may have creators in a circle.
    for (unsigned depth = 0; track && depth < 64;
         depth++, track = search->feed->tracks[track].creator)
        if (search->tracks[track].process == process)
            return true;
    return false;
}

static bool supervises(const struct search *search, const struct lull *lull)
{
    const struct feed *feed = search->feed;
    const struct graph_track *track = &search->tracks[lull->track];
    const struct relations *relations = &search->relations[lull->track];
    if (!track_is_main(track) || is_of_rank(search, lull->track) ||
        !is_share(relations->quiet_ns, MOSTLY_PERCENT, life_ns(track)))
        return false;
    bool serves = feed->is_open_ended && !lull->has_sleep &&
                  search->tracks[feed->graph->last_track].process == track->process;
    return serves || relations->releases.count <= (1 + MOST_WAKES_EACH) * search->thread_count;
}

// Of the tracks below a supervisor, the one that used most CPU time, and the end of its work.
static struct edge find_busiest(struct search *search, const struct lull *lull)
{
    const struct feed *feed = search->feed;
    if (!supervises(search, lull))
        return (struct edge){0};
    if (!search->cpu_ns) {
        search->cpu_ns = NEW_ARRAY(uint64_t, feed->graph->tracks.count);
        for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
            VEC_EACH (sample, feed->tracks[i].samples)
                VEC_PUSH(search->samples, {.ns = sample->ns, .track = i, .cpu_ns = sample->cpu_ns});
        VEC_SORT(search->samples, number_order);
    }
    size_t first = VEC_RANK(search->samples, ns, lull->start_ns),
           end = VEC_RANK(search->samples, ns, lull->end_ns);
    for (size_t i = first; i < end; i++)
        search->cpu_ns[search->samples.items[i].track] += search->samples.items[i].cpu_ns;
    uint32_t busiest = 0;
    uint64_t most_ns = 0, all_ns = 0;
    for (size_t i = first; i < end; i++) {
        uint32_t track = search->samples.items[i].track;
        uint64_t ns = search->cpu_ns[track];
        search->cpu_ns[track] = 0;
        if (!ns || track == lull->track ||
            !descends_from(search, track, search->tracks[lull->track].process))
            continue;
        all_ns += ns;
        busiest = ns > most_ns || (ns == most_ns && track < busiest) ? track : busiest;
        most_ns = MAX(most_ns, ns);
    }
    if (!busiest ||
        !is_share(all_ns << feed->level, HOUSEKEEPING_PERCENT, lull->end_ns - lull->start_ns))
        return (struct edge){0};
    uint64_t until_ns = MIN(lull->end_ns, search->tracks[busiest].end_ns);
    const interval_vec *intervals = &feed->tracks[busiest].intervals;
    size_t rank = VEC_RANK(*intervals, start_ns, until_ns);
    if (rank && intervals->items[rank - 1].end_ns >= until_ns)
        until_ns = intervals->items[rank - 1].start_ns;
    search->relations[lull->track].is_supervisor = true;
    return (struct edge){.ns = until_ns, .other = busiest};
}

// NULL unless the lull is the timeouts of a loop whose last round was woken.
static const struct interval *find_last_round(const struct search *search, const struct lull *lull,
                                              const struct interval *limit)
{
    const struct interval *next = lull->end;
    while (next < limit && is_lock(next))
        next++;
    return !lull->has_sleep && next < limit && next->role == INTERVAL_WAIT && is_real_wait(next) &&
                   next->stack == lull->first->stack &&
                   adjoins(search, lull->track, &lull->end[-1], next)
               ? next
               : NULL;
}

// Gives the first interval after those that it has added to the row.
static const struct interval *take_lull(struct search *search, const struct lull *lull,
                                        const struct interval *limit, interval_vec *row)
{
    const struct interval *woken = find_last_round(search, lull, limit);
    if (woken) {
        VEC_PUSH(*row, *woken);
        VEC_LAST(*row).start_ns = lull->start_ns;
        return woken + 1;
    }
    struct edge waker = find_ended(search, lull);
    search->relations[waker.other].is_joined = true;
    if (!waker.other)
        waker = find_busiest(search, lull);
    if (waker.other) {
        uint32_t process = search->tracks[lull->track].process;
        search->relations[process].is_launcher |= search->tracks[waker.other].process != process &&
                                                  track_is_main(&search->tracks[lull->track]);
        VEC_PUSH(*row, {.start_ns = lull->start_ns,
                        .end_ns = lull->end_ns,
                        .waker_ns = waker.ns,
                        .object = lull->end[-1].object,
                        .waker = waker.other,
                        .stack = lull->end[-1].stack,
                        .role = INTERVAL_WAIT,
                        .kind = lull->end[-1].kind,
                        .is_idle = true,
                        .is_inferred = true});
        return lull->end;
    }
    for (const struct interval *interval = lull->first; interval < lull->end; interval++) {
        VEC_PUSH(*row, *interval);
        VEC_LAST(*row).is_idle = interval->is_unfinished && interval->role == INTERVAL_WAIT;
    }
    return lull->end;
}

static void replace_lulls(struct search *search, uint32_t track)
{
    interval_vec *intervals = &search->feed->tracks[track].intervals, row = {0};
    const struct interval *next = intervals->items, *limit = next + intervals->count;
    while (next < limit) {
        if (is_quiet(next)) {
            struct lull lull = lull_from(search, track, next, limit);
            next = take_lull(search, &lull, limit, &row);
        } else {
            VEC_PUSH(row, *next++);
        }
    }
    VEC_FREE(*intervals);
    *intervals = row;
}

void replace_idle_time(struct feed *feed, struct relations *relations)
{
    struct search search = {
        .feed = feed, .tracks = feed->graph->tracks.items, .relations = relations};
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
        search.thread_count += feed_wants(feed, i);
    for (uint32_t i = 1; i < feed->graph->tracks.count; i++)
        if (relations[i].quiet_ns)
            replace_lulls(&search, i);
    VEC_FREE(search.samples);
    free(search.cpu_ns);
}
