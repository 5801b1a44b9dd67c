#include "analysis/summaries/io_times.h"

#include "analysis/summaries/excerpt.h"
#include "base/busy_intervals.h"

// With more, the shortest gaps are closed. This keeps a capture's intervals within 32 MB.
#define MOST_INTERVALS ((size_t)1 << 20)
// The overhead cap lets a busy thread make a slice far more often than this.
#define BURST_GAP_NS (2 * NS_PER_MS)
// Less is the rounding of clocks.
#define LEAST_UNSLICED_SHARE 0.01

// The transfers, or the other calls, of one process on one path.
struct file_calls {
    busy_interval_vec intervals;
    uint64_t total_ns; // of all calls, with or without a slice
    uint64_t threads;
    uint64_t unplaced_ns; // that the intervals do not hold
};

typedef VEC(struct file_calls) file_calls_vec;

struct part_times {
    bool is_placed;           // the calls without a slice are
    struct map is_concurrent; // by process
    struct map index;
    file_calls_vec files;
};

struct io_times {
    const struct profile_part *first_part;
    bool is_read;
    VEC(struct part_times) parts;
};

struct open_call {
    uint64_t function, start_ns, queued_ns, paths[2];
};

// The accumulator of one share of a pass.
struct reading {
    const struct catalog *catalog;
    const struct filter *filter;
    const struct map *index;
    file_calls_vec files;
    uint8_t *calls;         // for each function
    struct open_call *open; // for each track
    struct map seen_threads;
    size_t intervals;
    uint64_t least_gap_ns;
};

static uint64_t time_of(const struct file_item *item, enum io_calls calls)
{
    return calls == IO_METADATA ? item->values[FILE_METADATA_TIME]
                                : item->values[FILE_READ_TIME] + item->values[FILE_WRITE_TIME];
}

static struct busy_interval period_of(const struct io_member *member, enum io_calls calls)
{
    const uint64_t *ends =
        member->item->values + (calls == IO_METADATA ? FILE_METADATA_PERIOD : FILE_TRANSFER_PERIOD);
    uint64_t start_ns = capture_run_ns(member->part->capture, ends[0]);
    return (struct busy_interval){.start_ns = start_ns,
                                  .end_ns = start_ns + excess(ends[1], ends[0])};
}

static uint64_t calls_key(uint64_t process, uint64_t path, enum io_calls calls)
{
    return key_pair(2 * process + (calls == IO_METADATA), path);
}

static unsigned calls_of(const struct catalog *catalog, const struct function_item *function)
{
    const char *name = catalog_text(catalog, function->name);
    // Streams open and close through the calls below them, which have slices too.
    if (!text_equal(catalog_text(catalog, function->source), SOURCE_IO) ||
        text_equal(name, "fopen") || text_equal(name, "fclose"))
        return 0;
    static const char *const transfers[] = {
        "read",        "pread",        "readv",  "preadv",   "preadv2",
        "queued read", "write",        "pwrite", "writev",   "pwritev",
        "pwritev2",    "queued write", "splice", "sendfile", "copy_file_range"};
    bool transfers_data = strstr(name, "sync");
    for (size_t i = 0; i < COUNT_OF(transfers); i++)
        transfers_data |= text_equal(name, transfers[i]);
    return transfers_data ? IO_TRANSFERS : IO_METADATA;
}

static int start_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct busy_interval *)a)->start_ns,
                    ((const struct busy_interval *)b)->start_ns);
}

static void join(busy_interval_vec *intervals, uint64_t gap_ns)
{
    VEC_SORT(*intervals, start_order);
    size_t kept = 0;
    VEC_EACH (interval, *intervals) {
        struct busy_interval *last = kept ? &intervals->items[kept - 1] : NULL;
        if (!last || excess(interval->start_ns, last->end_ns) > gap_ns) {
            intervals->items[kept++] = *interval;
            continue;
        }
        last->end_ns = MAX(last->end_ns, interval->end_ns);
        last->busy_ns += interval->busy_ns;
    }
    intervals->count = kept;
}

