#include "analysis/waits/mpi.h"

#include "analysis/summaries/excerpt.h"
#include "analysis/summaries/window.h"
#include "analysis/waits/mpi_sites.h"
#include "analysis/waits/mpi_traffic.h"
#include "bare/text.h"
#include "capture/detail/gaps.h"

// Nodes begin and end their windows a little apart, which must not cost the whole figure.
#define MOST_UNKNOWN_PERCENT 1
// Of an attached recording. A last call that is longer may be a hang.
#define EDGE_PERCENT 10

struct paused_track {
    const struct profile_part *part;
    uint32_t track;
};

struct summing {
    const struct profile *profile;
    struct mpi_analysis *analysis;
    struct match_sink also;
    bool is_by_site;
    const struct excerpt *excerpt;
    struct map ranks, rows;
    struct traffic_sums traffic;
    VEC(struct paused_track) paused;
    uint64_t wait_ns, unknown_ns; // of all ranks, whatever is filtered out
};

uint64_t mpi_wait_ns(const struct mpi_figures *figures)
{
    uint64_t ns = 0;
    for (int kind = 0; kind < MPI_WAIT_KINDS; kind++)
        ns += figures->wait_ns[kind];
    return ns;
}

bool mpi_knows_waits(const struct mpi_analysis *analysis, const struct mpi_figures *figures)
{
    return analysis->has_waits && (!analysis->is_estimated || figures->read_calls) &&
           100 * figures->unknown_ns <= MOST_UNKNOWN_PERCENT * figures->total_ns;
}

bool mpi_late_rank(const struct mpi_figures *figures, uint64_t *rank)
{
    size_t most = 0;
    for (size_t i = 1; i < LATE_RANKS; i++)
        most = figures->blame.late[i].ns > figures->blame.late[most].ns ? i : most;
    *rank = figures->blame.late[most].rank;
    return figures->blame.late[most].ns;
}

static void blame_add(struct blame *blame, uint64_t rank, uint64_t ns)
{
    size_t place = 0;
    for (size_t i = 0; i < LATE_RANKS; i++) {
        if (blame->late[i].ns && blame->late[i].rank == rank) {
            blame->late[i].ns += ns;
            return;
        }
        place = blame->late[i].ns < blame->late[place].ns ? i : place;
    }
    blame->late[place].rank = rank;
    blame->late[place].ns = ns;
}

void mpi_figures_add(struct mpi_figures *sum, const struct mpi_figures *other)
{
    sum->calls += other->calls;
    sum->total_ns += other->total_ns;
    sum->sent_bytes += other->sent_bytes;
    sum->received_bytes += other->received_bytes;
    for (int kind = 0; kind < MPI_WAIT_KINDS; kind++)
        sum->wait_ns[kind] += other->wait_ns[kind];
    sum->init_wait_ns += other->init_wait_ns;
    sum->finalize_wait_ns += other->finalize_wait_ns;
    sum->no_progress_ns += other->no_progress_ns;
    sum->unknown_ns += other->unknown_ns;
    sum->read_calls += other->read_calls;
    sum->lacks_calls |= other->lacks_calls;
    for (size_t i = 0; i < LATE_RANKS; i++)
        if (other->blame.late[i].ns)
            blame_add(&sum->blame, other->blame.late[i].rank, other->blame.late[i].ns);
}

static uint32_t rank_index(struct summing *work, const struct profile_part *part, uint64_t track)
{
    const struct track_item *item = track_at(part->catalog, track);
    uint64_t process = item->kind == TRACK_THREAD ? item->parent : track,
             key = key_pair((uint64_t)(part - work->profile->parts.items), process),
             place = map_get(&work->ranks, key);
    if (!place) {
        VEC_PUSH(work->analysis->ranks, {.part = part, .track = track_at(part->catalog, process)});
        map_put(&work->ranks, key, place = work->analysis->ranks.count);
    }
    return (uint32_t)place - 1;
}

