#include "analysis/waits/mpi_matching.h"

#include "analysis/waits/mpi_offsets.h"
#include "analysis/waits/remote_writes.h"

// Where partners were not recorded, matches stay open. Beyond this many, which take about 250 MB,
// the older half is given up.
#define MAX_OPEN_MATCHES (1024 * 1024)

// The calls that wait in one collective lie all over the memory.
#define PREFETCHED_CALLS 16

// Neither MPI makes a smaller message wait for the other end's progress.
#define EAGER_KIBIBYTES 4
// A call that is in progress anyway may happen to last until its partner is back in MPI. So that
// counts as a wait only if it is longer than the transfer can be, at 1 GB/s and this latency.
#define TRANSFER_NS_PER_KIBIBYTE 1000
#define SHORTEST_ABSENCE_NS (50 * NS_PER_US)
#define KEPT_ABSENCES 8

// A time between two calls of a process that drive its transfers.
struct absence {
    uint64_t from_ns, to_ns;
    uint32_t track; // that came back
};

// A call lives until its thread makes the next, and all that it waits for is matched.
struct call {
    struct mpi_wait wait;
    unsigned references;
    uint32_t process;
    struct {
        struct rank_time late;
        enum mpi_wait_kind kind;
        uint64_t transfer_ns;
    } progress; // the last partner to come back to MPI
    struct call *next_waited;
};

// The calls of one process that are known to have waited. A collective ends a call of every rank at
// once, and passing those on there and then would touch the sink's state for all ranks. So they are
// passed on with the process's next actions.
struct waited_calls {
    struct call *first, *last;
};

struct process_state {
    struct waited_calls waited;
    uint64_t left_ns; // when its last waiting call returned
    unsigned absence_count;
    struct absence absences[KEPT_ABSENCES]; // the latest, in a ring
};

typedef VEC(struct process_state) process_state_vec;

struct waiter {
    struct call *call; // NULL if the sink takes no waits
    struct rank_time done;
    bool receives;
    struct absence absence; // the longest, for a message, since this end was posted
};

// One message or collective.
struct match {
    uint32_t members, completions; // no members until one has arrived
    bool is_collective, needs_all, has_givers, has_root, has_sender, has_receiver;
    enum mpi_phase phase;
    uint32_t kibibytes;
    uint64_t id, opened_ns;
    struct rank_time root, sender, receiver;
    VEC(struct rank_time) arrivals; // at a collective
    VEC(struct waiter) waiters;
};

typedef VEC(struct call *) call_vec;

struct matcher {
    struct match_sink sink;
    struct mpi_offsets *offsets; // may be NULL
    bool has_ids;
    struct map open;
    call_vec *latest_calls;       // by capture and track
    process_state_vec *processes; // by capture and process
    VEC(struct match *) spare_matches;
    call_vec spare_calls;
    struct remote_writes writes;
    VEC(struct watch {
        uint64_t object;
        struct waiter waiter;
    })
    watches; // whose writers may be yet to be handed on
};

static void call_release(struct matcher *matcher, struct call *call)
{
    if (!call || --call->references)
        return;
    if (call->progress.late.ns >
        MAX(call->wait.late.ns, call->wait.start_ns) + call->progress.transfer_ns) {
        call->wait.late = call->progress.late;
        call->wait.kind = call->progress.kind;
        call->wait.barrier = 0;
        call->wait.no_progress = true;
    }
    if (call->wait.late.ns <= call->wait.start_ns && !call->wait.lacks_partner &&
        !matcher->sink.wants_all) {
        VEC_PUSH(matcher->spare_calls, call);
        return;
    }
    struct waited_calls *waited =
        &VEC_REACH(matcher->processes[call->wait.capture], call->process)->waited;
    *(waited->first ? &waited->last->next_waited : &waited->first) = call;
    waited->last = call;
}

static void pass_on_waits(struct matcher *matcher, struct waited_calls *waited)
{
    for (struct call *call = waited->first; call; call = call->next_waited) {
        matcher->sink.wait(matcher->sink.context, &call->wait);
        VEC_PUSH(matcher->spare_calls, call);
    }
    waited->first = NULL;
}