// Only what lies beyond each file's first interval is counted, and can be joined.
static void keep_bounded(struct reading *work)
{
    size_t most = MAX(MOST_INTERVALS, work->files.count);
    if (work->intervals < most)
        return;
    for (;; work->least_gap_ns = 2 * work->least_gap_ns + NS_PER_US) {
        work->intervals = 0;
        VEC_EACH (file, work->files) {
            join(&file->intervals, work->least_gap_ns);
            work->intervals += excess(file->intervals.count, 1);
        }
        if (work->intervals <= most / 2)
            return;
    }
}

static void add_call(struct reading *work, const struct event *end, uint64_t path,
                     struct busy_interval interval)
{
    uint64_t index = map_get(work->index, calls_key(track_at(work->catalog, end->track)->parent,
                                                    path, work->calls[end->id]));
    const struct filter *filter = work->filter;
    if (!index ||
        (filter->narrows_tallies && (end->ns < filter->from_ns || end->ns > filter->to_ns)))
        return;
    struct file_calls *file = &work->files.items[index - 1];
    if (!map_get(&work->seen_threads, key_pair(index, end->track))) {
        map_put(&work->seen_threads, key_pair(index, end->track), 1);
        file->threads++;
    }
    work->intervals += file->intervals.count > 0;
    VEC_PUSH(file->intervals, interval);
    keep_bounded(work);
}

static void take_event(void *context, const struct event *event)
{
    struct reading *work = context;
    if ((event->kind != EVENT_BEGIN && event->kind != EVENT_END) || !work->calls[event->id])
        return;
    struct open_call *call = &work->open[event->track];
    if (event->kind == EVENT_BEGIN) {
        *call = (struct open_call){.function = event->id, .start_ns = event->ns};
        struct argument argument;
        for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
            if (argument.name > work->catalog->strings.texts.count)
                continue;
            const char *name = catalog_text(work->catalog, argument.name);
            if (text_equal(name, ARG_PATH))
                call->paths[0] = argument.value;
            else if (text_equal(name, ARG_NEW_PATH) && work->calls[event->id] == IO_TRANSFERS)
                call->paths[1] = argument.value;
            else if (text_equal(name, "duration_ns"))
                call->queued_ns = argument.value;
        }
    } else if (call->function == event->id) {
        uint64_t start_ns = excess(call->start_ns, call->queued_ns);
        // The two files of a copy share its time.
        struct busy_interval interval = {.start_ns = start_ns,
                                         .end_ns = event->ns,
                                         .busy_ns = excess(event->ns, start_ns) /
                                                    (call->paths[1] ? 2 : 1)};
        for (size_t i = 0; i < COUNT_OF(call->paths) && call->paths[i]; i++)
            add_call(work, event, call->paths[i], interval);
    }
}

static uint64_t room_ns(const struct file_calls *file, const struct busy_interval *interval)
{
    return excess((interval->end_ns - interval->start_ns) * file->threads, interval->busy_ns);
}

static void place_unsliced(struct file_calls *file, bool has_all_slices)
{
    uint64_t sliced_ns = 0, all_room_ns = 0;
    VEC_EACH (interval, file->intervals)
        sliced_ns += interval->busy_ns;
    uint64_t unsliced_ns = excess(file->total_ns, sliced_ns);
    if ((double)unsliced_ns <= LEAST_UNSLICED_SHARE * (double)file->total_ns)
        return;
    join(&file->intervals, BURST_GAP_NS);
    VEC_EACH (interval, file->intervals)
        all_room_ns += room_ns(file, interval);
    uint64_t placed_ns = has_all_slices ? MIN(unsliced_ns, all_room_ns) : 0;
    VEC_EACH (interval, file->intervals)
        interval->busy_ns +=
            (uint64_t)((__uint128_t)placed_ns * room_ns(file, interval) / MAX(all_room_ns, 1));
    file->unplaced_ns = unsliced_ns - placed_ns;
}

static void list_files(struct part_times *times, const struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    for (uint32_t id = 1; id < file_count(catalog); id++) {
        const struct file_item *item = file_at(catalog, id);
        for (enum io_calls calls = IO_TRANSFERS; calls <= IO_METADATA; calls++) {
            uint64_t key = calls_key(item->track, item->path, calls);
            if (!time_of(item, calls))
                continue;
            if (!map_get(&times->index, key)) {
                VEC_ADD(times->files);
                map_put(&times->index, key, times->files.count);
            }
            times->files.items[map_get(&times->index, key) - 1].total_ns += time_of(item, calls);
        }
    }
}

