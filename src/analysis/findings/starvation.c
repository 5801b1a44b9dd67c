// A consumer that keeps waiting for what a slower stage on the critical path produces.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/findings/work/queue_order.h"
#include "bare/text.h"
#include "base/units.h"

// A consumer waits again and again; a thread that waits once is only joining.
#define LEAST_WAITS 8
// Of the wall time. A consumer that waits less is fed well enough.
#define LEAST_WAIT_SHARE 0.2
// Of the producer's time. A thread that does less only hands out tasks and collects results.
#define LEAST_CONSUMER_SHARE 0.05

struct link {
    const struct team *producer, *consumer;
    uint32_t waiter;               // the consumer's member that waits most
    double waited_ns, consumer_ns; // for each member
    uint32_t wait_stack;
    struct user_place waits_at;
    bool uses_loader; // it asks a DataLoader, and so is a consumer however little it does
};

// The teams that the path comes to through a queue, after it has been on the producer.
static bool *fed_teams(const struct evidence *evidence, const struct team *producer)
{
    const struct work *work = &evidence->work;
    bool *is_fed_by = NEW_ARRAY(bool, evidence->teams.count), is_after = false;
    if (!work->path) {
        memset(is_fed_by, true, evidence->teams.count);
        return is_fed_by;
    }
    VEC_EACH (segment, work->path->segments) {
        if (is_after && wait_was_fed(&work->graph->waits.items[segment->wait]))
            is_fed_by[work->workers[segment->track].team] = true;
        is_after |= evidence_team(evidence, segment->track) == producer;
    }
    return is_fed_by;
}

// Work of its own that is on the path does not overlap with the producer's: that of a master
// between its workers' phases. Two threads that merely take turns are a pipeline all the same.
static double consumer_work_ns(const struct team *producer, const struct team *consumer)
{
    return producer->width == 1 && consumer->width == 1 ? consumer->useful_ns
                                                        : team_overlapped_ns(consumer);
}

static uint32_t usual_wait_stack(const struct work *work, uint32_t waiter)
{
    SCOPED(map_free) struct map by_stack = {0};
    uint32_t stack = 0;
    VEC_EACH (wait, work->waits)
        if (wait->track == waiter && wait_is_for_queue(wait->kind) && wait->waker &&
            times_add(&by_stack, wait->stack, (double)wait->ns) > (double)map_get(&by_stack, stack))
            stack = wait->stack;
    return stack;
}

// What it does before its first item and after its last, such as launching the job, is no
// consuming.
static double work_between_items_ns(const struct work *work, uint32_t waiter)
{
    const struct graph_track *track = work_track(work, waiter);
    uint64_t from_ns = UINT64_MAX, to_ns = 0;
    for (uint32_t id = track->first_wait; id < track->end_wait; id++) {
        const struct graph_wait *wait = &work->graph->waits.items[id];
        from_ns = wait_was_fed(wait) ? MIN(from_ns, wait->end_ns) : from_ns;
        to_ns = wait_was_fed(wait) ? wait->start_ns : to_ns;
    }
    // Short waits that were only summed have no times.
    if (from_ns >= to_ns)
        return work->workers[waiter].useful_ns;
    SCOPED(work_sum_free) struct work_sum sum = {.graph = work->graph};
    work_sum_add(&sum, waiter, from_ns, to_ns);
    work_sum_finish(&sum);
    double ns = 0;
    for (size_t i = 0; i < work->graph->activities.count; i++)
        ns += work_is_useful(&work->rows.items[i]) ? sum.activity_ns.items[i] : 0;
    return ns;
}

static bool uses_loader(const struct evidence *evidence, uint32_t waiter)
{
    const struct graph_track *track = work_track(&evidence->work, waiter);
    VEC_EACH (node, track->part->totals.nodes) {
        const char *source =
            evidence_function(evidence, track->part->functions[node->function])->source;
        if (node->track == track->id && source && text_equal(source, SOURCE_DATA_LOADER))
            return true;
    }
    return false;
}

static struct link link_to(const struct evidence *evidence, const struct team *producer,
                           const struct team *consumer)
{
    const struct worker *workers = evidence->work.workers;
    struct link link = {.producer = producer,
                        .consumer = consumer,
                        .consumer_ns = consumer_work_ns(producer, consumer)};
    uint64_t waits = 0;
    VEC_EACH (member, consumer->members) {
        link.waited_ns += workers[*member].queue_wait_ns / consumer->width;
        waits += workers[*member].queue_waits;
        if (workers[*member].queue_wait_ns > workers[link.waiter].queue_wait_ns)
            link.waiter = *member;
    }
    if (waits < LEAST_WAITS || link.waited_ns < LEAST_WAIT_SHARE * (double)evidence->wall_ns)
        return (struct link){0};
    link.wait_stack = usual_wait_stack(&evidence->work, link.waiter);
    link.waits_at = user_place_of_stack(
        evidence->profile, work_track(&evidence->work, link.waiter)->part, link.wait_stack, 0);
    link.uses_loader = uses_loader(evidence, link.waiter);
    double least_ns = LEAST_CONSUMER_SHARE * producer->path_useful_ns;
    bool is_launcher = workers[producer->members.items[0]].rank_process &&
                       !workers[link.waiter].rank_process &&
                       !evidence_function(evidence, link.waits_at.function)->is_own;
    if (!link.uses_loader &&
        (is_launcher || link.consumer_ns < least_ns ||
         (evidence->work.path && work_between_items_ns(&evidence->work, link.waiter) < least_ns)))
        return (struct link){0};
    return link;
}