// NULL unless it is a function of MPI on a track that is wanted.
static struct mpi_row *row_for(struct summing *work, const struct profile_part *part,
                               uint64_t track, uint64_t function, uint64_t stack)
{
    if (!part->filter->tracks[track] ||
        !function_is_mpi(&work->profile->functions.items[part->functions[function]]))
        return NULL;
    struct mpi_row row = {.rank = rank_index(work, part, track),
                          .function = part->functions[function],
                          .stack = work->is_by_site ? (uint32_t)stack : 0};
    uint64_t key = hash_word(key_pair(row.rank, row.function)) ^ row.stack,
             place = map_get(&work->rows, key);
    if (!place) {
        VEC_PUSH(work->analysis->rows, row);
        map_put(&work->rows, key, place = work->analysis->rows.count);
    }
    return &work->analysis->rows.items[place - 1];
}

static void add_totals(struct summing *work, const struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    struct mpi_row *row;
    for (uint32_t id = 1; id < part->totals.nodes.count; id++) {
        const struct node_total *node = part_node(part, id);
        if ((node->calls || node->total_ns) &&
            (row = row_for(work, part, node->track, node->function, 0))) {
            row->figures.calls += node->calls;
            row->figures.total_ns += node->total_ns;
        }
    }
    VEC_EACH (amount, part->totals.amounts) {
        const char *name = catalog_text(catalog, amount->name);
        if (!(row = row_for(work, part, amount->track, part_node(part, amount->node)->function, 0)))
            continue;
        row->figures.sent_bytes += text_equal(name, ARG_SENT) ? amount->total : 0;
        row->figures.received_bytes += text_equal(name, ARG_RECEIVED) ? amount->total : 0;
    }
}

static void add_site_totals(struct summing *work)
{
    mpi_site_total_vec totals = mpi_site_totals(work->profile);
    VEC_EACH (total, totals) {
        struct mpi_row *row = row_for(work, &work->profile->parts.items[total->capture],
                                      total->track, total->function, total->stack);
        if (row)
            mpi_figures_add(&row->figures,
                            &(struct mpi_figures){.calls = total->calls,
                                                  .total_ns = total->total_ns,
                                                  .sent_bytes = total->sent_bytes,
                                                  .received_bytes = total->received_bytes});
    }
    VEC_FREE(totals);
}

// Calls lose their slices only in gaps, so a time range has its share of those calls.
static double share_of_gaps_in_range(const struct profile_part *part)
{
    stretch_vec gaps = capture_gaps(part->capture, DETAIL_WITHOUT_MPI);
    stretches_take_over(&gaps, capture_gaps(part->capture, DETAIL_NONE));
    double share = (double)stretches_overlap_ns(&gaps, part->filter->from_ns, part->filter->to_ns) /
                   (double)MAX(stretches_overlap_ns(&gaps, 0, UINT64_MAX), 1);
    VEC_FREE(gaps);
    return share;
}

static void add_unsliced(struct summing *work, const struct profile_part *part)
{
    const struct catalog *catalog = part->catalog;
    double range_share = work->profile->settings->thread.count ? 0 : share_of_gaps_in_range(part);
    struct mpi_row *row;
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        const uint64_t *values = tally->values;
        if (tally->kind != TALLY_CALLS ||
            !(row = row_for(work, part, tally->track, tally->function, tally->stack)))
            continue;
        bool is_whole = profile_counts_unsliced(work->profile, part, tally);
        double share = is_whole ? 1 : values[CALLS_COUNT] ? range_share : 0;
        mpi_figures_add(&row->figures,
                        &(struct mpi_figures){
                            .calls = weighed(values[CALLS_COUNT] + values[CALLS_FOLDED], share, id),
                            .total_ns = weighed(values[CALLS_TIME], share, id),
                            .sent_bytes = weighed(values[CALLS_SENT_BYTES], share, id),
                            .received_bytes = weighed(values[CALLS_RECEIVED_BYTES], share, id),
                            .lacks_calls = !is_whole});
    }
}