static void call_begin(struct matcher *matcher, uint32_t capture, uint32_t process,
                       const struct mpi_action *action)
{
    struct call **latest = VEC_REACH(matcher->latest_calls[capture], action->track);
    call_release(matcher, *latest);
    *latest = matcher->spare_calls.count ? matcher->spare_calls.items[--matcher->spare_calls.count]
                                         : NEW(struct call);
    **latest = (struct call){.wait = {.capture = capture,
                                      .track = action->track,
                                      .function = (uint32_t)action->function,
                                      .stack = (uint32_t)action->stack,
                                      .start_ns = action->ns,
                                      .lacks_partner = action->kind == ACTION_UNFINISHED},
                             .references = 1,
                             .process = process};
}

static void waits_for(const struct waiter *waiter, struct rank_time late, enum mpi_wait_kind kind)
{
    late.ns = MIN(late.ns, waiter->done.ns);
    if (waiter->call && late.ns > waiter->call->wait.late.ns) {
        waiter->call->wait.late = late;
        waiter->call->wait.kind = kind;
        waiter->call->wait.barrier = 0;
    }
}

static void tell_order(const struct matcher *matcher, struct rank_time before,
                       struct rank_time after)
{
    if (matcher->sink.order && before.capture != after.capture)
        matcher->sink.order(matcher->sink.context, before, after);
}

// A large message moves only while both ends are in MPI.
static void waits_for_progress(const struct match *match, const struct waiter *waiter)
{
    VEC_EACH (other, match->waiters) {
        struct call *call = waiter->call;
        if (!call || other->receives == waiter->receives ||
            other->absence.to_ns > waiter->done.ns ||
            other->absence.to_ns <= call->progress.late.ns)
            continue;
        call->progress.late = other->done;
        call->progress.late.ns = other->absence.to_ns;
        call->progress.late.track = other->absence.track;
        call->progress.kind = waiter->receives ? MPI_WAIT_FOR_SENDER : MPI_WAIT_FOR_RECEIVER;
        call->progress.transfer_ns =
            SHORTEST_ABSENCE_NS + (uint64_t)match->kibibytes * TRANSFER_NS_PER_KIBIBYTE;
    }
}

// A send that ended before its receive was posted was buffered, and did not wait for it.
static void resolve_message(const struct matcher *matcher, const struct match *match)
{
    VEC_EACH (waiter, match->waiters) {
        if (waiter->receives && match->has_sender) {
            waits_for(waiter, match->sender, MPI_WAIT_FOR_SENDER);
            tell_order(matcher, match->sender, waiter->done);
        } else if (!waiter->receives && match->has_receiver &&
                   match->receiver.ns <= waiter->done.ns) {
            waits_for(waiter, match->receiver, MPI_WAIT_FOR_RECEIVER);
        }
        if (match->kibibytes >= EAGER_KIBIBYTES)
            waits_for_progress(match, waiter);
    }
}

// No member leaves before the last has come.
static void resolve_barrier(const struct matcher *matcher, const struct match *match)
{
    struct rank_time last_in = match->arrivals.items[0], first_out = match->waiters.items[0].done;
    VEC_EACH (arrival, match->arrivals)
        last_in = arrival->ns >= last_in.ns ? *arrival : last_in;
    VEC_EACH (waiter, match->waiters) {
        if (&VEC_LAST(match->waiters) - waiter >= PREFETCHED_CALLS)
            __builtin_prefetch(waiter[PREFETCHED_CALLS].call, 1);
        waits_for(waiter, last_in, MPI_WAIT_FOR_MEMBER);
        if (waiter->call && waiter->call->wait.late.ns <= last_in.ns)
            waiter->call->wait.barrier = match->id;
        tell_order(matcher, last_in, waiter->done);
        first_out = waiter->done.ns < first_out.ns ? waiter->done : first_out;
    }
    VEC_EACH (arrival, match->arrivals)
        tell_order(matcher, *arrival, first_out);
}