// The producer can get faster until the next slowest stage takes over.
static double gain_of(const struct evidence *evidence, const struct link *link,
                      const double *weights)
{
    const struct work *work = &evidence->work;
    double next_ns = link->consumer_ns, open_ns = 0, ready_ns = 0;
    VEC_EACH (wait, work->waits) {
        const struct team *stages[] = {evidence_team(evidence, wait->track),
                                       evidence_team(evidence, wait->waker)};
        bool is_pipeline = wait_is_for_queue(wait->kind) || wait->kind == WAIT_PIPE_WRITE ||
                           wait->kind == WAIT_SOCKET_WRITE;
        for (size_t i = 0; i < COUNT_OF(stages) && is_pipeline; i++)
            if (stages[i] != link->producer && stages[1 - i] == link->producer)
                next_ns = MAX(next_ns, team_overlapped_ns(stages[i]));
    }
    VEC_EACH (row, work->rows) {
        open_ns += weights[row - work->rows.items];
        if (row->class == CLASS_READY && evidence_team(evidence, row->track) == link->producer)
            ready_ns += row->path_ns;
    }
    return MIN((open_ns - next_ns) * (1 + ready_ns / link->producer->path_useful_ns),
               link->waited_ns);
}

static void report(struct evidence *evidence, const struct link *link,
                   const struct culprit *culprit, const double *weights, double cost_ns)
{
    const struct work *work = &evidence->work;
    const char *waiter = evidence_name(evidence, link->waits_at.function);
    SCOPED_MEMORY char *who =
        link->consumer->width > 1 ? text_format("%" PRIu32 " workers each", link->consumer->width)
        : track_is_main_thread(work_track(work, link->waiter))
            ? text_copy("The main thread")
            : text_format("Thread %" PRIu64, work_track(work, link->waiter)->item->tid);
    SCOPED_MEMORY char *place = culprit_text(work, culprit);
    double on_core_ns = 0;
    VEC_EACH (row, work->rows)
        on_core_ns += row->uses_core ? weights[row - work->rows.items] : 0;
    bool sleeps = 2 * on_core_ns < culprit->all_ns, is_one = link->producer->width == 1;
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_STARVED_CONSUMER,
            .subject = text_copy(waiter),
            .message = text_format(
                "%s waited %s for input, in %s. The %s it spent %.0f%% of %s time %s %s.", who,
                format_ns(link->waited_ns).text, waiter,
                is_one ? "stage that produces" : "workers that produce",
                100 * culprit->ns / culprit->all_ns, is_one ? "its" : "their",
                sleeps ? "blocked in" : "in", place),
            .advice =
                sleeps ? "Add workers or fetch further ahead: they mostly wait, and so need "
                         "no cores of their own."
                       : "Make that function cheaper, or add workers if there are cores for them.",
            .cost_ns = whole_ns(cost_ns)},
        culprit, weights);
}

void rule_starved_consumer(struct evidence *evidence)
{
    const struct work *work = &evidence->work;
    const struct team *producer = evidence->teams.items;
    VEC_EACH (team, evidence->teams)
        producer = team->path_useful_ns > producer->path_useful_ns ? team : producer;
    if (!evidence_is_notable(evidence, producer->path_useful_ns))
        return;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && evidence_team(evidence, row->track) == producer)
            weights[row - work->rows.items] = row->open_ns;
    struct culprit culprit = culprit_find(work, weights);
    SCOPED_MEMORY bool *is_fed_by = fed_teams(evidence, producer);
    struct link best = {0};
    VEC_EACH (team, evidence->teams) {
        struct link link = team != producer && is_fed_by[team - evidence->teams.items]
                               ? link_to(evidence, producer, team)
                               : (struct link){0};
        if (link.uses_loader ||
            (link.consumer_ns > best.consumer_ns && !best.uses_loader &&
             waiter_is_downstream(work, &(struct stages){.busy = producer,
                                                         .waiting = team,
                                                         .busy_function = culprit.place.function,
                                                         .waiter = link.waiter,
                                                         .wait_stack = link.wait_stack})))
            best = link;
    }
    double cost_ns = best.consumer ? gain_of(evidence, &best, weights) : 0;
    if (evidence_is_notable(evidence, cost_ns))
        report(evidence, &best, &culprit, weights, cost_ns);
}