// How much of that time on the run's clock was recorded, and lies in the report's range. Of an
// excerpt, what that stands for.
static uint64_t inside_ns(const struct summing *work, const struct profile_part *part,
                          uint32_t track, uint64_t start_ns, uint64_t end_ns)
{
    if (end_ns <= start_ns)
        return 0;
    if (work->analysis->is_estimated)
        return excerpt_widen(work->excerpt, start_ns, end_ns);
    uint64_t from_ns = capture_own_ns(part->capture, start_ns);
    return pauses_recorded_ns(&part->totals.pauses, part->catalog, track,
                              MAX(from_ns, part->filter->from_ns),
                              MIN(from_ns + end_ns - start_ns, part->filter->to_ns));
}

// A partner that was not recorded came during a pause. If there was none since the first recorded
// moment of the call, then it came before that, and nothing is missed.
static bool may_have_missed_partner(const struct summing *work, const struct profile_part *part,
                                    const struct mpi_wait *wait)
{
    uint64_t from_ns = capture_own_ns(part->capture, wait->start_ns),
             recorded_ns =
                 pauses_recorded_ns(&part->totals.pauses, part->catalog, wait->track, from_ns,
                                    from_ns + excess(wait->end_ns, wait->start_ns));
    VEC_EACH (paused, work->paused) {
        uint64_t end_ns = capture_own_ns(paused->part->capture, wait->end_ns);
        if (pauses_recorded_ns(&paused->part->totals.pauses, paused->part->catalog, paused->track,
                               end_ns - recorded_ns, end_ns) < recorded_ns)
            return true;
    }
    return false;
}

static uint64_t unknown_part_ns(const struct summing *work, const struct profile_part *part,
                                const struct mpi_wait *wait)
{
    if (!wait->lacks_partner)
        return 0;
    uint64_t track_end_ns = track_at(part->catalog, wait->track)->end_ns,
             end_ns = wait->end_ns
                          ? wait->end_ns
                          : capture_run_ns(part->capture,
                                           track_end_ns ? track_end_ns : part->capture->end_ns),
             ns = inside_ns(work, part, wait->track, MAX(wait->start_ns, wait->late.ns), end_ns);
    // Detaching cuts off each rank's last call, and the first on a communicator has no number. That
    // must not cost the whole figure.
    if (fact_value(part->catalog, FACT_ATTACHED)) {
        uint64_t edge_ns = (part->capture->end_ns - part->capture->start_ns) * EDGE_PERCENT / 100,
                 before_ns = inside_ns(work, part, wait->track,
                                       capture_run_ns(part->capture, part->capture->start_ns),
                                       wait->start_ns);
        return (!wait->end_ns || before_ns < edge_ns) && ns < edge_ns ? 0 : ns;
    }
    return ns && (!wait->end_ns || may_have_missed_partner(work, part, wait)) ? ns : 0;
}

static void take_init_wait(struct summing *work, const struct profile_part *part,
                           const struct mpi_wait *wait, uint64_t ns)
{
    struct mpi_row *row = ns ? row_for(work, part, wait->track, wait->function, wait->stack) : NULL;
    if (!row)
        return;
    row->figures.init_wait_ns += ns;
    work->analysis->ranks.items[row->rank].figures.init_wait_ns += ns;
}

// A partner that is in no stretch came before the call's own, or else after it: then the call has
// waited throughout, though it is not known for whom.
static struct mpi_wait with_missing_partner(const struct excerpt *excerpt, struct mpi_wait wait)
{
    if (!wait.lacks_partner || !wait.end_ns ||
        (excerpt_is_whole(excerpt) && !excerpt->copies.count))
        return wait;
    if (excerpt_has_moment(excerpt, wait.end_ns))
        wait.lacks_partner = false;
    else if (wait.late.ns <= wait.start_ns)
        wait.late = (struct rank_time){.ns = wait.end_ns};
    return wait;
}

static void pass_on_wait(void *context, const struct mpi_wait *matched)
{
    const struct summing *work = context;
    struct mpi_wait wait = with_missing_partner(work->excerpt, *matched);
    work->also.wait(work->also.context, &wait);
}