static bool is_same_rank(struct rank_time a, struct rank_time b)
{
    return a.capture == b.capture && a.process == b.process;
}

static bool only_gives(const struct match *match, const struct waiter *waiter)
{
    return match->has_givers && !is_same_rank(match->root, waiter->done);
}

static bool waits_for_root(const struct match *match, const struct waiter *waiter)
{
    return match->has_root && !is_same_rank(match->root, waiter->done);
}

// In a broadcast a member waits for the root, and in a reduction the root for the last member; so
// do the others there, unless one left before it came. Beyond that, members pass data on for each
// other: one has waited for the last that came in time, if the rest of its call was shorter.
static void resolve_collective(struct match *match)
{
    VEC_SORT(match->arrivals, number_order);
    uint64_t first_out_ns = UINT64_MAX;
    VEC_EACH (waiter, match->waiters)
        first_out_ns = MIN(first_out_ns, waiter->done.ns);
    VEC_EACH (waiter, match->waiters) {
        size_t in_time = VEC_RANK(match->arrivals, ns, waiter->done.ns);
        if (!waiter->call || !in_time)
            continue;
        struct mpi_wait *wait = &waiter->call->wait;
        struct rank_time last = match->arrivals.items[in_time - 1];
        wait->phase = match->phase;
        if (waits_for_root(match, waiter))
            waits_for(waiter, match->root, MPI_WAIT_FOR_MEMBER);
        bool needs_last = !match->has_root && (!only_gives(match, waiter) ||
                                               VEC_LAST(match->arrivals).ns <= first_out_ns);
        if (needs_last ||
            excess(last.ns, MAX(wait->start_ns, wait->late.ns)) > waiter->done.ns - last.ns)
            waits_for(waiter, last, MPI_WAIT_FOR_MEMBER);
    }
}

static bool lacks_partner(const struct match *match, const struct waiter *waiter)
{
    if (!match->is_collective)
        return !(waiter->receives ? match->has_sender : match->has_receiver);
    return match->arrivals.count < match->members && !waits_for_root(match, waiter);
}

static void match_close(struct matcher *matcher, struct match *match)
{
    if (!match->is_collective || !match->waiters.count)
        resolve_message(matcher, match);
    else if (match->needs_all)
        resolve_barrier(matcher, match);
    else
        resolve_collective(match);
    VEC_EACH (waiter, match->waiters) {
        if (waiter->call && lacks_partner(match, waiter))
            waiter->call->wait.lacks_partner = true;
        call_release(matcher, waiter->call);
    }
    if (match->is_collective) {
        VEC_FREE(match->arrivals);
        VEC_FREE(match->waiters);
    }
    match->waiters.count = 0;
    *match = (struct match){.waiters = match->waiters};
    VEC_PUSH(matcher->spare_matches, match);
}

// Those that were opened up to that time.
static void close_matches(struct matcher *matcher, uint64_t until_ns)
{
    struct map kept = {0};
    for (size_t i = 0; i < matcher->open.capacity; i++) {
        const struct map_entry *entry = &matcher->open.entries[i];
        struct match *match = (struct match *)entry->value;
        if (match && match->opened_ns > until_ns)
            map_put(&kept, entry->key, entry->value);
        else if (match)
            match_close(matcher, match);
    }
    map_free(&matcher->open);
    matcher->open = kept;
}

// An object that no call has written to was changed through a pointer, or by a larger put. Then
// the call has waited throughout, though it is not known for whom.
static void resolve_watches(struct matcher *matcher)
{
    VEC_EACH (watch, matcher->watches) {
        const struct waiter *waiter = &watch->waiter;
        const struct rank_time *write =
            remote_writes_find(&matcher->writes, watch->object, waiter->done.ns);
        waits_for(waiter, write ? *write : (struct rank_time){.ns = waiter->done.ns},
                  MPI_WAIT_FOR_SENDER);
        waiter->call->wait.lacks_partner = !write;
        call_release(matcher, waiter->call);
    }
    matcher->watches.count = 0;
    remote_writes_settle(&matcher->writes);
}

