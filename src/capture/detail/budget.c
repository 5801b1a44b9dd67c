#include "capture/detail/budget.h"

#include <math.h>

#include "capture/detail/gaps.h"
#include "capture/facts.h"

// Of the budget: what is written as it comes, and what is saved for the end.
#define START_SHARE 0.25
#define END_SHARE 0.125
// Of what is spent later, slow steps and readers get this much.
#define WANTED_SHARE 0.25
// Making room goes through all held chunks, so it makes some to spare.
#define MOST_HELD_BYTES (64 * MIB)
#define SPARE_PARTS 8
// A recorder that is killed loses the detail of this time at most, and no totals.
#define LONGEST_HELD_NS (600 * NS_PER_S)
#define READERS_WANT_NS (3 * NS_PER_S)
// Each doubling of the run's age gets an equal part of what is left, as if it were to last for a
// month. One that is only minutes old will hardly do so, and gets a twelfth.
#define LONGEST_RUN_NS (28 * 86400 * NS_PER_S)
#define LEAST_DOUBLINGS 2
#define MOST_DOUBLINGS 12
// A stretch comes at least this often within the run's age, or within what is held at its end.
#define CYCLES_IN_AGE 16
#define LEAST_CYCLES_AT_END 4
#define MOST_CYCLES_AT_END 32
// Twice what a stretch without length costs in a small program.
#define LEAST_STRETCH_BYTES 512
// A stretch ends early once it has taken this many times its share.
#define MOST_OVERRUN 4
// The MPI calls that trail one stretch take no more. Those of slow steps could be all of the run's.
#define TRAILING_SHARE (1.0 / 32)
#define CHUNK_BYTES (48 * KIB)
// How well events pack is taken from about this many bytes, or else from real programs.
#define PACKING_MEMORY_BYTES (4.0 * MIB)
#define USUAL_PACKING 0.5
// Of fewer bytes, chunks are mostly headers, and tell nothing about the packing.
#define LEAST_MEASURED_BYTES (8 * KIB)

// How one release spends.
struct spending {
    uint64_t until_ns;
    uint64_t tail_ns;     // from here on, all is kept
    double most_bytes;    // that may be spent by its end
    double stretch_bytes; // likewise, by the tail's start. Beyond the pace if `is_last`
    bool is_last;
};

static double packing(const struct detail_budget *budget)
{
    return (budget->packed_bytes + USUAL_PACKING * LEAST_MEASURED_BYTES) /
           (budget->unpacked_bytes + LEAST_MEASURED_BYTES);
}

static double spent_bytes(const struct detail_budget *budget)
{
    return (double)budget->spent_bytes + packing(budget) * (double)budget->unwritten_bytes;
}

static double held_bytes(const struct detail_budget *budget, uint64_t from_ns, uint64_t to_ns)
{
    return packing(budget) * backlog_bytes_between(&budget->backlog, from_ns, to_ns);
}

void detail_budget_charge(struct detail_budget *budget, uint64_t unpacked_bytes,
                          uint64_t packed_bytes)
{
    double kept = budget->unpacked_bytes > PACKING_MEMORY_BYTES ? 0.5 : 1;
    budget->spent_bytes += packed_bytes;
    budget->unpacked_bytes = kept * budget->unpacked_bytes + (double)unpacked_bytes;
    budget->packed_bytes = kept * budget->packed_bytes + (double)packed_bytes;
}

static uint64_t encoded_bytes(const struct event_encoder *encoder)
{
    return encoder->shapes.count + encoder->numbers.count;
}

static void write_track(struct detail_budget *budget, uint32_t track)
{
    struct event_encoder *encoder = &budget->encoders.items[track];
    uint64_t bytes = encoded_bytes(encoder);
    if (!encoder->count)
        return;
    budget->unwritten_bytes -= bytes;
    budget->output.write(budget->output.context, track, encoder);
    buffer_free(&encoder->shapes);
    buffer_free(&encoder->numbers);
}

static void write_all(struct detail_budget *budget)
{
    VEC_EACH (track, budget->unwritten)
        write_track(budget, *track);
    budget->unwritten.count = 0;
}

