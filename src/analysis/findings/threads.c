// Teams of threads or processes with unequal work, and serial sections between their parallel ones.
#include <inttypes.h>

#include "analysis/findings/rules.h"
#include "analysis/findings/work/balance.h"
#include "base/units.h"

// Of the wall time, for each member. A team that works less does not make the program parallel.
#define LEAST_PARALLEL_SHARE 0.03
// Of the wall time, for work before and after a team's. By Amdahl's law, this much limits the
// speed-up to four.
#define LEAST_SERIAL_SHARE 0.25
// A function is serial if less than this share of its time is off the critical path.
#define MOST_OVERLAP_OF_SERIAL_CODE 0.02

#define ALL_CALLERS UINT32_MAX

enum loss_kind { SERIAL, UNEVEN, LOSS_KINDS };

struct team_loss {
    double excess_ns[LOSS_KINDS], cost_ns[LOSS_KINDS];
};

struct scan {
    struct evidence *evidence;
    struct group_role *roles; // the groups are the teams
    struct balance balance;
    bool *is_serial; // for each row
    struct team_loss *losses;
};

// The run waits for most of what it does, unlike for workers that fetch ahead.
static bool is_parallel_phase(const struct evidence *evidence, const struct team *team)
{
    double each_ns = team->useful_ns / MAX(team->width, 1);
    return team->width > 1 && (team->meets || 2 * team->path_useful_ns >= each_ns) &&
           team->useful_ns - MAX(team->path_useful_ns, each_ns) >=
               LEAST_PARALLEL_SHARE * (double)evidence->wall_ns * (team->width - 1) / team->width;
}

// That threads can sleep side by side does not show that computing could be shared.
static bool could_take_over(const struct team *team, const struct worker *worker)
{
    return team->meets || 2 * team->cpu_ns >= team->useful_ns ||
           2 * worker->cpu_ns < worker->useful_ns;
}

// A thread without a team is measured against the busiest team of its rank, or else of the job.
static void assign_roles(const struct scan *scan)
{
    const struct evidence *evidence = scan->evidence;
    const struct work *work = &evidence->work;
    SCOPED_MEMORY uint32_t *busiest = NEW_ARRAY(uint32_t, work->graph->tracks.count);
    for (uint32_t id = 1; id < evidence->teams.count; id++) {
        const struct team *team = &evidence->teams.items[id];
        uint32_t *known = &busiest[work->workers[team->members.items[0]].rank_process];
        if (is_parallel_phase(evidence, team) &&
            team->useful_ns > evidence->teams.items[*known].useful_ns)
            *known = id;
    }
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        const struct worker *worker = &work->workers[id];
        if (evidence_team(evidence, id)->width > 1)
            scan->roles[id] = (struct group_role){.group = worker->team, .is_member = true};
        else if (worker->team &&
                 could_take_over(&evidence->teams.items[busiest[worker->rank_process]], worker))
            scan->roles[id] =
                (struct group_role){.group = busiest[worker->rank_process], .is_guest = true};
    }
}

// A helper function can be serial for one caller and parallel for another. Where a thread begins
// with it, that stands for any caller.
static void mark_serial_rows(const struct scan *scan)
{
    const struct work *work = &scan->evidence->work;
    SCOPED(map_free) struct map on_path = {0};
    SCOPED(map_free) struct map off_path = {0};
    VEC_EACH (row, work->rows) {
        if (!work_is_useful(row) || !scan->roles[row->track].is_member)
            continue;
        double off_ns = scan->balance.beside_ns[row - work->rows.items] - row->path_ns;
        const uint64_t keys[] = {key_pair(row->place.function, work_caller(work, row)),
                                 key_pair(row->place.function, ALL_CALLERS)};
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            times_add(&on_path, keys[i], row->path_ns);
            times_add(&off_path, keys[i], MAX(off_ns, 0));
        }
    }
    VEC_EACH (row, work->rows) {
        const struct team *team = evidence_team(scan->evidence, row->track);
        uint32_t function = row->place.function, caller = work_caller(work, row);
        uint64_t key = key_pair(function, caller ? caller : ALL_CALLERS),
                 off_ns = map_get(&off_path, key) +
                          (caller ? map_get(&off_path, key_pair(function, 0)) : 0);
        scan->is_serial[row - work->rows.items] =
            !scan->roles[row->track].is_member || team->is_commands ||
            (team->is_openmp && !row->in_openmp &&
             track_is_main_thread(work_track(work, row->track))) ||
            (double)off_ns < MOST_OVERLAP_OF_SERIAL_CODE * (double)map_get(&on_path, key);
    }
}