// Only now is a partner that has not come really missing, and not just read later.
static void catch_up(void *context)
{
    struct matcher *matcher = context;
    resolve_watches(matcher);
    if (matcher->open.count < MAX_OPEN_MATCHES)
        return;
    number_vec times = {0};
    for (size_t i = 0; i < matcher->open.capacity; i++)
        if (matcher->open.entries[i].value)
            VEC_PUSH(times, ((struct match *)matcher->open.entries[i].value)->opened_ns);
    VEC_SORT(times, number_order);
    close_matches(matcher, times.count ? times.items[times.count / 2] : 0);
    VEC_FREE(times);
}

static struct match *match_for(struct matcher *matcher, const struct mpi_action *action)
{
    struct match *match = (struct match *)map_get(&matcher->open, action->id);
    if (match)
        return match;
    match = matcher->spare_matches.count
                ? matcher->spare_matches.items[--matcher->spare_matches.count]
                : NEW(struct match);
    match->id = action->id;
    match->opened_ns = action->ns;
    map_put(&matcher->open, action->id, (uintptr_t)match);
    return match;
}

static struct absence longest_absence(const struct process_state *process, uint64_t since_ns)
{
    struct absence longest = {0};
    for (unsigned i = 1; i <= MIN(process->absence_count, KEPT_ABSENCES); i++) {
        struct absence absence = process->absences[(process->absence_count - i) % KEPT_ABSENCES];
        if (absence.to_ns <= since_ns)
            break;
        absence.from_ns = MAX(absence.from_ns, since_ns);
        if (absence.to_ns - absence.from_ns > longest.to_ns - longest.from_ns)
            longest = absence;
    }
    return longest;
}

static void add_waiter(struct matcher *matcher, struct match *match,
                       const struct mpi_action *action, struct rank_time now)
{
    struct call *call =
        matcher->sink.wait ? matcher->latest_calls[now.capture].items[action->track] : NULL;
    if (call) {
        call->references++;
        call->wait.end_ns = now.ns;
    }
    VEC_PUSH(match->waiters,
             {.call = call, .done = now, .receives = action->kind != ACTION_COMPLETE});
    struct process_state *process = &matcher->processes[now.capture].items[now.process];
    process->left_ns = now.ns;
    if (action->kind == ACTION_RECEIVE || (action->kind == ACTION_COMPLETE && match->has_sender))
        VEC_LAST(match->waiters).absence = longest_absence(
            process, action->kind == ACTION_RECEIVE ? match->receiver.ns : match->sender.ns);
    match->completions += action->kind != ACTION_PROBE;
    if (match->members && match->completions >= match->members) {
        map_remove(&matcher->open, action->id);
        match_close(matcher, match);
    }
}

static void join(struct match *match, const struct mpi_action *action, struct rank_time now)
{
    match->members = (uint32_t)action->members;
    match->is_collective = true;
    match->needs_all = action->pattern == COLLECTIVE_OF_ALL;
    match->has_givers |= action->pattern == COLLECTIVE_TO_ROOT;
    match->has_root |= action->pattern == COLLECTIVE_AS_ROOT;
    // The root of a reduction is its one loose member.
    if (action->pattern == COLLECTIVE_AS_ROOT || action->pattern == COLLECTIVE_LOOSE)
        match->root = now;
    match->phase = action->pattern == COLLECTIVE_OF_INIT       ? MPI_PHASE_INIT
                   : action->pattern == COLLECTIVE_OF_FINALIZE ? MPI_PHASE_FINALIZE
                                                               : MPI_PHASE_RUNNING;
    VEC_PUSH(match->arrivals, now);
}

