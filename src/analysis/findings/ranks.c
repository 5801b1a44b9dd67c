// Ranks that wait for one another: for the same rank, for one after another, or along a chain.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/findings/work/balance.h"
#include "analysis/summaries/window.h"
#include "base/units.h"

// A rank with less than this share of the mean time in the ranks' main function does not run it.
#define LEAST_SHARE_OF_WORKER 0.05
// A rank with this share of the path's work is the late one, whatever the totals say.
#define LEAST_SHARE_OF_LATE_RANK 0.8
// A rank that waits through this share of another's turn has done nothing beside it.
#define LEAST_IDLE_SHARE_OF_TURN 0.95
// Turns make a function take at least twice a rank's part; this allows for some overlap.
#define LEAST_STRETCH_OF_TURNS 1.5
// One other busy process takes half of a rank's core, which is the noise of any shared machine.
#define LEAST_STRETCH_OF_CROWDED_RANK 2.5

struct rank {
    uint32_t thread;  // the one that waits most in MPI
    bool is_master;   // it hands out work or serves the others, and so is meant to wait
    double useful_ns; // of that thread
    double path_ns;   // the useful work of all its threads on the critical path
    double waited_ns;
};

struct ranks {
    struct evidence *evidence;
    VEC(struct rank) all;
    struct map by_process; // 1 + the index
    struct balance balance;
    double mean_useful_ns, mean_waited_ns; // without masters
};

static struct rank *rank_of(const struct ranks *ranks, uint32_t track)
{
    uint64_t found = map_get(&ranks->by_process, ranks->evidence->work.workers[track].rank_process);
    return found ? &ranks->all.items[found - 1] : NULL;
}

static void list_ranks(struct ranks *ranks)
{
    const struct work *work = &ranks->evidence->work;
    SCOPED_MEMORY double *in_mpi_ns = NEW_ARRAY(double, work->graph->tracks.count);
    VEC_EACH (row, work->rows)
        in_mpi_ns[row->track] += !work->path && row->class == CLASS_MPI ? row->all_ns : 0;
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        const struct worker *worker = &work->workers[id];
        if (!worker->rank_process || !worker->team)
            continue;
        if (!rank_of(ranks, id)) {
            VEC_PUSH(ranks->all, {.waited_ns = -1});
            map_put(&ranks->by_process, worker->rank_process, ranks->all.count);
        }
        struct rank *rank = rank_of(ranks, id);
        double waited_ns = MAX(worker->message_wait_ns + worker->collective_wait_ns, in_mpi_ns[id]);
        if (waited_ns > rank->waited_ns)
            *rank = (struct rank){.thread = id, .waited_ns = waited_ns};
    }
}

// Masters are fewer than their workers, do not do what those do, and wait for single messages.
static void find_masters(struct ranks *ranks)
{
    const struct work *work = &ranks->evidence->work;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    SCOPED_MEMORY double *in_main_ns = NEW_ARRAY(double, work->graph->tracks.count);
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && rank_of(ranks, row->track) &&
            rank_of(ranks, row->track)->thread == row->track)
            weights[row - work->rows.items] = row->all_ns;
    struct culprit usual = culprit_find(work, weights);
    VEC_EACH (row, work->rows)
        if (row->place.function == usual.place.function)
            in_main_ns[row->track] += weights[row - work->rows.items];
    size_t masters = 0;
    VEC_EACH (rank, ranks->all) {
        const struct worker *worker = &work->workers[rank->thread];
        rank->is_master = in_main_ns[rank->thread] * (double)ranks->all.count <
                              LEAST_SHARE_OF_WORKER * usual.ns &&
                          worker->message_wait_ns >= worker->collective_wait_ns;
        masters += rank->is_master;
    }
    VEC_EACH (rank, ranks->all)
        rank->is_master &= 2 * masters < ranks->all.count;
}