// No more can be gained than the team's members were idle. Those that wait for a lock were not.
static double loss_of(const struct scan *scan, uint32_t id)
{
    const struct evidence *evidence = scan->evidence;
    const struct team *team = &evidence->teams.items[id];
    const struct group_balance *group = &scan->balance.groups.items[id];
    double lock_wait_ns = 0;
    VEC_EACH (member, team->members)
        lock_wait_ns += evidence->work.workers[*member].lock_wait_ns / team->width;
    double ns =
        MIN(group->excess_ns * group->stretch, group->path_ns - group->busy_ns) - lock_wait_ns;
    return MAX(ns, 0);
}

static void measure_losses(const struct scan *scan)
{
    const struct evidence *evidence = scan->evidence;
    const struct work *work = &evidence->work;
    for (size_t i = 0; i < work->rows.count; i++)
        scan->losses[scan->roles[work->rows.items[i].track].group]
            .excess_ns[scan->is_serial[i] ? SERIAL : UNEVEN] += scan->balance.excess_ns[i];
    double spare_ns = evidence_spare_ns(evidence);
    for (uint32_t id = 1; id < evidence->teams.count; id++) {
        const struct team *team = &evidence->teams.items[id];
        struct team_loss *loss = &scan->losses[id];
        double serial_ns = MAX(loss->excess_ns[SERIAL], 0),
               uneven_ns = MAX(loss->excess_ns[UNEVEN], 0);
        if (team->width < 2 || team->serves || serial_ns + uneven_ns == 0)
            continue;
        // A pool may well have more members than cores, and then some are always idle.
        double ns = loss_of(scan, id);
        ns = team->meets ? ns : MIN(ns, spare_ns);
        loss->cost_ns[SERIAL] = ns * serial_ns / (serial_ns + uneven_ns);
        loss->cost_ns[UNEVEN] = ns - loss->cost_ns[SERIAL];
        double alone_ns = serial_ns * scan->balance.groups.items[id].stretch;
        if (!team->meets && alone_ns < LEAST_SERIAL_SHARE * (double)evidence->wall_ns *
                                           (team->width - 1) / team->width)
            loss->cost_ns[SERIAL] = 0;
        if (team->meets && !is_parallel_phase(evidence, team))
            loss->cost_ns[SERIAL] = 0;
    }
}

static const char *members_noun(const struct evidence *evidence, const struct team *team)
{
    bool has_threads = false;
    VEC_EACH (member, team->members)
        has_threads |= !track_is_main_thread(work_track(&evidence->work, *member));
    return has_threads ? "threads" : "processes";
}

// Of a function, or of all that a command does: the time on the path, and the members' mean.
static void sum_times(const struct scan *scan, const struct culprit *culprit, enum loss_kind kind,
                      double ns[2])
{
    const struct work *work = &scan->evidence->work;
    VEC_EACH (row, work->rows) {
        size_t i = (size_t)(row - work->rows.items);
        uint32_t group = scan->roles[row->track].group;
        if (!group || !work_is_useful(row) || scan->is_serial[i] != (kind == SERIAL) ||
            (culprit->place.function ? !culprit_has_row(work, culprit, row)
                                     : row->track != culprit->track))
            continue;
        ns[0] += row->path_ns;
        ns[1] += scan->balance.beside_ns[i] / scan->balance.groups.items[group].width;
    }
}

