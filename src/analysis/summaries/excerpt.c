#include "analysis/summaries/excerpt.h"

#include <math.h>

#include "analysis/summaries/recorded_time.h"
#include "capture/detail/gaps.h"

// With more windows they get shorter than a program's steps. With fewer, a phase of the run is
// measured less exactly than to 3 points. But each costs every node the reading of an epoch.
#define MOST_WINDOWS 32
#define LEAST_WINDOWS 8
#define MOST_WINDOWS_OF_ALL_NODES 128
// The start and the end are like no other time, so each gets such a part, and stands for itself.
#define EDGE_PARTS 16
// The budget counts once for so many ranks, so that each rank has several steps in a window.
#define RANKS_PER_BUDGET 256
#define MOST_BUDGETS 16
// MPI's calls are matched and drawn one by one, which takes five times as long as other events do.
#define LEAST_BUDGETS 0.2
// A stretch that is this much longer than the one across a gap was not kept as a sample of it.
#define LONGER_THAN_SAMPLE 8

enum piece_kind { PIECE_SAMPLE, PIECE_CHOSEN, PIECE_GAP };

struct piece {
    struct excerpt_piece time;
    enum piece_kind kind;
};

typedef VEC(struct piece) piece_vec;

static uint64_t length_ns(const struct excerpt_piece *piece)
{
    return piece->end_ns - piece->start_ns;
}

static uint64_t scaled(uint64_t ns, uint64_t numerator, uint64_t denominator)
{
    return (uint64_t)((__uint128_t)ns * numerator / MAX(denominator, 1));
}

static void add_of_all_nodes(stretch_vec *all, const struct run *run, enum detail_kind kind)
{
    VEC_EACH (capture, *run) {
        stretch_vec own = capture_gaps(capture, kind);
        VEC_EACH (gap, own)
            VEC_PUSH(*all, {.start_ns = capture_run_ns(capture, gap->start_ns),
                            .end_ns = capture_run_ns(capture, gap->end_ns)});
        VEC_FREE(own);
    }
    stretches_unite(all);
}

// Whether one holds that moment. Lowers `until_ns` to where that changes.
static bool lies_in(const stretch_vec *stretches, uint64_t ns, uint64_t *until_ns)
{
    size_t rank = VEC_RANK(*stretches, end_ns, ns);
    if (rank == stretches->count)
        return false;
    struct stretch next = stretches->items[rank];
    *until_ns = MIN(*until_ns, next.start_ns <= ns ? next.end_ns : next.start_ns);
    return next.start_ns <= ns;
}

static piece_vec cut_at_gaps(const struct run *run, const stretch_vec *recorded)
{
    stretch_vec gaps = {0}, chosen = {0};
    add_of_all_nodes(&gaps, run, DETAIL_NONE);
    add_of_all_nodes(&gaps, run, DETAIL_WITHOUT_MPI);
    add_of_all_nodes(&chosen, run, DETAIL_CHOSEN);
    piece_vec pieces = {0};
    VEC_EACH (time, *recorded) {
        for (uint64_t ns = time->start_ns, end_ns; ns < time->end_ns; ns = end_ns) {
            end_ns = time->end_ns;
            enum piece_kind kind = lies_in(&gaps, ns, &end_ns)     ? PIECE_GAP
                                   : lies_in(&chosen, ns, &end_ns) ? PIECE_CHOSEN
                                                                   : PIECE_SAMPLE;
            VEC_PUSH(pieces,
                     {.time = {.start_ns = ns, .end_ns = end_ns, .stands_for_ns = end_ns - ns},
                      .kind = kind});
        }
    }
    VEC_FREE(gaps);
    VEC_FREE(chosen);
    return pieces;
}