static void count_read_call(struct summing *work, const struct mpi_wait *wait)
{
    struct mpi_row *row = row_for(work, &work->profile->parts.items[wait->capture], wait->track,
                                  wait->function, wait->stack);
    if (!row)
        return;
    row->figures.read_calls++;
    work->analysis->ranks.items[row->rank].figures.read_calls++;
}

static void take_wait(void *context, const struct mpi_wait *matched)
{
    struct summing *work = context;
    struct mpi_wait settled = with_missing_partner(work->excerpt, *matched), *wait = &settled;
    if (work->also.wait)
        work->also.wait(work->also.context, wait);
    if (work->analysis->is_estimated)
        count_read_call(work, wait);
    if (wait->late.ns <= wait->start_ns && !wait->lacks_partner)
        return;
    const struct profile_part *part = &work->profile->parts.items[wait->capture],
                              *late_part = &work->profile->parts.items[wait->late.capture];
    uint64_t ns = inside_ns(work, part, wait->track, wait->start_ns, wait->late.ns),
             unknown_ns = unknown_part_ns(work, part, wait);
    if (wait->phase == MPI_PHASE_INIT) {
        take_init_wait(work, part, wait, ns);
        return;
    }
    work->wait_ns += ns;
    work->unknown_ns += unknown_ns;
    if (ns && wait->late.process && late_part->filter->tracks[wait->late.process]) {
        uint32_t late = rank_index(work, late_part, wait->late.process);
        work->analysis->ranks.items[late].caused_ns += ns;
    }
    struct mpi_row *row =
        ns || unknown_ns ? row_for(work, part, wait->track, wait->function, wait->stack) : NULL;
    if (!row)
        return;
    struct mpi_figures *both[] = {&row->figures, &work->analysis->ranks.items[row->rank].figures};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->wait_ns[wait->kind] += ns;
        both[i]->finalize_wait_ns += wait->phase == MPI_PHASE_FINALIZE ? ns : 0;
        both[i]->no_progress_ns += wait->no_progress ? ns : 0;
        both[i]->unknown_ns += unknown_ns;
        if (ns && wait->late.process)
            blame_add(&both[i]->blame, track_at(late_part->catalog, wait->late.process)->rank, ns);
    }
}

static void take_order(void *context, struct rank_time before, struct rank_time after)
{
    struct mpi_analysis *analysis = ((struct summing *)context)->analysis;
    analysis->reversed_ns = MAX(analysis->reversed_ns, excess(before.ns, after.ns));
}

static void take_traffic(void *context, uint32_t capture, const struct mpi_action *transfer)
{
    traffic_take(&((struct summing *)context)->traffic, capture, transfer);
}

// Takes the same share off a wait of a row, and off that of its rank.
static void reduce(uint64_t *of_row_ns, uint64_t *of_rank_ns, double share)
{
    uint64_t ns = MIN((uint64_t)((double)*of_row_ns * share) + 1, *of_row_ns);
    *of_row_ns -= ns;
    *of_rank_ns -= ns;
}

// By chance an estimate can exceed the time of the calls, which is exact.
static void limit_waits_to_totals(struct summing *work)
{
    struct mpi_analysis *analysis = work->analysis;
    double kept_ns = (double)work->wait_ns;
    VEC_EACH (row, analysis->rows) {
        struct mpi_figures *own = &row->figures, *rank = &analysis->ranks.items[row->rank].figures;
        uint64_t ns = mpi_wait_ns(own) + own->init_wait_ns;
        if (ns <= own->total_ns || own->lacks_calls)
            continue;
        double share = 1 - (double)own->total_ns / (double)ns;
        kept_ns -= share * (double)mpi_wait_ns(own);
        for (int kind = 0; kind < MPI_WAIT_KINDS; kind++)
            reduce(&own->wait_ns[kind], &rank->wait_ns[kind], share);
        reduce(&own->init_wait_ns, &rank->init_wait_ns, share);
        reduce(&own->finalize_wait_ns, &rank->finalize_wait_ns, share);
        reduce(&own->no_progress_ns, &rank->no_progress_ns, share);
    }
    VEC_EACH (rank, analysis->ranks)
        rank->caused_ns =
            (uint64_t)((double)rank->caused_ns * MAX(kept_ns, 0) / (double)MAX(work->wait_ns, 1));
}