static void measure(struct ranks *ranks)
{
    const struct work *work = &ranks->evidence->work;
    SCOPED_MEMORY struct group_role *roles =
        NEW_ARRAY(struct group_role, work->graph->tracks.count);
    struct group_balance *group = VEC_REACH(ranks->balance.groups, 1);
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        struct rank *rank = rank_of(ranks, id);
        if (!rank)
            continue;
        roles[id] =
            (struct group_role){.group = 1, .is_member = rank->thread == id && !rank->is_master};
        group->width += roles[id].is_member;
        rank->path_ns += work->workers[id].path_useful_ns;
    }
    balance_measure(&ranks->balance, work, roles);
    VEC_EACH (rank, ranks->all) {
        rank->useful_ns = work->workers[rank->thread].useful_ns;
        ranks->mean_useful_ns += rank->is_master ? 0 : rank->useful_ns / group->width;
        ranks->mean_waited_ns += rank->is_master ? 0 : rank->waited_ns / group->width;
    }
}

// The rank that accounts for the imbalance by itself, or NULL.
static const struct rank *find_late(const struct ranks *ranks)
{
    const struct rank *busiest = ranks->all.items, *most_critical = busiest;
    double path_ns = 0;
    VEC_EACH (rank, ranks->all) {
        busiest = rank->useful_ns > busiest->useful_ns ? rank : busiest;
        most_critical = rank->path_ns > most_critical->path_ns ? rank : most_critical;
        path_ns += rank->path_ns;
    }
    if (most_critical->path_ns >= LEAST_SHARE_OF_LATE_RANK * path_ns)
        return most_critical;
    return 2 * (busiest->useful_ns - ranks->mean_useful_ns) >=
                   ranks->balance.groups.items[1].excess_ns
               ? busiest
               : NULL;
}

// The time on the path in turns of one rank throughout which the next rank only waited. A turn
// that the edge of a stretch cuts may have lost the part in which that rank worked, so the others
// stand for it.
static double relayed_ns(const struct ranks *ranks)
{
    const struct work *work = &ranks->evidence->work;
    const struct rank *current = NULL;
    uint64_t since_ns = 0, sum_ns = 0, whole_ns = 0, cut_ns = 0;
    VEC_EACH (segment, work->path->segments) {
        const struct rank *rank = rank_of(ranks, segment->track);
        if (rank == current)
            continue;
        const struct graph_wait *wait = &work->graph->waits.items[segment->wait];
        uint64_t turn_ns = segment->from_ns - since_ns;
        bool is_cut = stretches_have_edge(&work->graph->stretches, since_ns, segment->from_ns);
        *(is_cut ? &cut_ns : &whole_ns) += rank && current ? turn_ns : 0;
        if (rank && current && !is_cut &&
            (double)graph_waited_ns(wait) >= LEAST_IDLE_SHARE_OF_TURN * (double)turn_ns)
            sum_ns += turn_ns;
        current = rank;
        since_ns = segment->from_ns + (wait->end_ns - wait->release_ns);
        since_ns = MIN(since_ns, segment->to_ns);
    }
    return (double)sum_ns * (1 + (double)cut_ns / (double)MAX(whole_ns, 1));
}

struct function_shares {
    double path_ns, late_ns, others_ns; // the last is a mean
    size_t ranks;                       // that run it
};

static struct function_shares shares_of(const struct ranks *ranks, const struct culprit *culprit,
                                        const struct rank *late)
{
    const struct work *work = &ranks->evidence->work;
    SCOPED_MEMORY bool *runs_it = NEW_ARRAY(bool, ranks->all.count);
    struct function_shares shares = {0};
    VEC_EACH (row, work->rows) {
        const struct rank *rank = rank_of(ranks, row->track);
        if (!rank || !culprit_has_row(work, culprit, row) || !work_is_useful(row))
            continue;
        shares.path_ns += row->path_ns;
        if (row->track != rank->thread && row->class != CLASS_DEVICE)
            continue;
        shares.ranks += !EXCHANGE(runs_it[rank - ranks->all.items], true);
        if (rank == late)
            shares.late_ns += row->all_ns;
        else
            shares.others_ns += row->all_ns / (double)(ranks->all.count - (late != NULL));
    }
    return shares;
}