// Either may be NULL.
static void share_gap(uint64_t gap_ns, struct excerpt_piece *before, struct excerpt_piece *after)
{
    uint64_t before_ns = before ? length_ns(before) : 0, after_ns = after ? length_ns(after) : 0;
    if (after_ns >= NS_PER_MS && before_ns / LONGER_THAN_SAMPLE > after_ns)
        before_ns = 0;
    else if (before_ns >= NS_PER_MS && after_ns / LONGER_THAN_SAMPLE > before_ns)
        after_ns = 0;
    uint64_t ns = scaled(gap_ns, before_ns, before_ns + after_ns);
    if (before)
        before->stands_for_ns += ns;
    if (after)
        after->stands_for_ns += gap_ns - ns;
}

// The nearest samples stand for a gap. Chosen stretches do so only if there is no other.
static void fill_gaps(struct excerpt *excerpt, piece_vec *pieces)
{
    enum piece_kind standing = PIECE_CHOSEN;
    VEC_EACH (piece, *pieces)
        standing = piece->kind == PIECE_SAMPLE ? PIECE_SAMPLE : standing;
    struct excerpt_piece *before = NULL;
    uint64_t gap_ns = 0;
    VEC_EACH (piece, *pieces) {
        gap_ns += piece->kind == PIECE_GAP ? length_ns(&piece->time) : 0;
        if (piece->kind != standing)
            continue;
        share_gap(EXCHANGE(gap_ns, 0), before, &piece->time);
        before = &piece->time;
    }
    share_gap(gap_ns, before, NULL);
    VEC_EACH (piece, *pieces)
        if (piece->kind != PIECE_GAP)
            VEC_PUSH(excerpt->pieces, piece->time);
}

double capture_share_between(const struct capture *capture, uint64_t from_ns, uint64_t to_ns)
{
    from_ns = MAX(from_ns, capture->start_ns);
    to_ns = MIN(to_ns, capture->end_ns);
    stretch_vec gaps = capture_gaps(capture, DETAIL_NONE);
    double inside = (double)excess(to_ns, from_ns + stretches_overlap_ns(&gaps, from_ns, to_ns)),
           all = (double)excess(capture->end_ns,
                                capture->start_ns + stretches_overlap_ns(&gaps, 0, UINT64_MAX));
    if (!gaps.count && capture->complete && capture->epochs.count) {
        inside = all = 0;
        VEC_EACH (epoch, capture->epochs) {
            uint64_t start_ns = MAX(epoch->start_ns, capture->start_ns),
                     end_ns = MIN(epoch->end_ns, capture->end_ns);
            all += (double)epoch->events;
            inside +=
                (double)scaled(epoch->events, excess(MIN(to_ns, end_ns), MAX(from_ns, start_ns)),
                               excess(end_ns, start_ns));
        }
    }
    VEC_FREE(gaps);
    return all > 0 ? inside / all : 1;
}

// The share of the pieces that the budget pays for.
static double affordable_share(const struct run *run, struct stretch range, uint64_t budget_bytes)
{
    double bytes = 0;
    uint64_t ranks = 0;
    VEC_EACH (capture, *run) {
        uint64_t own_bytes = run_event_bytes(&(struct run){.items = capture, .count = 1});
        for (uint32_t id = 1; id < track_count(&capture->catalog); id++)
            ranks += track_at(&capture->catalog, id)->ranks > 0;
        bytes +=
            (double)own_bytes * capture_share_between(capture, range.start_ns - capture->shift_ns,
                                                      range.end_ns - capture->shift_ns);
    }
    double budgets =
        ranks ? fmin(fmax((double)ranks / RANKS_PER_BUDGET, LEAST_BUDGETS), MOST_BUDGETS) : 1;
    return (double)budget_bytes * budgets / fmax(bytes, 1);
}

// A moment of the pieces, as how much of them comes before it, and what that stands for.
struct place {
    uint64_t read_ns, widened_ns;
};

struct windowing {
    const struct excerpt_piece *pieces;
    VEC(struct place) places; // of each piece's start, and of the last one's end
    struct excerpt *excerpt;
    stretch_vec windows;
};