static void take_kept(void *context, const struct event *event)
{
    struct detail_budget *budget = context;
    struct event_encoder *encoder = VEC_REACH(budget->encoders, event->track);
    if (budget->spent_bytes + CHUNK_HEADER_BYTES >= budget->limit_bytes)
        return;
    if (!encoder->count)
        VEC_PUSH(budget->unwritten, event->track);
    budget->unwritten_bytes -= encoded_bytes(encoder);
    event_encode(encoder, event);
    budget->unwritten_bytes += encoded_bytes(encoder);
    if (encoded_bytes(encoder) > CHUNK_BYTES)
        write_track(budget, event->track);
}

// The catalog always has an open gap behind the last stretch, which is true if the recorder dies.
static void record_kept(struct detail_budget *budget, struct stretch kept, bool is_chosen)
{
    struct catalog *catalog = budget->catalog;
    if (kept.start_ns >= kept.end_ns)
        return;
    if (detail_at(catalog, budget->gap)->start_ns < kept.start_ns) {
        detail_edit(catalog, budget->gap)->end_ns = kept.start_ns;
        budget->gap = detail_add(catalog, (struct detail_item){.kind = DETAIL_NONE});
    }
    detail_edit(catalog, budget->gap)->start_ns = kept.end_ns;
    if (is_chosen && detail_at(catalog, budget->chosen)->end_ns != kept.start_ns)
        budget->chosen = detail_add(
            catalog, (struct detail_item){.kind = DETAIL_CHOSEN, .start_ns = kept.start_ns});
    if (is_chosen)
        detail_edit(catalog, budget->chosen)->end_ns = kept.end_ns;
}

static void record_mpi_gap(struct detail_budget *budget, struct stretch gap)
{
    detail_add(budget->catalog, (struct detail_item){.kind = DETAIL_WITHOUT_MPI,
                                                     .start_ns = gap.start_ns,
                                                     .end_ns = gap.end_ns});
}

// Those that lie in a gap of all detail are of no interest.
static void release_mpi_gaps(struct detail_budget *budget, struct stretch kept)
{
    size_t count = 0;
    VEC_EACH (gap, budget->mpi_gaps) {
        if (gap->start_ns >= kept.end_ns)
            budget->mpi_gaps.items[count++] = *gap;
        else if (gap->end_ns > kept.start_ns)
            record_mpi_gap(budget, *gap);
    }
    budget->mpi_gaps.count = count;
}

// What was estimated may be far off, so it is written before a stretch is ended for it.
static bool must_stop(struct detail_budget *budget)
{
    if (spent_bytes(budget) < budget->stop_bytes)
        return false;
    if (budget->unwritten_bytes < LEAST_MEASURED_BYTES)
        return true;
    write_all(budget);
    return spent_bytes(budget) + KIB >= budget->stop_bytes;
}

static void begin_gap(struct detail_budget *budget, uint64_t ns)
{
    gap_filter_begin_gap(&budget->filter, ns);
    budget->stop_bytes = spent_bytes(budget) + TRAILING_SHARE * (double)budget->limit_bytes;
}

static void take_released(void *context, const struct event *event)
{
    struct detail_budget *budget = context;
    if (!budget->filter.is_in_gap && must_stop(budget))
        begin_gap(budget, MAX(event->ns, budget->released_ns));
    else if (budget->filter.is_in_gap && spent_bytes(budget) > budget->stop_bytes)
        budget->filter.follows_stretch = false;
    gap_filter_take(&budget->filter, event);
}

static void drop_until(struct detail_budget *budget, uint64_t ns)
{
    if (!budget->filter.is_in_gap)
        begin_gap(budget, budget->released_ns);
    merger_run(&budget->backlog.merger, ns - 1);
    budget->released_ns = ns;
}

// Gives what it has spent. It ends early once `stop_bytes` are spent in all.
static double keep_until(struct detail_budget *budget, uint64_t ns, double stop_bytes,
                         bool is_chosen)
{
    double before_bytes = spent_bytes(budget);
    if (before_bytes + CHUNK_HEADER_BYTES >= stop_bytes) {
        drop_until(budget, ns);
        return 0;
    }
    if (budget->filter.is_in_gap)
        gap_filter_end_gap(&budget->filter, budget->released_ns);
    budget->stop_bytes = stop_bytes;
    merger_run(&budget->backlog.merger, ns - 1);
    struct stretch kept = {.start_ns = budget->released_ns,
                           .end_ns = budget->filter.is_in_gap ? budget->filter.gap_start_ns : ns};
    record_kept(budget, kept, is_chosen);
    release_mpi_gaps(budget, kept);
    budget->released_ns = ns;
    return spent_bytes(budget) - before_bytes;
}

