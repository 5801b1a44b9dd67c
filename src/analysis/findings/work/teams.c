#include "analysis/findings/work/teams.h"

// A thread runs another's code if it spends in it this share of the other's time, or of its own.
#define LEAST_SHARED_WORK 0.25
// Of its life. The little that a master does, such as starting up, says nothing of its role.
#define LEAST_BUSY_SHARE 0.15
// Of its life, in work or waiting for its team. A library's pool may meet the main thread once, as
// it starts, and then lie unused.
#define LEAST_SHARE_OF_MEMBER 0.05
// Of its life. A thread that waits for the outside this long, and hands out more tasks than this
// for each that can run at once, takes requests.
#define LEAST_LISTENING_SHARE 0.5
#define LEAST_REQUESTS_EACH 4

struct thread_facts {
    uint32_t leader; // of its set, or a track that leads to it
    uint64_t usual_code;
    double usual_ns; // in that code, which is where it spends most
    double meeting_ns;
    bool has_own_code, is_command;
};

struct forming {
    struct work *work;
    struct thread_facts *facts;
};

static uint32_t leader_of(const struct forming *forming, uint32_t track)
{
    struct thread_facts *facts = forming->facts;
    while (facts[track].leader != track)
        track = facts[track].leader = facts[facts[track].leader].leader;
    return track;
}

static void unite(const struct forming *forming, uint32_t a, uint32_t b)
{
    a = leader_of(forming, a);
    b = leader_of(forming, b);
    forming->facts[MAX(a, b)].leader = MIN(a, b);
}

// A key that only threads of one rank, or else of one node, can share.
static uint64_t local_key(const struct work *work, uint32_t track, uint64_t word)
{
    uint64_t part = (uint64_t)(work_track(work, track)->part - work->profile->parts.items);
    return hash_word(hash_word(key_pair(part, work->workers[track].rank_process)) + word);
}

static void unite_by_key(const struct forming *forming, struct map *firsts, uint64_t key,
                         uint32_t track)
{
    if (map_get(firsts, key))
        unite(forming, (uint32_t)map_get(firsts, key), track);
    else
        map_put(firsts, key, track);
}

static bool is_meeting(const struct counted_wait *wait)
{
    return wait->kind == WAIT_BARRIER || wait->kind == WAIT_OMP_BARRIER ||
           wait->kind == WAIT_OMP_IDLE || wait->kind == WAIT_OMP_TASK;
}

static double life_of(const struct work *work, uint32_t track)
{
    return (double)profile_track_ns(work_track(work, track)->part, work_track(work, track)->item);
}

static bool takes_part(const struct forming *forming, uint32_t track)
{
    const struct worker *worker = &forming->work->workers[track];
    return worker->useful_ns + worker->lock_wait_ns + forming->facts[track].meeting_ns >=
           LEAST_SHARE_OF_MEMBER * life_of(forming->work, track);
}

static bool is_teams_meeting(const struct forming *forming, const struct counted_wait *wait)
{
    return wait->kind == WAIT_BARRIER ? takes_part(forming, wait->track) &&
                                            (!wait->waker || takes_part(forming, wait->waker))
                                      : is_meeting(wait);
}

static void unite_by_waits(const struct forming *forming)
{
    SCOPED(map_free) struct map firsts = {0};
    VEC_EACH (wait, forming->work->waits)
        forming->facts[wait->track].meeting_ns += is_meeting(wait) ? (double)wait->ns : 0;
    VEC_EACH (wait, forming->work->waits) {
        if (is_teams_meeting(forming, wait) && wait->waker)
            unite(forming, wait->track, wait->waker);
        else if (wait_is_for_queue(wait->kind) && wait->object && wait->stack)
            unite_by_key(
                forming, &firsts,
                local_key(forming->work, wait->track, hash_word(wait->object) + wait->stack),
                wait->track);
    }
}