static double others_waited_ns(const struct ranks *ranks, const struct rank *late)
{
    double ns = 0;
    VEC_EACH (rank, ranks->all)
        ns += rank == late ? 0 : rank->waited_ns / (double)(ranks->all.count - 1);
    return ns;
}

static struct finding describe_late(const struct ranks *ranks, const struct rank *late,
                                    const struct culprit *culprit, const char *place)
{
    const struct work *work = &ranks->evidence->work;
    struct function_shares shares = shares_of(ranks, culprit, late);
    SCOPED_MEMORY char *cause =
        !culprit->place.function ? text_copy("")
        : shares.ranks == 1
            ? text_format(" It spent %s in %s, which no other rank runs.",
                          format_ns(shares.late_ns).text, place)
            : text_format(" It spent %s in %s, and they %s.", format_ns(shares.late_ns).text, place,
                          format_ns(shares.others_ns).text);
    char *subject = track_text(work, late->thread);
    return (struct finding){
        .kind = FINDING_LATE_RANK,
        .subject = subject,
        .message = text_format("R%s is late: the others each waited %s for it, directly or through "
                               "their neighbours.%s",
                               subject + 1, format_ns(others_waited_ns(ranks, late)).text, cause),
        .advice = shares.ranks == 1 && culprit->place.function
                      ? "Share that work among all ranks, or do it while they are still busy."
                      : "Give that rank less of the work. --view imbalance compares every function "
                        "across the ranks."};
}

static struct finding describe_turns(const struct ranks *ranks, const struct culprit *culprit,
                                     const char *place)
{
    const struct evidence *evidence = ranks->evidence;
    struct function_shares shares = shares_of(ranks, culprit, NULL);
    char *subject = text_copy(evidence_name(evidence, culprit->place.function));
    if (shares.ranks > 1 && evidence->work.path &&
        shares.path_ns >= LEAST_STRETCH_OF_TURNS * shares.others_ns &&
        2 * relayed_ns(ranks) >= ranks->balance.groups.items[1].excess_ns)
        return (struct finding){
            .kind = FINDING_SERIALIZED_RANKS,
            .subject = subject,
            .message = text_format("The ranks run %s one after another, each waiting for the one "
                                   "before. That takes %s, though a rank's part is only %s.",
                                   place, format_ns(shares.path_ns).text,
                                   format_ns(shares.others_ns).text),
            .advice = "Let each rank work before it receives, or pass smaller pieces on, so that "
                      "the next rank can begin sooner."};
    return (struct finding){
        .kind = FINDING_RANK_IMBALANCE,
        .subject = subject,
        .message =
            text_format("The ranks each waited %s for whichever was late, and that changes "
                        "during the run. The late one spent %s in %s, and the average rank %s.",
                        format_ns(ranks->mean_waited_ns).text, format_ns(shares.path_ns).text,
                        place, format_ns(shares.others_ns).text),
        .advice = "Balance each phase by itself, and again as the load moves; or synchronize less "
                  "often, so that the differences cancel out."};
}

// The graph takes all time without samples as time without a core, but a rank that keeps yielding
// also runs between the kernel's ticks. The kernel's own count knows better.
static double ready_by_kernel_ns(const struct graph_track *track, double otherwise_ns)
{
    SCOPED_MEMORY struct usage *usages = usage_of_tracks(track->part);
    const struct usage *usage = &usages[track->id];
    return usage->known[USAGE_READY_NS] ? (double)usage->values[USAGE_READY_NS] : otherwise_ns;
}

