// Semaphores and futexes that serve as locks, as Python's threading.Lock and Rust's Mutex do. They
// record no holder, but those that wait for one are also those that release it.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/path/what_if.h"
#include "base/units.h"

// A futex can also be a barrier, after which threads run the same code at once. Code under a lock
// has no more than this share of its time off the critical path.
#define MOST_OVERLAP_UNDER_FUTEX 0.04

struct candidate {
    const struct work *work;
    const struct counted_wait *longest;
    uint64_t key, ns, count;
};

static uint64_t object_key(const struct work *work, uint32_t track, uint64_t object)
{
    return hash_word(hash_word(object) + work->workers[track].team);
}

static bool may_be_lock(enum wait_kind kind, uint64_t object)
{
    return (kind == WAIT_SEMAPHORE || kind == WAIT_FUTEX) && object;
}

static bool drops_wait(const void *context, const struct graph_wait *wait)
{
    const struct candidate *candidate = context;
    return may_be_lock(wait->kind, wait->object) &&
           object_key(candidate->work, wait->track, wait->object) == candidate->key;
}

// The object at which the members of one team waited longest for each other.
static struct candidate find_candidate(const struct work *work)
{
    SCOPED(map_free) struct map sums = {0};
    struct candidate best = {.work = work};
    for (int pass = 0; pass < 2; pass++) {
        VEC_EACH (wait, work->waits) {
            uint64_t key = object_key(work, wait->track, wait->object);
            if (!may_be_lock(wait->kind, wait->object) || !wait->waker ||
                work->workers[wait->waker].team != work->workers[wait->track].team)
                continue;
            if (!pass && times_add(&sums, key, (double)wait->ns) > (double)map_get(&sums, best.key))
                best.key = key;
            if (!pass || key != best.key)
                continue;
            best.ns += wait->ns;
            best.count += wait->count;
            best.longest = best.longest && best.longest->ns > wait->ns ? best.longest : wait;
        }
    }
    return best;
}

static bool runs_alone(const struct work *work, const struct culprit *culprit)
{
    double all_ns = 0, path_ns = 0;
    VEC_EACH (row, work->rows) {
        bool counts = work_is_useful(row) && culprit_has_row(work, culprit, row);
        all_ns += counts ? row->all_ns : 0;
        path_ns += counts ? row->path_ns : 0;
    }
    return all_ns <= (1 + MOST_OVERLAP_UNDER_FUTEX) * path_ns;
}

// A thread that only ever waits for another, or only releases it, shares no lock with it.
static bool is_mutual(const struct candidate *candidate)
{
    const struct work *work = candidate->work;
    VEC_EACH (wait, work->waits)
        if (wait->track == candidate->longest->waker &&
            wait->object == candidate->longest->object && wait->stack == candidate->longest->stack)
            return true;
    return false;
}

void rule_semaphore_as_lock(struct evidence *evidence)
{
    const struct work *work = &evidence->work;
    struct candidate candidate = find_candidate(work);
    if (!work->path || candidate.ns < evidence->notable_ns || !is_mutual(&candidate))
        return;
    const struct counted_wait *wait = candidate.longest;
    const struct team *team = evidence_team(evidence, wait->track);
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    VEC_EACH (row, work->rows)
        if (work_is_useful(row) && evidence_team(evidence, row->track) == team)
            weights[row - work->rows.items] = row->open_ns;
    struct culprit culprit = culprit_find(work, weights);
    // Taking turns is what puts more than one member's work on the path.
    double busiest_ns = 0;
    VEC_EACH (member, team->members)
        busiest_ns = MAX(busiest_ns, work->workers[*member].useful_ns);
    if (!evidence_is_notable(evidence, culprit.all_ns - busiest_ns) ||
        (wait->kind == WAIT_FUTEX && !runs_alone(work, &culprit)))
        return;
    uint64_t cost_ns =
        what_if_gain_ns(work->graph, &(struct what_if){.drops = drops_wait, .context = &candidate});
    if (cost_ns < evidence->notable_ns)
        return;
    struct culprit site = {.place = user_place_of_stack(
                               work->profile, work_track(work, wait->track)->part, wait->stack, 0)};
    const char *name = evidence_name(evidence, site.place.function);
    SCOPED_MEMORY char *place = culprit_text(work, &culprit);
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_CONTENDED_LOCK,
            .subject = text_format("the lock in %s", name),
            .message = text_format(
                "%" PRIu32 " workers waited %s for each other at the lock in %s, %" PRIu64
                " times. Their time goes mostly to %s.",
                team->width, format_ns((double)candidate.ns).text, name, candidate.count, place),
            .advice = LOCK_ADVICE,
            .cost_ns = cost_ns},
        &site, weights);
}