static void report(const struct scan *scan, enum loss_kind kind, const double *weights,
                   double cost_ns)
{
    struct evidence *evidence = scan->evidence;
    const struct work *work = &evidence->work;
    struct culprit culprit = culprit_find(work, weights);
    uint32_t heaviest = heaviest_track(work, weights);
    bool is_command = evidence_team(evidence, heaviest)->is_commands &&
                      evidence->teams.items[scan->roles[heaviest].group].is_commands;
    if (is_command)
        culprit = (struct culprit){.track = heaviest};
    const struct team *team = &evidence->teams.items[scan->roles[culprit.track].group];
    SCOPED_MEMORY char *place =
        is_command ? track_text(work, heaviest) : culprit_text(work, &culprit);
    double ns[2] = {0};
    sum_times(scan, &culprit, kind, ns);
    struct finding finding = {
        .kind = kind == SERIAL ? FINDING_SERIAL_SECTION : FINDING_THREAD_IMBALANCE,
        .subject = text_copy(is_command ? place : evidence_name(evidence, culprit.place.function)),
        .cost_ns = whole_ns(cost_ns)};
    if (kind == SERIAL) {
        finding.message =
            text_format("The run can use %" PRIu32
                        " %s at once, but for much of it only one works. Most of that "
                        "time, %s, goes to %s.",
                        team->width, members_noun(evidence, team), format_ns(ns[0]).text, place);
        finding.advice = is_command
                             ? "Split that step up, start it sooner, or make less depend on it."
                             : "Make that part parallel too: no number of threads will shorten it.";
    } else {
        finding.message = text_format(
            "%" PRIu32
            " %s share the work unevenly. The one that the others waited for spent %s in "
            "%s, and the average one %s.",
            team->width, members_noun(evidence, team), format_ns(ns[0]).text, place,
            format_ns(ns[1]).text);
        finding.advice =
            team->is_openmp ? "Divide the work more evenly, or try schedule(dynamic)."
            : team->meets
                ? "Divide the work of each step more evenly, or hand it out in small "
                  "pieces as threads become free."
                : "Split the largest tasks, or start them first: more workers will not help.";
    }
    evidence_report_at(evidence, finding, &culprit, weights);
}

// The teams of all ranks make one finding, since the path moves among them.
static void report_if_notable(const struct scan *scan, enum loss_kind kind)
{
    const struct work *work = &scan->evidence->work;
    double cost_ns = 0;
    for (size_t id = 1; id < scan->evidence->teams.count; id++)
        cost_ns += scan->losses[id].cost_ns[kind];
    if (!evidence_is_notable(scan->evidence, cost_ns))
        return;
    SCOPED_MEMORY double *weights = NEW_ARRAY(double, work->rows.count);
    for (size_t i = 0; i < work->rows.count; i++) {
        const struct team_loss *loss = &scan->losses[scan->roles[work->rows.items[i].track].group];
        if (loss->cost_ns[kind] > 0 && scan->is_serial[i] == (kind == SERIAL))
            weights[i] = scan->balance.excess_ns[i] * loss->cost_ns[kind] / loss->excess_ns[kind];
    }
    report(scan, kind, weights, cost_ns);
}

void rule_threads(struct evidence *evidence)
{
    const struct work *work = &evidence->work;
    SCOPED_MEMORY struct group_role *roles =
        NEW_ARRAY(struct group_role, work->graph->tracks.count);
    SCOPED_MEMORY bool *is_serial = NEW_ARRAY(bool, work->rows.count);
    SCOPED_MEMORY struct team_loss *losses = NEW_ARRAY(struct team_loss, evidence->teams.count);
    struct scan scan = {
        .evidence = evidence, .roles = roles, .is_serial = is_serial, .losses = losses};
    VEC_EACH (team, evidence->teams)
        VEC_PUSH(scan.balance.groups, {.width = team->width});
    assign_roles(&scan);
    balance_measure(&scan.balance, work, roles);
    mark_serial_rows(&scan);
    measure_losses(&scan);
    report_if_notable(&scan, SERIAL);
    report_if_notable(&scan, UNEVEN);
    balance_free(&scan.balance);
}