static bool is_threads_work(const struct work *work, const struct work_row *row)
{
    return work_is_useful(row) && row->class != CLASS_DEVICE && row->place.function &&
           work_track(work, row->track)->item->kind == TRACK_THREAD;
}

// Code is a chain of the user's functions, so that stages which share a helper stay apart. A main
// thread that calls its workers' function has their chain at the inner end of its own.
static void unite_by_code(const struct forming *forming)
{
    const struct work *work = forming->work;
    SCOPED(map_free) struct map whole_ns = {0};
    SCOPED(map_free) struct map inner_ns = {0};
    SCOPED(map_free) struct map firsts = {0};
    VEC_EACH (row, work->rows) {
        if (!is_threads_work(work, row))
            continue;
        struct thread_facts *facts = &forming->facts[row->track];
        uint64_t code = local_key(work, row->track, row->place.callee);
        for (uint32_t i = 0; i < row->caller_count; i++)
            code = hash_word(code + work->callers.items[row->first_caller + i]);
        double ns = times_add(&whole_ns, code + row->track, row->all_ns);
        facts->usual_code = ns > facts->usual_ns ? code : facts->usual_code;
        facts->usual_ns = MAX(ns, facts->usual_ns);
        facts->has_own_code |=
            work->profile->functions.items[row->place.function].relevance >= RELEVANCE_OWN;
    }
    for (uint32_t id = 1; id < work->graph->tracks.count; id++) {
        const struct graph_track *track = work_track(work, id);
        if (forming->facts[id].usual_code &&
            work->workers[id].useful_ns >=
                LEAST_BUSY_SHARE * (double)profile_track_ns(track->part, track->item))
            unite_by_key(forming, &firsts, forming->facts[id].usual_code, id);
    }
    VEC_EACH (row, work->rows) {
        if (!is_threads_work(work, row))
            continue;
        uint64_t code = local_key(work, row->track, row->place.callee);
        for (uint32_t i = 0; i < row->caller_count; i++) {
            code = hash_word(code + work->callers.items[row->first_caller + i]);
            uint32_t other = (uint32_t)map_get(&firsts, code);
            if (other && times_add(&inner_ns, code + row->track, row->all_ns) >=
                             LEAST_SHARED_WORK * MIN(forming->facts[other].usual_ns,
                                                     work->workers[row->track].useful_ns))
                unite(forming, other, row->track);
        }
    }
}

// Those that mostly wait, such as a shell or a compiler's driver, only stand for their children.
static void unite_commands(const struct forming *forming)
{
    const struct work *work = forming->work;
    size_t count = work->graph->tracks.count;
    SCOPED_MEMORY uint32_t *threads = NEW_ARRAY(uint32_t, count);
    SCOPED_MEMORY uint64_t *waited_ns = NEW_ARRAY(uint64_t, count);
    SCOPED(map_free) struct map firsts = {0};
    VEC_EACH (wait, work->waits)
        waited_ns[wait->track] += wait->ns;
    for (uint32_t id = 1; id < count; id++)
        threads[work_track(work, id)->process] += work->workers[id].useful_ns > 0;
    for (uint32_t id = 1; id < count; id++) {
        struct thread_facts *facts = &forming->facts[id];
        facts->is_command = facts->usual_code && !facts->has_own_code &&
                            threads[work_track(work, id)->process] == 1 &&
                            !work->workers[id].rank_process && !work->profile->has_mpi &&
                            (double)waited_ns[id] < work->workers[id].useful_ns;
        if (facts->is_command)
            unite_by_key(forming, &firsts, local_key(work, id, 0), id);
    }
}