static void take_matched(struct matcher *matcher, const struct mpi_action *action,
                         struct rank_time now)
{
    struct match *match = match_for(matcher, action);
    if (action->kind == ACTION_JOIN) {
        join(match, action, now);
        return;
    }
    if (action->kind == ACTION_SEND) {
        match->members = 2;
        match->sender = now;
        match->has_sender = true;
        return;
    }
    if (action->kind == ACTION_RECEIVE) {
        match->members = 2;
        match->receiver = now;
        match->receiver.ns = action->posted_ns;
        match->has_receiver = true;
        match->kibibytes = action->kibibytes;
    }
    add_waiter(matcher, match, action, now);
}

static void take_one_sided(struct matcher *matcher, const struct mpi_action *action,
                           struct rank_time now)
{
    if (!matcher->sink.wait)
        return;
    if (action->kind == ACTION_WRITE) {
        remote_writes_add(&matcher->writes, action->id, now);
        return;
    }
    struct call *call = matcher->latest_calls[now.capture].items[action->track];
    call->references++;
    call->wait.end_ns = now.ns;
    VEC_PUSH(matcher->watches, {.object = action->id, .waiter = {.call = call, .done = now}});
}

static void take_actions(void *context, uint32_t capture, uint32_t process,
                         const mpi_action_vec *actions)
{
    struct matcher *matcher = context;
    struct process_state *state = VEC_REACH(matcher->processes[capture], process);
    pass_on_waits(matcher, &state->waited);
    VEC_EACH (action, *actions) {
        struct rank_time now = {
            .ns = action->ns, .capture = capture, .process = process, .track = action->track};
        if (action->kind == ACTION_CALL && action->ns > state->left_ns + SHORTEST_ABSENCE_NS)
            state->absences[state->absence_count++ % KEPT_ABSENCES] = (struct absence){
                .from_ns = state->left_ns, .to_ns = action->ns, .track = action->track};
        if (action->kind == ACTION_CALL || action->kind == ACTION_UNFINISHED) {
            if (matcher->sink.wait)
                call_begin(matcher, capture, process, action);
        } else if (action->kind == ACTION_PUT || action->kind == ACTION_GET) {
            if (matcher->sink.traffic)
                matcher->sink.traffic(matcher->sink.context, capture, action);
        } else if (action->kind == ACTION_WRITE || action->kind == ACTION_WATCH) {
            take_one_sided(matcher, action, now);
        } else {
            struct mpi_action renumbered;
            if (matcher->offsets) {
                renumbered = *action;
                renumbered.id = mpi_offsets_apply(matcher->offsets, capture, process, action);
            }
            matcher->has_ids = true;
            take_matched(matcher, matcher->offsets ? &renumbered : action, now);
        }
    }
}

bool mpi_match(const struct run *run, struct match_sink sink)
{
    SCOPED_MEMORY call_vec *latest_calls = NEW_ARRAY(call_vec, run->count);
    SCOPED_MEMORY process_state_vec *processes = NEW_ARRAY(process_state_vec, run->count);
    struct matcher matcher = {.sink = sink,
                              .offsets = mpi_offsets_find(run),
                              .latest_calls = latest_calls,
                              .processes = processes};
    mpi_actions_replay(run, (struct mpi_action_sink){
                                .take = take_actions, .caught_up = catch_up, .context = &matcher});
    close_matches(&matcher, UINT64_MAX);
    for (size_t capture = 0; capture < run->count; capture++) {
        VEC_EACH (call, latest_calls[capture])
            call_release(&matcher, *call);
        VEC_FREE(latest_calls[capture]);
        VEC_EACH (process, processes[capture])
            pass_on_waits(&matcher, &process->waited);
        VEC_FREE(processes[capture]);
    }
    VEC_EACH (call, matcher.spare_calls)
        free(*call);
    VEC_EACH (match, matcher.spare_matches) {
        VEC_FREE((*match)->waiters);
        free(*match);
    }
    VEC_FREE(matcher.spare_calls);
    VEC_FREE(matcher.watches);
    remote_writes_free(&matcher.writes);
    VEC_FREE(matcher.spare_matches);
    mpi_offsets_free(matcher.offsets);
    return matcher.has_ids;
}
