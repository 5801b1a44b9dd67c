// Locks that make threads take turns on the critical path.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/path/what_if.h"
#include "analysis/summaries/tally_rows.h"
#include "analysis/summaries/window.h"
#include "bare/bounds.h"
#include "bare/text.h"
#include "base/units.h"

// Enough to show that threads keep contending for the lock, and did not just once.
#define LEAST_RECURRING_WAITS 10
// Each costs a replay of the graph.
#define MOST_CANDIDATES 3

struct lock {
    uint64_t waits, wait_ns, hold_ns;
    const struct tally_row *holder; // the one that caused most waiting
};

// The lock in the graph: it has an address in each process, and there are threads that wait for it.
struct lock_use {
    const struct work *work;
    struct map addresses;
    bool *is_of_user; // for each team
    bool has_waits;
};

static uint64_t address_key(uint32_t process, uint64_t address)
{
    return hash_word(address) + process;
}

static bool is_wait_for(const struct lock_use *use, uint32_t track, enum wait_kind kind,
                        uint64_t object)
{
    return wait_is_for_lock(kind) &&
           map_get(&use->addresses, address_key(work_track(use->work, track)->process, object));
}

static bool drops_wait(const void *use, const struct graph_wait *wait)
{
    return is_wait_for(use, wait->track, wait->kind, wait->object);
}

static void find_users(struct lock_use *use, const char *subject)
{
    const struct work *work = use->work;
    VEC_EACH (part, work->profile->parts) {
        uint32_t first = work->graph->first_tracks.items[part - work->profile->parts.items];
        for (uint32_t id = 1; id < tally_count(part->catalog); id++) {
            const struct tally_item *tally = tally_at(part->catalog, id);
            if (tally->kind == TALLY_LOCK &&
                text_equal(catalog_text(part->catalog, tally->subject), subject))
                map_put(&use->addresses, address_key(first + (uint32_t)tally->track, tally->number),
                        1);
        }
    }
    VEC_EACH (wait, work->waits) {
        if (!is_wait_for(use, wait->track, wait->kind, wait->object))
            continue;
        use->has_waits = true;
        use->is_of_user[work->workers[wait->track].team] = true;
        use->is_of_user[work->workers[wait->waker].team] |= wait->waker != 0;
    }
}

// A thread that wakes a waiter often loses its core to it, and then waits for the core instead of
// the lock. Either way the holds come one after the other, unless they add up to more than the run:
// those are of readers, or of several processes.
static double gain_by_holds(const struct evidence *evidence, const struct lock *lock)
{
    const struct work *work = &evidence->work;
    if (lock->waits < LEAST_RECURRING_WAITS || lock->hold_ns > evidence->wall_ns)
        return 0;
    double unhindered_ns = (double)evidence->wall_ns - evidence_spare_ns(evidence), all_ns = 0;
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        unhindered_ns = MAX(unhindered_ns, work->workers[id].useful_ns);
        all_ns += work->workers[id].useful_ns;
    }
    return MIN((double)lock->hold_ns, all_ns) - unhindered_ns;
}

// Without a timeline: the share of the threads' time that went on waiting for it.
static double gain_by_totals(const struct evidence *evidence, const struct lock *lock,
                             double cpu_ns)
{
    double wait_ns = (double)lock->wait_ns;
    return MIN((double)evidence->wall_ns * wait_ns / (wait_ns + MAX(cpu_ns, (double)lock->hold_ns)),
               wait_ns);
}

// Short waits are only summed, which a replay cannot put in order. Without the lock the path would
// be no longer than its busiest user's work.
static double gain_by_waits(const struct evidence *evidence, const struct lock_use *use,
                            double path_ns)
{
    const struct work *work = &evidence->work;
    double busiest_ns = (double)evidence->wall_ns - evidence_spare_ns(evidence), waited_ns = 0;
    size_t users = 0;
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        if (!use->is_of_user[work->workers[id].team])
            continue;
        busiest_ns = MAX(busiest_ns, work->workers[id].useful_ns);
        users++;
    }
    VEC_EACH (wait, work->waits)
        waited_ns += is_wait_for(use, wait->track, wait->kind, wait->object) ? (double)wait->ns : 0;
    return MIN(path_ns - busiest_ns, waited_ns / (double)MAX(users, 1));
}