static uint64_t widened_at(const struct windowing *work, uint64_t read_ns)
{
    size_t i = MIN(VEC_RANK(work->places, read_ns, read_ns), work->places.count - 1) - 1;
    return work->places.items[i].widened_ns + scaled(read_ns - work->places.items[i].read_ns,
                                                     work->pieces[i].stands_for_ns,
                                                     length_ns(&work->pieces[i]));
}

static uint64_t read_at(const struct windowing *work, uint64_t widened_ns)
{
    size_t i = MIN(VEC_RANK(work->places, widened_ns, widened_ns), work->places.count - 1) - 1;
    return work->places.items[i].read_ns + scaled(widened_ns - work->places.items[i].widened_ns,
                                                  length_ns(&work->pieces[i]),
                                                  work->pieces[i].stands_for_ns);
}

// The pieces' time between the two is read, and stands for `widened_ns`.
static void add_window(struct windowing *work, uint64_t from_ns, uint64_t to_ns,
                       uint64_t widened_ns)
{
    struct excerpt *excerpt = work->excerpt;
    uint64_t first_ns = widened_at(work, from_ns), own_ns = widened_at(work, to_ns) - first_ns,
             given_ns = 0;
    size_t count = excerpt->pieces.count;
    for (size_t i = VEC_RANK(work->places, read_ns, from_ns) - 1; from_ns < to_ns; i++) {
        uint64_t until_ns = MIN(to_ns, work->places.items[i + 1].read_ns),
                 start_ns = work->pieces[i].start_ns + from_ns - work->places.items[i].read_ns,
                 ns = scaled(widened_at(work, until_ns) - first_ns, widened_ns, own_ns) - given_ns;
        VEC_PUSH(
            excerpt->pieces,
            {.start_ns = start_ns, .end_ns = start_ns + until_ns - from_ns, .stands_for_ns = ns});
        given_ns += ns;
        from_ns = until_ns;
    }
    if (count < excerpt->pieces.count)
        VEC_PUSH(work->windows, {.start_ns = excerpt->pieces.items[count].start_ns,
                                 .end_ns = VEC_LAST(excerpt->pieces).end_ns});
}

// The time between the two edges is cut into equal cycles, and each is read in one window. Its
// place differs from cycle to cycle, so as not to fall in step with the program.
static void add_windows(struct windowing *work, double share, uint64_t count)
{
    struct place end = VEC_LAST(work->places);
    uint64_t affordable_ns = (uint64_t)(share * (double)end.read_ns),
             edge_ns = affordable_ns / EDGE_PARTS,
             window_ns = MAX((affordable_ns - 2 * edge_ns) / count, 1),
             first_ns = widened_at(work, edge_ns),
             last_ns = widened_at(work, end.read_ns - edge_ns);
    add_window(work, 0, edge_ns, first_ns);
    for (uint64_t cycle = 0, from_ns = edge_ns, to_ns; cycle < count; cycle++, from_ns = to_ns) {
        to_ns = cycle + 1 == count
                    ? end.read_ns - edge_ns
                    : MAX(read_at(work, first_ns + scaled(last_ns - first_ns, cycle + 1, count)),
                          from_ns);
        uint64_t start_ns = widened_at(work, from_ns), ns = MIN(window_ns, to_ns - from_ns),
                 room_ns = widened_at(work, to_ns - ns) - start_ns,
                 at_ns = read_at(
                     work, start_ns + scaled(room_ns, hash_word(hash_word(cycle + 1)), UINT64_MAX));
        at_ns = MIN(MAX(at_ns, from_ns), to_ns - ns);
        add_window(work, at_ns, at_ns + ns, widened_at(work, to_ns) - start_ns);
    }
    add_window(work, end.read_ns - edge_ns, end.read_ns, end.widened_ns - last_ns);
}