static bool can_match_calls(const struct profile *profile)
{
    uint64_t present = 0, expected = 0;
    VEC_EACH (part, profile->parts) {
        for (uint32_t id = 1; id < track_count(part->catalog); id++) {
            present += track_at(part->catalog, id)->ranks > 0;
            expected = MAX(expected, track_at(part->catalog, id)->ranks);
        }
    }
    return present >= expected && !profile_fact(profile, FACT_SUMMARY_ONLY) &&
           !excerpt_is_empty(profile_excerpt(profile));
}

static void mpi_analysis_free(void *cached)
{
    struct mpi_analysis *analysis = cached;
    VEC_FREE(analysis->ranks);
    VEC_FREE(analysis->rows);
    VEC_FREE(analysis->traffic);
    free(analysis);
}

static const struct mpi_analysis *analyse(const struct profile *profile, struct match_sink also)
{
    struct summing work = {
        .profile = profile,
        .also = also,
        .excerpt = profile_excerpt(profile),
        .is_by_site =
            profile->settings->per == PER_SITE && !profile_fact(profile, FACT_SUMMARY_ONLY),
        .analysis = profile_keep(profile, CACHED_MPI, NEW(struct mpi_analysis), mpi_analysis_free)};
    work.analysis->is_estimated = !excerpt_is_whole(work.excerpt);
    work.traffic = (struct traffic_sums){.profile = profile, .analysis = work.analysis};
    bool has_ranks = false;
    if (work.is_by_site)
        add_site_totals(&work);
    VEC_EACH (part, profile->parts) {
        if (!work.is_by_site)
            add_totals(&work, part);
        add_unsliced(&work, part);
        has_ranks |= capture_has_ranks(part->capture);
        for (uint32_t id = 1; id < part->totals.pauses.by_track.count; id++)
            if (part->totals.pauses.by_track.items[id].count)
                VEC_PUSH(work.paused, {.part = part, .track = id});
    }
    VEC_EACH (row, work.analysis->rows)
        mpi_figures_add(&work.analysis->ranks.items[row->rank].figures, &row->figures);
    work.analysis->has_waits = can_match_calls(profile);
    if (has_ranks) {
        traffic_begin(&work.traffic);
        bool has_ids = mpi_match(
            &work.excerpt->run,
            (struct match_sink){.wait = take_wait,
                                .order = take_order,
                                .traffic = take_traffic,
                                .context = &work,
                                .wants_all = also.wants_all || work.analysis->is_estimated});
        traffic_end(&work.traffic);
        work.analysis->has_waits &= has_ids || !profile_fact(profile, FACT_ATTACHED);
    }
    if (work.analysis->is_estimated)
        limit_waits_to_totals(&work);
    work.analysis->has_causes =
        work.analysis->has_waits &&
        100 * work.unknown_ns <= MOST_UNKNOWN_PERCENT * MAX(work.wait_ns, profile_wall_ns(profile));
    VEC_FREE(work.paused);
    map_free(&work.ranks);
    map_free(&work.rows);
    return work.analysis;
}

const struct mpi_analysis *profile_mpi(const struct profile *profile)
{
    const struct mpi_analysis *analysis = profile_cached(profile, CACHED_MPI);
    return analysis ? analysis : analyse(profile, (struct match_sink){0});
}

void profile_match_mpi(const struct profile *profile, struct match_sink sink)
{
    struct summing work = {.also = sink, .excerpt = profile_excerpt(profile)};
    if (profile_cached(profile, CACHED_MPI))
        mpi_match(&work.excerpt->run, (struct match_sink){.wait = pass_on_wait,
                                                          .context = &work,
                                                          .wants_all = sink.wants_all});
    else
        analyse(profile, sink);
}