static uint32_t most_at_once(const struct work *work, const id_vec *members)
{
    number_vec edges = {0}; // times, with a last bit that is set for a start
    VEC_EACH (member, *members) {
        const struct track_item *item = work_track(work, *member)->item;
        VEC_PUSH(edges, item->start_ns << 1 | 1);
        VEC_PUSH(edges, item->end_ns ? MAX(item->end_ns, item->start_ns + 1) << 1 : UINT64_MAX - 1);
    }
    VEC_SORT(edges, number_order);
    uint32_t alive = 0, most = 0;
    VEC_EACH (edge, edges) {
        alive = *edge & 1 ? alive + 1 : alive - 1;
        most = MAX(most, alive);
    }
    VEC_FREE(edges);
    return most;
}

// A listener starts a thread or a process for each request, or wakes one of a pool.
static void mark_servers(const struct work *work, const team_vec *teams)
{
    const struct wait_graph *graph = work->graph;
    if (!work->path)
        return;
    SCOPED_MEMORY double *listened_ns = NEW_ARRAY(double, graph->tracks.count);
    SCOPED_MEMORY uint64_t *requests = NEW_ARRAY(uint64_t, teams->count);
    for (size_t i = 1; i < graph->activities.count; i++)
        if (graph->activities.items[i].wait_kind == WAIT_OUTSIDE)
            listened_ns[work->rows.items[i].track] += work->rows.items[i].all_ns;
    VEC_EACH (wait, graph->waits)
        listened_ns[wait->track] += wait->kind == WAIT_OUTSIDE ? (double)graph_waited_ns(wait) : 0;
    VEC_EACH (wait, graph->waits) {
        uint32_t team = work->workers[wait->track].team;
        requests[team] +=
            wait->waker && (wait->kind == WAIT_START || wait_is_for_queue(wait->kind)) &&
            work->workers[wait->waker].team != team &&
            listened_ns[wait->waker] >= LEAST_LISTENING_SHARE * life_of(work, wait->waker);
    }
    VEC_EACH (team, *teams)
        team->serves = !team->meets &&
                       requests[team - teams->items] > (uint64_t)LEAST_REQUESTS_EACH * team->width;
}

team_vec teams_form(struct work *work)
{
    size_t count = work->graph->tracks.count;
    SCOPED_MEMORY struct thread_facts *facts = NEW_ARRAY(struct thread_facts, count);
    const struct forming forming = {.work = work, .facts = facts};
    for (uint32_t id = 0; id < count; id++)
        facts[id].leader = id;
    unite_by_waits(&forming);
    unite_by_code(&forming);
    unite_commands(&forming);
    team_vec teams = {0};
    VEC_ADD(teams);
    for (uint32_t id = 1; id < count; id++) {
        const struct graph_track *track = work_track(work, id);
        if (track->item->kind != TRACK_THREAD || !track->part->filter->tracks[track->id])
            continue;
        struct worker *worker = &work->workers[id],
                      *leader = &work->workers[leader_of(&forming, id)];
        if (!leader->team) {
            leader->team = (uint32_t)teams.count;
            VEC_ADD(teams)->is_commands = true;
        }
        struct team *team = &teams.items[worker->team = leader->team];
        VEC_PUSH(team->members, id);
        team->is_commands &= track_is_main_thread(track) && !facts[id].has_own_code;
        team->useful_ns += worker->useful_ns;
        team->cpu_ns += worker->cpu_ns;
        team->path_ns += worker->path_ns;
        team->path_useful_ns += worker->path_useful_ns;
    }
    VEC_EACH (wait, work->waits)
        teams.items[work->workers[wait->track].team].meets |= is_teams_meeting(&forming, wait);
    VEC_EACH (row, work->rows)
        teams.items[work->workers[row->track].team].is_openmp |=
            row->in_openmp && !track_is_main_thread(work_track(work, row->track));
    VEC_EACH (team, teams)
        team->width = most_at_once(work, &team->members);
    mark_servers(work, &teams);
    return teams;
}

void teams_free(team_vec *teams)
{
    VEC_EACH (team, *teams)
        VEC_FREE(team->members);
    VEC_FREE(*teams);
}