static uint64_t age_ns(const struct detail_budget *budget)
{
    return MAX(excess(budget->released_ns, fact_value(budget->catalog, FACT_START_NS)), NS_PER_MS);
}

static double end_reserve_bytes(const struct detail_budget *budget)
{
    return fmin(END_SHARE * (double)budget->limit_bytes, packing(budget) * MOST_HELD_BYTES);
}

// In bytes for each nanosecond.
static double pace(const struct detail_budget *budget)
{
    double age = (double)age_ns(budget),
           doublings = fmin(fmax(log2(LONGEST_RUN_NS / age), LEAST_DOUBLINGS), MOST_DOUBLINGS);
    return fmax((double)budget->limit_bytes - end_reserve_bytes(budget) - spent_bytes(budget), 0) /
           (doublings * age * M_LN2);
}

// `allowed` is in bytes for each nanosecond. What is held until `ahead_ns` tells what is offered.
static void plan_next_stretch(struct detail_budget *budget, double allowed, uint64_t cycle_ns,
                              uint64_t ahead_ns)
{
    const struct catalog *catalog = budget->catalog;
    double offered = held_bytes(budget, budget->released_ns, ahead_ns) /
                     (double)MAX(excess(ahead_ns, budget->released_ns), 1);
    // Plans go by powers of two, and one that spends too much makes the next ones thinner.
    struct calendar_plan plan = calendar_plan_for(M_SQRT2 * allowed / offered, cycle_ns);
    budget->next = calendar_next_stretch(
        plan, fact_value(catalog, FACT_CALENDAR_NS) - fact_value(catalog, FACT_START_NS),
        budget->released_ns);
    budget->next_bytes = MOST_OVERRUN * allowed * ldexp(1, (int)plan.cycle_bits);
}

static int longest_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return ORDER_OF(b->end_ns - b->start_ns, a->end_ns - a->start_ns);
}

// The longest that the credit pays for, in the order of time. The very longest may be cut short.
static stretch_vec choose_wanted(struct detail_budget *budget, uint64_t tail_ns)
{
    // A step is known to be whole only if both of its marks lie inside the stretch.
    VEC_EACH (step, budget->slow.found)
        VEC_PUSH(budget->wanted,
                 {.start_ns = excess(step->start_ns, 1), .end_ns = step->end_ns + 1});
    budget->slow.found.count = 0;
    VEC_SORT(budget->wanted, longest_first);
    stretch_vec chosen = {0};
    double left_bytes = budget->credit_bytes;
    size_t count = 0;
    VEC_EACH (wanted, budget->wanted) {
        if (wanted->end_ns <= budget->released_ns || left_bytes <= 0)
            continue;
        struct stretch part = {.start_ns = MAX(wanted->start_ns, budget->released_ns),
                               .end_ns = MIN(wanted->end_ns, tail_ns)};
        budget->wanted.items[count++] = *wanted;
        uint64_t ns = excess(part.end_ns, part.start_ns),
                 new_ns = ns - stretches_overlap_ns(&chosen, part.start_ns, part.end_ns);
        if (!new_ns)
            continue;
        left_bytes -= held_bytes(budget, part.start_ns, part.end_ns) * (double)new_ns / (double)ns;
        if (left_bytes >= 0 || !chosen.count)
            VEC_PUSH(chosen, part);
        stretches_unite(&chosen);
    }
    budget->wanted.count = count;
    return chosen;
}

// Goes on to the next edge of a stretch.
static void release_piece(struct detail_budget *budget, const struct spending *spending,
                          stretch_vec *chosen)
{
    uint64_t ns = budget->released_ns, until_ns = MIN(spending->until_ns, spending->tail_ns);
    size_t rank = VEC_RANK(*chosen, end_ns, ns);
    struct stretch wanted =
        rank < chosen->count ? chosen->items[rank] : (struct stretch){.start_ns = UINT64_MAX};
    double spent = spent_bytes(budget);
    if (wanted.start_ns <= ns) {
        // In parts, so that the calendar's stretches go on if the credit runs out in a long one.
        uint64_t edge_ns = ns < budget->next.start_ns ? budget->next.start_ns : budget->next.end_ns;
        budget->credit_bytes -=
            keep_until(budget, MIN(MIN(wanted.end_ns, edge_ns), until_ns),
                       fmin(spent + budget->credit_bytes, spending->stretch_bytes), true);
        if (budget->filter.is_in_gap)
            chosen->count = 0;
        return;
    }
    until_ns = MIN(until_ns, wanted.start_ns);
    if (budget->next.start_ns <= ns)
        budget->next_bytes -=
            keep_until(budget, MIN(budget->next.end_ns, until_ns),
                       fmin(spent + budget->next_bytes, spending->stretch_bytes), false);
    else
        drop_until(budget, MIN(budget->next.start_ns, until_ns));
}