static struct event_sink reading_begin(void *context, size_t capture)
{
    const struct io_times *all = context;
    const struct part_times *times = &all->parts.items[capture];
    const struct catalog *catalog = all->first_part[capture].catalog;
    if (!times->files.count)
        return (struct event_sink){0};
    struct reading *work = NEW(struct reading);
    *work = (struct reading){.catalog = catalog,
                             .filter = all->first_part[capture].filter,
                             .index = &times->index,
                             .files = {.items = NEW_ARRAY(struct file_calls, times->files.count),
                                       .count = times->files.count},
                             .calls = NEW_ARRAY(uint8_t, function_count(catalog)),
                             .open = NEW_ARRAY(struct open_call, track_count(catalog))};
    for (uint32_t id = 1; id < function_count(catalog); id++)
        work->calls[id] = (uint8_t)calls_of(catalog, function_at(catalog, id));
    return (struct event_sink){.take = take_event, .context = work};
}

static void reading_end(void *context, size_t capture, void *accumulator)
{
    SCOPED_MEMORY struct reading *work = accumulator;
    struct reading merged = {.files = ((struct io_times *)context)->parts.items[capture].files};
    for (size_t i = 0; i < merged.files.count; i++) {
        struct file_calls *sum = &merged.files.items[i], *file = &work->files.items[i];
        sum->threads += file->threads;
        if (!sum->intervals.count) {
            sum->intervals = file->intervals;
        } else {
            VEC_EACH (interval, file->intervals)
                VEC_PUSH(sum->intervals, *interval);
            VEC_FREE(file->intervals);
        }
        merged.intervals += excess(sum->intervals.count, 1);
    }
    keep_bounded(&merged);
    VEC_FREE(work->files);
    map_free(&work->seen_threads);
    free(work->calls);
    free(work->open);
}

// Those with several threads, or with queued requests.
static void find_concurrent(struct map *is_concurrent, const struct catalog *catalog)
{
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        if (track->kind == TRACK_THREAD && track->tid != track->pid)
            map_put(is_concurrent, track->parent, 1);
    }
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *site = tally_at(catalog, id);
        if (site->kind == TALLY_IO_SITE &&
            (site->values[SITE_QUEUED_READ_BYTES] || site->values[SITE_QUEUED_WRITTEN_BYTES]))
            map_put(is_concurrent, site->track, 1);
    }
}

static void io_times_free(void *cached)
{
    struct io_times *times = cached;
    VEC_EACH (part, times->parts) {
        VEC_EACH (file, part->files)
            VEC_FREE(file->intervals);
        VEC_FREE(part->files);
        map_free(&part->index);
        map_free(&part->is_concurrent);
    }
    VEC_FREE(times->parts);
    free(times);
}

static struct io_times *all_times(const struct profile *profile)
{
    struct io_times *times = profile_cached(profile, CACHED_IO_TIMES);
    if (!times) {
        times = profile_keep(profile, CACHED_IO_TIMES, NEW(struct io_times), io_times_free);
        times->first_part = profile->parts.items;
        VEC_EACH (each, profile->parts)
            find_concurrent(&VEC_ADD(times->parts)->is_concurrent, each->catalog);
    }
    return times;
}

static struct part_times *times_of(const struct profile *profile, const struct profile_part *part)
{
    return &all_times(profile)->parts.items[part - profile->parts.items];
}

struct pass_consumer io_times_consumer(const struct profile *profile)
{
    struct io_times *times = all_times(profile);
    size_t sequences = 0; // of calls that can overlap with the others
    VEC_EACH (part, profile->parts) {
        sequences += times_of(profile, part)->is_concurrent.count;
        for (uint32_t id = 1; id < track_count(part->catalog); id++)
            sequences += track_at(part->catalog, id)->kind == TRACK_PROCESS;
    }
    VEC_EACH (part, profile->parts)
        if (sequences > 1)
            list_files(times_of(profile, part), part);
    times->is_read = true;
    return (struct pass_consumer){.begin = reading_begin, .end = reading_end, .context = times};
}