// Gives the times that have to be read, on the run's clock.
static stretch_vec keep_windows(struct excerpt *excerpt, double share)
{
    __typeof__(excerpt->pieces) all = excerpt->pieces;
    struct windowing work = {.pieces = all.items, .excerpt = excerpt};
    VEC_ADD(work.places);
    VEC_EACH (piece, all)
        VEC_PUSH(work.places,
                 {.read_ns = VEC_LAST(work.places).read_ns + length_ns(piece),
                  .widened_ns = VEC_LAST(work.places).widened_ns + piece->stands_for_ns});
    excerpt->pieces = (__typeof__(all)){0};
    excerpt->window_share = share;
    add_windows(
        &work, share,
        MIN(MAX(MOST_WINDOWS_OF_ALL_NODES / excerpt->run.count, LEAST_WINDOWS), MOST_WINDOWS));
    VEC_FREE(work.places);
    VEC_FREE(all);
    return work.windows;
}

static void restrict_captures(struct excerpt *excerpt, const stretch_vec *windows)
{
    excerpt->by_capture = NEW_ARRAY(stretch_vec, excerpt->run.count);
    VEC_EACH (capture, excerpt->run) {
        stretch_vec *own = &excerpt->by_capture[excerpt->copies.count];
        VEC_EACH (window, *windows) {
            uint64_t start_ns = capture_own_ns(capture, window->start_ns),
                     end_ns = capture_own_ns(capture, window->end_ns);
            VEC_PUSH(*own, {.start_ns = start_ns > capture->start_ns ? start_ns : 0,
                            .end_ns = end_ns < capture->end_ns ? end_ns : UINT64_MAX});
        }
        stretches_unite(own);
        VEC_PUSH(excerpt->copies, *capture);
        VEC_LAST(excerpt->copies).read_stretches = own;
    }
    excerpt->run = run_of(&excerpt->copies);
}

void excerpt_init(struct excerpt *excerpt, const struct run *run, const stretch_vec *recorded,
                  uint64_t budget_bytes)
{
    *excerpt = (struct excerpt){.run = *run, .window_share = 1};
    stretch_vec whole = {0}, windows = {0};
    VEC_EACH (capture, *run)
        VEC_PUSH(whole, {.start_ns = capture_run_ns(capture, capture->start_ns),
                         .end_ns = capture_run_ns(capture, capture->end_ns)});
    stretches_unite(&whole);
    recorded = recorded ? recorded : &whole;
    excerpt->recorded_ns = stretches_overlap_ns(recorded, 0, UINT64_MAX);
    piece_vec pieces = cut_at_gaps(run, recorded);
    fill_gaps(excerpt, &pieces);
    if (recorded->count) {
        struct stretch range = {.start_ns = recorded->items[0].start_ns,
                                .end_ns = VEC_LAST(*recorded).end_ns};
        double share = affordable_share(run, range, budget_bytes);
        if (share < 1 && excerpt->pieces.count)
            windows = keep_windows(excerpt, share);
        else if (affordable_share(run,
                                  (struct stretch){whole.items[0].start_ns, VEC_LAST(whole).end_ns},
                                  budget_bytes) < 1)
            VEC_PUSH(windows, range);
    }
    if (windows.count)
        restrict_captures(excerpt, &windows);
    VEC_EACH (piece, excerpt->pieces)
        excerpt->read_ns += length_ns(piece);
    VEC_FREE(windows);
    VEC_FREE(pieces);
    VEC_FREE(whole);
}

void excerpt_free(struct excerpt *excerpt)
{
    for (size_t i = 0; i < excerpt->copies.count; i++)
        VEC_FREE(excerpt->by_capture[i]);
    free(excerpt->by_capture);
    VEC_FREE(excerpt->copies);
    VEC_FREE(excerpt->pieces);
}

static void release(void *excerpt)
{
    excerpt_free(excerpt);
    free(excerpt);
}

const struct excerpt *profile_excerpt(const struct profile *profile)
{
    struct excerpt *excerpt = profile_cached(profile, CACHED_EXCERPT);
    if (excerpt)
        return excerpt;
    excerpt = profile_keep(profile, CACHED_EXCERPT, NEW(struct excerpt), release);
    stretch_vec recorded = profile_recorded_times(profile);
    excerpt_init(excerpt, &profile->run, &recorded, profile->settings->read_budget);
    VEC_FREE(recorded);
    return excerpt;
}