// What the calendar's stretches of a last release may still take. Wanted ones come first.
static double calendar_bytes(const struct detail_budget *budget, const struct spending *spending,
                             const stretch_vec *chosen)
{
    double wanted_bytes = 0;
    VEC_EACH (wanted, *chosen)
        wanted_bytes +=
            held_bytes(budget, MAX(wanted->start_ns, budget->released_ns), wanted->end_ns);
    return spending->stretch_bytes - spent_bytes(budget) -
           fmin(wanted_bytes, fmax(budget->credit_bytes, 0));
}

// Even a short stretch has a price: it repeats the counters and open calls, and MPI calls trail it.
// So no more are planned than can be paid at the price of the last.
static void plan_last_stretch(struct detail_budget *budget, const struct spending *spending,
                              uint64_t from_ns, double bytes, double price_bytes)
{
    uint64_t held_ns = spending->tail_ns - from_ns;
    double left_ns = (double)(spending->tail_ns - budget->released_ns),
           cycle_ns = left_ns / fmax(bytes / fmax(price_bytes, LEAST_STRETCH_BYTES), 1);
    plan_next_stretch(
        budget, bytes / left_ns,
        MIN(MAX((uint64_t)cycle_ns, held_ns / MOST_CYCLES_AT_END), held_ns / LEAST_CYCLES_AT_END),
        spending->tail_ns);
}

static void release(struct detail_budget *budget, const struct spending *spending,
                    uint64_t settled_ns)
{
    uint64_t from_ns = budget->released_ns;
    stretch_vec chosen = choose_wanted(budget, spending->tail_ns);
    double had_bytes = 0;
    if (spending->is_last)
        budget->next.end_ns = 0;
    while (budget->released_ns < MIN(spending->until_ns, spending->tail_ns)) {
        if (budget->next.end_ns <= budget->released_ns && spending->is_last) {
            double bytes = calendar_bytes(budget, spending, &chosen);
            plan_last_stretch(budget, spending, from_ns, bytes, had_bytes - bytes);
            had_bytes = bytes;
        } else if (budget->next.end_ns <= budget->released_ns) {
            plan_next_stretch(budget, (1 - WANTED_SHARE) * pace(budget),
                              age_ns(budget) / CYCLES_IN_AGE, settled_ns);
        }
        release_piece(budget, spending, &chosen);
        // Only what is written has a known size, and the estimate's error must not use up the rest.
        if ((double)budget->unwritten_bytes >
            fmax((spending->most_bytes - spent_bytes(budget)) / 2, LEAST_MEASURED_BYTES))
            write_all(budget);
    }
    if (budget->released_ns < spending->until_ns) {
        double bytes = keep_until(budget, spending->until_ns, spending->most_bytes, true);
        budget->credit_bytes -= spending->is_last ? 0 : bytes;
    }
    VEC_FREE(chosen);
    write_all(budget);
    backlog_forget_before(&budget->backlog, budget->released_ns);
    release_mpi_gaps(
        budget, (struct stretch){.start_ns = budget->released_ns, .end_ns = budget->released_ns});
    budget->credit_bytes = fmin(budget->credit_bytes + WANTED_SHARE * pace(budget) *
                                                           (double)(budget->released_ns - from_ns),
                                end_reserve_bytes(budget));
}

static uint64_t start_of_last(const struct detail_budget *budget, double bytes, uint64_t to_ns)
{
    return backlog_start_of_last(&budget->backlog, bytes / packing(budget), budget->released_ns,
                                 to_ns);
}

