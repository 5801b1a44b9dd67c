#include "analysis/waits/clocks.h"

#include "analysis/nccl/kernels.h"
#include "analysis/summaries/excerpt.h"
#include "analysis/waits/mpi_matching.h"

// Each period has one correction for each node. Clocks drift by microseconds in the shortest.
#define MAX_PERIODS 256
#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
// Bounds the memory where thousands of nodes all talk to each other.
#define MAX_BOUNDS (4 * 1024 * 1024)
// Constraints that contradict each other never settle.
#define MAX_ROUNDS 100
// A correction beyond this puts events into the wrong period.
#define ROUGH_NS NS_PER_MS
// As much as a report reads by default, so that it mostly reads the very stretches that are
// aligned.
#define READ_BYTES 32000000

// Clocks are set so that every message takes at least one of these times: the longest possible.
static const int64_t latencies_ns[] = {16000, 4000, 1000, 250, 20};

// The correction of `after` must exceed that of `before` by at least this much.
struct constraint {
    uint32_t before, after;
    int64_t least_ns;
};

struct period {
    VEC(struct constraint) bounds;
    struct map index;
};

struct aligning {
    uint64_t start_ns, period_ns;
    size_t period_count;
    struct period periods[MAX_PERIODS];
};

static void take_order(void *context, struct rank_time before, struct rank_time after)
{
    struct aligning *work = context;
    struct period *period = &work->periods[MIN(excess(before.ns, work->start_ns) / work->period_ns,
                                               work->period_count - 1)];
    int64_t least_ns = (int64_t)(before.ns - after.ns);
    uint64_t key = key_pair(before.capture, after.capture), place = map_get(&period->index, key);
    if (place) {
        struct constraint *bound = &period->bounds.items[place - 1];
        bound->least_ns = MAX(bound->least_ns, least_ns);
    } else if (period->bounds.count < MAX_BOUNDS / work->period_count) {
        VEC_PUSH(period->bounds,
                 {.before = before.capture, .after = after.capture, .least_ns = least_ns});
        map_put(&period->index, key, period->bounds.count);
    }
}

// Moves clocks only forward, or only back, until all bounds hold. False if they never do.
static bool relax(const struct period *period, int64_t latency_ns, int64_t *corrections,
                  bool forward)
{
    bool changed = true;
    for (int round = 0; changed && round < MAX_ROUNDS; round++) {
        changed = false;
        VEC_EACH (bound, period->bounds) {
            int64_t lack_ns = (int64_t)((uint64_t)corrections[bound->before] -
                                        (uint64_t)corrections[bound->after] +
                                        (uint64_t)bound->least_ns + (uint64_t)latency_ns);
            int64_t *moved = &corrections[forward ? bound->after : bound->before];
            if (lack_ns > 0)
                *moved = (int64_t)((uint64_t)*moved +
                                   (forward ? (uint64_t)lack_ns : -(uint64_t)lack_ns));
            changed |= lack_ns > 0;
        }
    }
    return !changed;
}

// Takes the mean of the latest and the earliest solution, which also meets the linear constraints.
// `latency` is the index of the first latency to try, and becomes that of the one used.
static void solve(const struct period *period, size_t *latency, int64_t *corrections, size_t count)
{
    SCOPED_MEMORY int64_t *later = NEW_ARRAY(int64_t, count), *earlier = NEW_ARRAY(int64_t, count);
    memcpy(earlier, corrections, count * sizeof *earlier);
    for (;; ++*latency) {
        memcpy(later, corrections, count * sizeof *later);
        if (relax(period, latencies_ns[*latency], later, true) ||
            *latency + 1 == COUNT_OF(latencies_ns))
            break;
    }
    relax(period, latencies_ns[*latency], earlier, false);
    for (size_t i = 0; i < count; i++)
        corrections[i] = (later[i] / 4 + earlier[i] / 4 - later[0] / 4 - earlier[0] / 4) * 2;
}

static void divide(const capture_vec *run, size_t most_periods, struct aligning *work)
{
    uint64_t end_ns = 0;
    work->start_ns = UINT64_MAX;
    VEC_EACH (capture, *run) {
        work->start_ns = MIN(work->start_ns, capture->start_ns + capture->shift_ns);
        end_ns = MAX(end_ns, capture->end_ns + capture->shift_ns);
    }
    uint64_t length_ns = excess(end_ns, work->start_ns);
    work->period_count = 1 + MIN(length_ns / SHORTEST_PERIOD_NS, most_periods - 1);
    work->period_ns = MAX(length_ns / MAX(work->period_count, 1), 1);
}

// Gives the largest correction.
static uint64_t find_corrections(capture_vec *run, size_t most_periods)
{
    SCOPED_MEMORY struct aligning *work = NEW(struct aligning);
    SCOPED_MEMORY int64_t *corrections = NEW_ARRAY(int64_t, run->count);
    VEC_EACH (capture, *run)
        capture->corrections.count = 0;
    divide(run, most_periods, work);
    struct run captures = run_of(run);
    SCOPED(excerpt_free) struct excerpt excerpt;
    excerpt_init(&excerpt, &captures, NULL, READ_BYTES);
    mpi_match(&excerpt.run, (struct match_sink){.order = take_order, .context = work});
    nccl_tell_order(&excerpt.run, take_order, work);
    uint64_t largest_ns = 0;
    for (size_t s = 0, latency = 0; s < work->period_count; s++) {
        struct period *period = &work->periods[s];
        solve(period, &latency, corrections, run->count);
        for (size_t i = 0; i < run->count && period->bounds.count; i++) {
            struct capture *capture = &run->items[i];
            uint64_t from_ns = work->start_ns + s * work->period_ns - capture->shift_ns;
            if (!capture->corrections.count || VEC_LAST(capture->corrections).ns != corrections[i])
                VEC_PUSH(capture->corrections, {.from_ns = capture->corrections.count ? from_ns : 0,
                                                .ns = corrections[i]});
            largest_ns = MAX(largest_ns, corrections[i] < 0 ? -(uint64_t)corrections[i]
                                                            : (uint64_t)corrections[i]);
        }
        VEC_FREE(period->bounds);
        map_free(&period->index);
    }
    return largest_ns;
}

// Leaves only the drift in the corrections.
static void shift_by_corrections(capture_vec *run)
{
    VEC_EACH (capture, *run) {
        uint64_t first_ns =
            capture->corrections.count ? (uint64_t)capture->corrections.items[0].ns : 0;
        capture->shift_ns += first_ns;
        VEC_EACH (correction, capture->corrections)
            correction->ns = (int64_t)((uint64_t)correction->ns - first_ns);
    }
}

void clocks_align(capture_vec *run)
{
    size_t with_ranks = 0;
    VEC_EACH (capture, *run)
        with_ranks += capture_has_ranks(capture) || capture_has_nccl(capture);
    if (with_ranks < 2)
        return;
    if (find_corrections(run, MAX_PERIODS) > ROUGH_NS) {
        find_corrections(run, 1);
        shift_by_corrections(run);
        find_corrections(run, MAX_PERIODS);
    }
    shift_by_corrections(run);
}