const struct capture *excerpt_capture(const struct profile *profile,
                                      const struct profile_part *part)
{
    return &profile_excerpt(profile)->run.items[part - profile->parts.items];
}

static const struct excerpt_piece *piece_at(const struct excerpt *excerpt, uint64_t run_ns)
{
    size_t rank = VEC_RANK(excerpt->pieces, start_ns, run_ns);
    return rank && run_ns < excerpt->pieces.items[rank - 1].end_ns
               ? &excerpt->pieces.items[rank - 1]
               : NULL;
}

bool excerpt_has_moment(const struct excerpt *excerpt, uint64_t run_ns)
{
    return piece_at(excerpt, run_ns);
}

double excerpt_weight(const struct excerpt *excerpt, uint64_t run_ns)
{
    if (excerpt_is_whole(excerpt))
        return 1;
    const struct excerpt_piece *piece = piece_at(excerpt, run_ns);
    return piece ? (double)piece->stands_for_ns / (double)length_ns(piece) : 0;
}

static uint64_t sum_between(const struct excerpt *excerpt, uint64_t from_ns, uint64_t to_ns,
                            bool is_widened)
{
    if (excerpt_is_whole(excerpt))
        return excess(to_ns, from_ns);
    uint64_t sum_ns = 0;
    for (size_t i = VEC_RANK(excerpt->pieces, end_ns, from_ns);
         i < excerpt->pieces.count && excerpt->pieces.items[i].start_ns < to_ns; i++) {
        const struct excerpt_piece *piece = &excerpt->pieces.items[i];
        uint64_t ns = excess(MIN(to_ns, piece->end_ns), MAX(from_ns, piece->start_ns));
        sum_ns += is_widened ? scaled(ns, piece->stands_for_ns, length_ns(piece)) : ns;
    }
    return sum_ns;
}

uint64_t excerpt_widen(const struct excerpt *excerpt, uint64_t from_ns, uint64_t to_ns)
{
    return sum_between(excerpt, from_ns, to_ns, true);
}

bool excerpt_holds(const struct excerpt *excerpt, uint64_t from_ns, uint64_t to_ns)
{
    return sum_between(excerpt, from_ns, to_ns, false) == excess(to_ns, from_ns);
}

char *coverage_text(double coverage)
{
    return text_format("stretches that cover %.2g%% of the run", fmin(100 * coverage, 99));
}

void excerpt_add_notes(const struct profile *profile, text_vec *notes)
{
    const struct excerpt *excerpt = profile_excerpt(profile);
    bool lacks_detail = false, lacks_mpi = false;
    VEC_EACH (capture, profile->run) {
        stretch_vec gaps = capture_gaps(capture, DETAIL_NONE),
                    of_mpi = capture_gaps(capture, DETAIL_WITHOUT_MPI);
        lacks_detail |= gaps.count > 0;
        lacks_mpi |= of_mpi.count > 0;
        VEC_FREE(gaps);
        VEC_FREE(of_mpi);
    }
    if (excerpt_is_whole(excerpt))
        return;
    SCOPED_MEMORY char *options = text_format("%s%s%s", lacks_detail ? ", --detail-budget" : "",
                                              lacks_mpi ? ", --overhead" : "",
                                              excerpt->window_share < 1 ? ", --read-budget" : ""),
                       *stretches = coverage_text(excerpt_coverage(excerpt));
    const char *totals = lacks_mpi && (profile->settings->from || profile->settings->to)
                             ? "totals are exact (except of MPI calls without slices)"
                             : "totals are exact";
    VEC_PUSH(*notes, excerpt_is_empty(excerpt)
                         ? text_format("%s, but this time has no timeline, so who "
                                       "waited for whom is not known (see %s)",
                                       totals, options + 2)
                         : text_format("%s; what takes a timeline, such as findings "
                                       "and MPI's waits, is scaled up from %s (see %s)",
                                       totals, stretches, options + 2));
}