// Gives the rows of the threads that use it their weights.
static double gain_of(const struct evidence *evidence, const struct lock *lock, double *weights)
{
    const struct work *work = &evidence->work;
    SCOPED_MEMORY bool *is_of_user = NEW_ARRAY(bool, evidence->teams.count);
    struct lock_use use = {.work = work, .is_of_user = is_of_user};
    find_users(&use, lock->holder->subject);
    bool is_in_graph = work->path && use.has_waits && !profile_cuts_tallies(evidence->profile);
    double path_ns = 0, worked_ns = 0, cpu_ns = (double)profile_tallied_cpu_ns(evidence->profile);
    VEC_EACH (row, work->rows) {
        bool counts = !is_in_graph || is_of_user[work->workers[row->track].team];
        weights[row - work->rows.items] = counts ? row->open_ns : 0;
        path_ns += counts ? row->path_ns : 0;
        worked_ns +=
            counts && (work_is_useful(row) || row->class == CLASS_RUNTIME) ? row->path_ns : 0;
    }
    double ns = is_in_graph
                    ? (double)what_if_gain_ns(
                          work->graph, &(struct what_if){.drops = drops_wait, .context = &use})
                    : gain_by_totals(evidence, lock, cpu_ns);
    double least_ns = is_in_graph ? gain_by_waits(evidence, &use, worked_ns) : 0;
    map_free(&use.addresses);
    ns = MAX(ns, least_ns);
    ns = MAX(ns, gain_by_holds(evidence, lock));
    return is_in_graph ? MIN(ns, path_ns) : ns;
}

static void report_if_notable(struct evidence *evidence, const struct lock *lock)
{
    if (lock->wait_ns + lock->hold_ns < evidence->notable_ns)
        return;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, evidence->work.rows.count);
    double cost_ns = gain_of(evidence, lock, weights);
    if (!evidence_is_notable(evidence, cost_ns))
        return;
    const struct stack_text *site = &lock->holder->text;
    struct user_place held = {.function = site->function, .file = site->file, .line = site->line};
    named_callers_apply(&evidence->work.named_callers, held.function, &held);
    struct culprit culprit = culprit_find(&evidence->work, weights);
    SCOPED_MEMORY char *place = culprit_text(&evidence->work, &culprit);
    SCOPED_MEMORY char *usual = culprit.place.function && culprit.place.function != held.function
                                    ? text_format(" The threads' time goes mostly to %s.", place)
                                    : text_copy("");
    evidence_report_at(
        evidence,
        (struct finding){
            .kind = FINDING_CONTENDED_LOCK,
            .subject = text_copy(lock->holder->subject),
            .message = text_format("Threads waited %s for the %s %s, %" PRIu64
                                   " times. While in demand it was held for %s, most by %s.%s",
                                   format_ns((double)lock->wait_ns).text, lock->holder->name,
                                   lock->holder->subject, lock->waits,
                                   format_ns((double)lock->hold_ns).text,
                                   evidence_name(evidence, held.function), usual),
            .advice = LOCK_ADVICE,
            .cost_ns = whole_ns(cost_ns)},
        &(struct culprit){.place = held}, weights);
}

static int most_awaited_first(const void *a, const void *b)
{
    return ORDER_OF(((const struct lock *)b)->wait_ns, ((const struct lock *)a)->wait_ns);
}

// Conditions, semaphores and barriers have no holder.
void rule_contended_lock(struct evidence *evidence)
{
    SCOPED(tally_rows_free) struct tally_rows sums;
    SCOPED(map_free) struct map index = {0};
    VEC(struct lock) locks = {0};
    tally_rows_sum(&sums, evidence->profile, TALLY_LOCK, 0);
    VEC_EACH (row, sums.rows) {
        if (text_equal(row->subject, OTHER_LOCKS))
            continue;
        if (!map_get(&index, (uintptr_t)row->subject)) {
            VEC_ADD(locks);
            map_put(&index, (uintptr_t)row->subject, locks.count);
        }
        struct lock *lock = &locks.items[map_get(&index, (uintptr_t)row->subject) - 1];
        lock->waits += row->values[LOCK_WAITS];
        lock->wait_ns += row->values[LOCK_WAIT_TIME];
        lock->hold_ns += row->values[LOCK_HOLD_TIME];
        lock->holder = row->values[LOCK_CAUSED_TIME] >
                               (lock->holder ? lock->holder->values[LOCK_CAUSED_TIME] : 0)
                           ? row
                           : lock->holder;
    }
    VEC_SORT(locks, most_awaited_first);
    size_t tried = 0;
    VEC_EACH (lock, locks)
        if (lock->holder && tried++ < MOST_CANDIDATES)
            report_if_notable(evidence, lock);
    VEC_FREE(locks);
}