static struct spending spending_for(struct detail_budget *budget, enum release_cause cause,
                                    uint64_t settled_ns)
{
    double limit = (double)budget->limit_bytes, spent = spent_bytes(budget),
           most = limit - end_reserve_bytes(budget);
    struct spending spending = {
        .until_ns = settled_ns, .tail_ns = UINT64_MAX, .most_bytes = most, .stretch_bytes = most};
    if (cause == RELEASE_FOR_ROOM) {
        bool is_full = budget->backlog.bytes > MOST_HELD_BYTES,
             is_old = budget->released_ns + LONGEST_HELD_NS < settled_ns;
        spending.until_ns =
            !is_full && !is_old
                ? 0
                : MAX(excess(settled_ns, LONGEST_HELD_NS - LONGEST_HELD_NS / SPARE_PARTS),
                      backlog_start_of_last(&budget->backlog,
                                            MOST_HELD_BYTES * (1 - 1.0 / SPARE_PARTS),
                                            budget->released_ns, settled_ns));
    } else if (cause == RELEASE_FOR_READER) {
        spending.tail_ns = MAX(start_of_last(budget, budget->credit_bytes / 2, settled_ns),
                               excess(settled_ns, READERS_WANT_NS));
    } else {
        // The stretches leave the tail twice its estimate, so that the very end is not what is cut.
        double left = (limit - spent) * (cause == RELEASE_AT_END ? 1 : 0.75);
        spending.is_last = true;
        spending.most_bytes = spent + left;
        spending.stretch_bytes = spent + (1 - 2 * END_SHARE) * left;
        spending.tail_ns = held_bytes(budget, budget->released_ns, settled_ns) < 0.75 * left
                               ? budget->released_ns
                               : start_of_last(budget, END_SHARE * left, settled_ns);
        budget->credit_bytes = WANTED_SHARE * left;
    }
    return spending;
}

uint64_t detail_budget_release(struct detail_budget *budget, enum release_cause cause,
                               uint64_t settled_ns)
{
    if (!budget->is_holding) {
        budget->released_ns = MAX(budget->released_ns, settled_ns);
        return settled_ns;
    }
    if (cause == RELEASE_AT_END) {
        VEC_EACH (chunk, budget->backlog.chunks)
            settled_ns = MAX(settled_ns, chunk->last_ns);
        settled_ns = MAX(settled_ns, budget->released_ns) + 1;
    }
    struct spending spending = spending_for(budget, cause, settled_ns);
    if (spending.until_ns > budget->released_ns)
        release(budget, &spending, settled_ns);
    return budget->released_ns;
}

// Events before the last flush that come late are kept, as if in a stretch.
static void begin_holding(struct detail_budget *budget)
{
    budget->is_holding = true;
    budget->released_ns = MAX(budget->released_ns, fact_value(budget->catalog, FACT_START_NS));
    budget->gap =
        detail_add(budget->catalog,
                   (struct detail_item){.kind = DETAIL_NONE, .start_ns = budget->released_ns});
    budget->credit_bytes = end_reserve_bytes(budget);
}

bool detail_budget_holds(struct detail_budget *budget, const struct chunk *chunk,
                         struct bytes content)
{
    if (!budget->is_holding && spent_bytes(budget) + packing(budget) * (double)content.size <
                                   START_SHARE * (double)budget->limit_bytes)
        return false;
    if (!budget->is_holding)
        begin_holding(budget);
    struct event_decoder decoder;
    event_decoder_begin(&decoder, content, chunk->track, chunk->first_ns);
    slow_steps_scan(&budget->slow, &decoder);
    backlog_add(&budget->backlog, chunk, content);
    return true;
}

void detail_budget_want(struct detail_budget *budget, struct stretch stretch)
{
    if (budget->is_holding)
        VEC_PUSH(budget->wanted, stretch);
}

void detail_budget_note_mpi_gap(struct detail_budget *budget, struct stretch gap)
{
    if (budget->is_holding)
        VEC_PUSH(budget->mpi_gaps, gap);
    else
        record_mpi_gap(budget, gap);
}

void detail_budget_open(struct detail_budget *budget, struct catalog *catalog, uint64_t limit_bytes,
                        struct chunk_output output)
{
    *budget = (struct detail_budget){
        .catalog = catalog,
        .output = output,
        .limit_bytes = limit_bytes,
        .backlog.merger = {.catalog = catalog, .sink = {.take = take_released, .context = budget}},
        .slow.catalog = catalog,
        .filter = {.catalog = catalog, .sink = {.take = take_kept, .context = budget}}};
}

void detail_budget_free(struct detail_budget *budget)
{
    backlog_free(&budget->backlog);
    slow_steps_free(&budget->slow);
    gap_filter_free(&budget->filter);
    VEC_FREE(budget->wanted);
    VEC_FREE(budget->mpi_gaps);
    VEC_FREE(budget->encoders);
    VEC_FREE(budget->unwritten);
}