static void check_crowding(const struct ranks *ranks)
{
    struct evidence *evidence = ranks->evidence;
    SCOPED_MEMORY double *weights = evidence_open_time(evidence, CLASS_READY);
    uint32_t thread = heaviest_track(&evidence->work, weights);
    const struct rank *late = rank_of(ranks, thread);
    if (!late)
        return;
    double ready_ns = 0, others_ready_ns = 0;
    VEC_EACH (row, evidence->work.rows) {
        const struct rank *rank = rank_of(ranks, row->track);
        if (row->class != CLASS_READY || !rank || rank->thread != row->track)
            continue;
        ready_ns += rank == late ? row->path_ns : 0;
        others_ready_ns = rank == late ? others_ready_ns : others_ready_ns + row->all_ns;
    }
    double awake_ns = late->path_ns + ready_ns;
    ready_ns = MIN(ready_ns, ready_by_kernel_ns(work_track(&evidence->work, thread), ready_ns));
    double cost_ns = MIN(ready_ns - others_ready_ns / (double)(ranks->all.count - 1),
                         others_waited_ns(ranks, late));
    if (2 * cost_ns < ready_ns || !evidence_is_notable(evidence, cost_ns) ||
        awake_ns < LEAST_STRETCH_OF_CROWDED_RANK * (awake_ns - ready_ns))
        return;
    char *subject = track_text(&evidence->work, thread);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_LATE_RANK,
            .subject = subject,
            .message =
                text_format("R%s is late because it had no core for %s, and not for its work. "
                            "The others each waited %s for it.",
                            subject + 1, format_ns(ready_ns).text,
                            format_ns(others_waited_ns(ranks, late)).text),
            .advice = "Look for another process on its core, and at how ranks are bound.",
            .cost_ns = whole_ns(cost_ns)},
        &(struct culprit){0}, weights);
}

// Then whichever was preempted last is late, and that hides how the work is shared in each step.
static bool all_are_crowded(const struct ranks *ranks)
{
    VEC_EACH (rank, ranks->all) {
        const struct graph_track *track = work_track(&ranks->evidence->work, rank->thread);
        const struct track_totals *totals = &track->part->tracks[track->id];
        uint64_t awake_ns = excess(profile_track_ns(track->part, track->item), totals->blocked_ns);
        if (!track->part->recorded.blocked_time || !totals->samples ||
            (double)awake_ns < LEAST_STRETCH_OF_CROWDED_RANK * (double)totals->cpu_ns)
            return false;
    }
    return true;
}

static void check_work(const struct ranks *ranks)
{
    struct evidence *evidence = ranks->evidence;
    const struct group_balance *group = &ranks->balance.groups.items[1];
    // Ranks that share cores would still share them, and no more can be gained than was waited.
    uint64_t cores = profile_fact(evidence->profile, FACT_CORES);
    bool share_cores = cores && ranks->all.count > cores;
    double cost_ns =
        MIN(group->excess_ns * (share_cores ? 1 : group->stretch), ranks->mean_waited_ns);
    if (!evidence_is_notable(evidence, cost_ns)) {
        if (!share_cores)
            check_crowding(ranks);
        return;
    }
    struct culprit culprit = culprit_find(&evidence->work, ranks->balance.excess_ns);
    SCOPED_MEMORY char *place = culprit_text(&evidence->work, &culprit);
    const struct rank *late = find_late(ranks);
    struct finding finding =
        late ? describe_late(ranks, late, &culprit, place) : describe_turns(ranks, &culprit, place);
    if (finding.kind == FINDING_RANK_IMBALANCE && !share_cores && all_are_crowded(ranks)) {
        free(finding.subject);
        free(finding.message);
        return;
    }
    finding.cost_ns = whole_ns(cost_ns);
    evidence_report_at(evidence, finding, &culprit, ranks->balance.excess_ns);
}

void rule_ranks(struct evidence *evidence)
{
    struct ranks ranks = {.evidence = evidence};
    list_ranks(&ranks);
    if (ranks.all.count > 1) {
        find_masters(&ranks);
        measure(&ranks);
        check_work(&ranks);
    }
    VEC_FREE(ranks.all);
    map_free(&ranks.by_process);
    balance_free(&ranks.balance);
}