static const struct part_times *read_times_of(const struct profile *profile,
                                              const struct profile_part *part)
{
    if (!all_times(profile)->is_read) {
        struct pass_consumer consumer = io_times_consumer(profile);
        // The events are to be of the same time as the files' totals.
        SCOPED(excerpt_free) struct excerpt whole = {0};
        if (!part->filter->narrows_tallies)
            excerpt_init(&whole, &profile->run, NULL, profile->settings->read_budget);
        run_pass(part->filter->narrows_tallies ? &profile_excerpt(profile)->run : &whole.run,
                 (struct pass){.consumers = &consumer, .consumer_count = 1});
    }
    struct part_times *times = times_of(profile, part);
    if (!times->is_placed)
        VEC_EACH (file, times->files)
            place_unsliced(file, !fact_value(part->catalog, FACT_KEPT_FROM_NS));
    times->is_placed = true;
    return times;
}

// Returns the time that fits in no interval: older captures lack a file's first and last call.
static uint64_t add_intervals(busy_interval_vec *all, const struct profile *profile,
                              const struct io_member *member, enum io_calls calls)
{
    if (!time_of(member->item, calls))
        return 0;
    const struct part_times *times = read_times_of(profile, member->part);
    uint64_t index =
        map_get(&times->index, calls_key(member->item->track, member->item->path, calls));
    if (!index)
        return time_of(member->item, calls);
    const struct file_calls *file = &times->files.items[index - 1];
    // After an exec, a process has a second item for the same path.
    double share = (double)time_of(member->item, calls) / (double)MAX(file->total_ns, 1);
    VEC_EACH (interval, file->intervals) {
        uint64_t start_ns = capture_run_ns(member->part->capture, interval->start_ns);
        VEC_PUSH(*all, {.start_ns = start_ns,
                        .end_ns = start_ns + (interval->end_ns - interval->start_ns),
                        .busy_ns = (uint64_t)(share * (double)interval->busy_ns)});
    }
    struct busy_interval period = period_of(member, calls);
    period.busy_ns = (uint64_t)(share * (double)file->unplaced_ns);
    VEC_PUSH(*all, period);
    return period.end_ns > period.start_ns ? 0 : period.busy_ns;
}

uint64_t io_covered_ns(const struct profile *profile, const io_member_vec *members, unsigned calls)
{
    uint64_t sum_ns = 0, covered_ns = 0;
    bool may_overlap = false;
    VEC_EACH (member, *members) {
        for (enum io_calls kind = IO_TRANSFERS; kind <= IO_METADATA; kind++)
            sum_ns += calls & kind ? time_of(member->item, kind) : 0;
        may_overlap |=
            member->part != members->items->part ||
            member->item->track != members->items->item->track ||
            map_get(&times_of(profile, member->part)->is_concurrent, member->item->track);
    }
    if (!may_overlap || !sum_ns)
        return sum_ns;
    busy_interval_vec intervals = {0};
    VEC_EACH (member, *members)
        for (enum io_calls kind = IO_TRANSFERS; kind <= IO_METADATA; kind++)
            covered_ns += calls & kind ? add_intervals(&intervals, profile, member, kind) : 0;
    covered_ns += busy_intervals_covered_ns(&intervals);
    VEC_FREE(intervals);
    return MIN(covered_ns, sum_ns);
}

double io_turns(const io_member_vec *members, unsigned calls)
{
    SCOPED(map_free) struct map index = {0};
    busy_interval_vec periods = {0}; // one for each process
    uint64_t longest_ns = 0;
    VEC_EACH (member, *members) {
        struct busy_interval period =
            period_of(member, calls & IO_TRANSFERS ? IO_TRANSFERS : IO_METADATA);
        uint64_t process = (uintptr_t)track_at(member->part->catalog, member->item->track);
        if (period.end_ns <= period.start_ns)
            continue;
        if (!map_get(&index, process)) {
            VEC_PUSH(periods, period);
            map_put(&index, process, periods.count);
        }
        struct busy_interval *whole = &periods.items[map_get(&index, process) - 1];
        whole->start_ns = MIN(whole->start_ns, period.start_ns);
        whole->end_ns = MAX(whole->end_ns, period.end_ns);
        whole->busy_ns = whole->end_ns - whole->start_ns;
        longest_ns = MAX(longest_ns, whole->busy_ns);
    }
    double turns =
        longest_ns ? (double)busy_intervals_covered_ns(&periods) / (double)longest_ns : 1;
    VEC_FREE(periods);
    return turns;
}
