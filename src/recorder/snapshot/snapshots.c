#include "recorder/snapshot/snapshots.h"

#include <signal.h>

#include "base/units.h"
#include "capture/snapshot/status_file.h"
#include "recorder/core/recording.h"
#include "recorder/hangs/communication.h"
#include "recorder/hangs/watch.h"
#include "recorder/snapshot/threads.h"

// A job that is killed loses no more than a period of its last state. The period grows with the
// run's age, since each snapshot costs a file server a new file.
#define SHORTEST_PERIOD_NS (500 * NS_PER_MS)
#define LONGEST_PERIOD_NS (10 * NS_PER_S)
#define PERIODS_PER_AGE 120
// It grows with their cost too, so that they take 0.3% of one processor.
#define PERIOD_PER_COST 300
#define REQUEST_PERIOD_NS (500 * NS_PER_MS)
// Meanwhile no blocks are drained.
#define STEP_NS (5 * NS_PER_MS)
// Large DWARF can take many seconds to read. Addresses are better than no answer.
#define NAMING_NS (1500 * NS_PER_MS)
#define NAMING_POLL_NS (20 * NS_PER_MS)
// A job that still runs so long after a signal has survived it. Slurm kills after 30 seconds.
#define MOST_DYING_NS (120 * NS_PER_S)
// How long a parent may take to report its child's end, and a launcher to follow its ranks.
#define MOST_ENDING_NS (5 * NS_PER_S)

enum phase { PHASE_IDLE, PHASE_READING, PHASE_SAMPLING, PHASE_NAMING };

// A process whose end is that of the job: a rank, or the command.
struct principal {
    int pid;
    uint32_t track;
};

struct kept_snapshot {
    struct snapshot snapshot;
    VEC(struct principal) principals;
};

struct snapshots {
    struct sink *out;
    const struct recording *recording;
    struct processes *processes;
    struct snapshot_reader *reader;
    struct wire_names *names;
    struct hang_watch *watch;
    enum phase phase;
    bool may_sample; // a reader waits, who is to get the newest stacks of running threads too
    id_vec unread_pids;
    struct kept_snapshot next, latest;
    struct kept_snapshot before_end; // held back while the job seems to be ending
    uint64_t cancel_ns;              // of the signal, if there was one
    uint64_t due_ns, request_due_ns, request, cost_ns;
};

struct snapshots *snapshots_open(struct sink *out, const struct recording *recording,
                                 struct processes *processes, struct remote_unwinder *unwinder,
                                 struct wire_names *names)
{
    struct snapshots *snapshots = NEW(struct snapshots);
    uint64_t first_ns = out->time.origin.ns + SHORTEST_PERIOD_NS / 2;
    *snapshots = (struct snapshots){.out = out,
                                    .recording = recording,
                                    .processes = processes,
                                    .reader = snapshot_reader_new(out, unwinder),
                                    .names = names,
                                    .watch = hang_watch_new(out, recording),
                                    .due_ns = first_ns,
                                    .request_due_ns = first_ns};
    return snapshots;
}

static void kept_free(struct kept_snapshot *kept)
{
    snapshot_free(&kept->snapshot);
    VEC_FREE(kept->principals);
}

static void kept_move(struct kept_snapshot *to, struct kept_snapshot *from)
{
    kept_free(to);
    *to = *from;
    *from = (struct kept_snapshot){0};
}

static bool was_ended_from_outside(const struct track_item *track)
{
    return track->ending == ENDING_SIGNALED &&
           (track->status == SIGTERM || track->status == SIGINT || track->status == SIGHUP ||
            track->status == SIGKILL || track->status == SIGXCPU || track->status == SIGQUIT);
}

static bool has_killed_principal(const struct snapshots *snapshots,
                                 const struct kept_snapshot *kept)
{
    VEC_EACH (principal, kept->principals)
        if (was_ended_from_outside(track_at(snapshots->out->catalog, principal->track)))
            return true;
    return false;
}

// A rank that exits by itself may leave the others waiting, which is worth seeing.
static bool shows_job_ending(const struct snapshots *snapshots, const struct kept_snapshot *before,
                             const struct kept_snapshot *now)
{
    uint64_t age_ns = now->snapshot.ns - before->snapshot.ns;
    if (!now->snapshot.threads.count)
        return true;
    if (snapshots->cancel_ns)
        return now->snapshot.ns < snapshots->cancel_ns + MOST_DYING_NS;
    if (has_killed_principal(snapshots, before))
        return age_ns < MOST_DYING_NS;
    bool had_ranks = false, has_ranks = false, is_unexplained = false;
    VEC_EACH (principal, before->principals) {
        const struct track_item *track = track_at(snapshots->out->catalog, principal->track);
        bool is_there = snapshot_find(&now->snapshot, principal->pid, 0);
        had_ranks |= track->ranks > 0;
        has_ranks |= track->ranks && is_there;
        is_unexplained |= !is_there && track->ending == ENDING_UNKNOWN;
    }
    return (is_unexplained || (had_ranks && !has_ranks)) &&
           age_ns < LONGEST_PERIOD_NS + MOST_ENDING_NS;
}

static void replace_latest(struct snapshots *snapshots)
{
    struct kept_snapshot *held = &snapshots->before_end,
                         *before = held->snapshot.kind ? held : &snapshots->latest;
    if (!before->snapshot.kind || !shows_job_ending(snapshots, before, &snapshots->next)) {
        kept_free(held);
        snapshots->cancel_ns = before->snapshot.kind ? 0 : snapshots->cancel_ns;
    } else if (before != held) {
        kept_move(held, before);
    }
    kept_move(&snapshots->latest, &snapshots->next);
}

static bool is_named(const struct snapshot *snapshot)
{
    const struct catalog *catalog = snapshot->catalog;
    VEC_EACH (thread, snapshot->threads) {
        for (uint64_t stack = thread->stack; stack; stack = stack_at(catalog, stack)->caller) {
            const struct location_item *location =
                location_at(catalog, stack_at(catalog, stack)->location);
            if (!location->frame && location->module)
                return false;
        }
    }
    return true;
}

static void begin(struct snapshots *snapshots, bool is_requested)
{
    kept_free(&snapshots->next);
    snapshot_begin(snapshots->reader, &snapshots->next.snapshot, is_requested);
    snapshots->next.snapshot.request = snapshots->request;
    snapshots->cost_ns = 0;
    VEC_EACH (process, snapshots->processes->list)
        VEC_PUSH(snapshots->unread_pids, (uint32_t)(*process)->pid);
    snapshots->phase = PHASE_READING;
}

static void read_processes(struct snapshots *snapshots)
{
    struct kept_snapshot *next = &snapshots->next;
    for (uint64_t deadline_ns = now_ns() + STEP_NS; snapshots->unread_pids.count;) {
        if (now_ns() > deadline_ns)
            return;
        struct process *process =
            process_find(snapshots->processes,
                         (int)snapshots->unread_pids.items[--snapshots->unread_pids.count]);
        if (!process || process->ended)
            continue;
        size_t known = next->snapshot.threads.count;
        snapshot_add_process(snapshots->reader, &next->snapshot, process);
        communication_add_process(snapshots->out, snapshots->names, process, &next->snapshot,
                                  known);
        if (next->snapshot.threads.count > known &&
            (VEC_LAST(next->snapshot.threads).ranks ||
             process->pid == snapshots->recording->root_pid))
            VEC_PUSH(next->principals, {.pid = process->pid, .track = process->track});
    }
    snapshot_finish(snapshots->reader, &next->snapshot);
    communication_add_gone_ranks(&next->snapshot);
    hang_watch_compare(snapshots->watch, snapshots_latest(snapshots), &next->snapshot);
    snapshots->phase =
        EXCHANGE(snapshots->may_sample, false) && snapshot_reader_awaits_samples(snapshots->reader)
            ? PHASE_SAMPLING
            : PHASE_NAMING;
}

static void publish(struct snapshots *snapshots)
{
    replace_latest(snapshots);
    // A reader that gets no answer says so, and a full disk is reported for the capture.
    error_free(status_file_write(snapshots->recording->capture_path, &snapshots->latest.snapshot));
    snapshots->phase = PHASE_IDLE;
}

uint64_t snapshots_step(struct snapshots *snapshots)
{
    uint64_t ns = sink_now_ns(snapshots->out);
    hang_watch_step(snapshots->watch, snapshots_latest(snapshots));
    if (snapshots->phase == PHASE_IDLE) {
        uint64_t answered = snapshots->request;
        if (ns >= snapshots->request_due_ns) {
            snapshots->request = status_file_read_request(snapshots->recording->capture_path);
            snapshots->request_due_ns = ns + REQUEST_PERIOD_NS;
        }
        if (snapshots->request == answered && ns < snapshots->due_ns)
            return MIN(snapshots->due_ns, snapshots->request_due_ns);
        begin(snapshots, snapshots->may_sample = snapshots->request != answered);
    }
    if (snapshots->phase == PHASE_SAMPLING && ns > snapshots->next.snapshot.ns + SNAPSHOT_SAMPLE_NS)
        begin(snapshots, false);
    uint64_t cpu_ns = thread_cpu_ns();
    if (snapshots->phase == PHASE_READING)
        read_processes(snapshots);
    const struct snapshot *next = &snapshots->next.snapshot;
    if (snapshots->phase == PHASE_NAMING && (ns > next->ns + NAMING_NS || is_named(next)))
        publish(snapshots);
    snapshots->cost_ns += thread_cpu_ns() - cpu_ns;
    if (snapshots->phase != PHASE_IDLE)
        return snapshots->phase == PHASE_READING ? ns : ns + NAMING_POLL_NS;
    uint64_t age_ns = ns - snapshots->out->time.origin.ns;
    // The first looks walk every stack, and say little about what later ones will cost.
    uint64_t period_ns =
        MAX(age_ns / PERIODS_PER_AGE, MIN(snapshots->cost_ns * PERIOD_PER_COST, age_ns / 2));
    if (hang_may_be_starting(&snapshots->latest.snapshot))
        period_ns = 0;
    snapshots->due_ns = ns + MIN(MAX(period_ns, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
    return MIN(snapshots->due_ns, snapshots->request_due_ns);
}

const struct snapshot *snapshots_latest(const struct snapshots *snapshots)
{
    return snapshots->latest.snapshot.kind ? &snapshots->latest.snapshot : NULL;
}

void snapshots_note_cancel(struct snapshots *snapshots)
{
    // Each rank tells of the same signal. A later one finds a job that has survived the first.
    if (snapshots->cancel_ns &&
        sink_now_ns(snapshots->out) < snapshots->cancel_ns + LONGEST_PERIOD_NS + MOST_ENDING_NS)
        return;
    if (snapshots->phase == PHASE_NAMING)
        publish(snapshots);
    snapshots->cancel_ns = sink_now_ns(snapshots->out);
    // What was held back for another reason, long before, is not the state that was cancelled.
    if (snapshots->before_end.snapshot.ns + MOST_ENDING_NS + LONGEST_PERIOD_NS <
        snapshots->cancel_ns)
        kept_free(&snapshots->before_end);
}

void snapshots_store_last(struct snapshots *snapshots)
{
    hang_watch_end(snapshots->watch);
    if (snapshots->phase == PHASE_NAMING)
        replace_latest(snapshots);
    struct kept_snapshot *last =
        snapshots->before_end.snapshot.kind ? &snapshots->before_end : &snapshots->latest;
    if (!last->snapshot.threads.count)
        return;
    last->snapshot.kind = snapshots->cancel_ns || has_killed_principal(snapshots, last)
                              ? SNAPSHOT_CANCELLED
                              : SNAPSHOT_LAST;
    snapshot_store(&last->snapshot, snapshots->out->catalog);
}

void snapshots_close(struct snapshots *snapshots)
{
    if (snapshots->latest.snapshot.kind)
        status_file_remove(snapshots->recording->capture_path);
    kept_free(&snapshots->next);
    kept_free(&snapshots->latest);
    kept_free(&snapshots->before_end);
    VEC_FREE(snapshots->unread_pids);
    snapshot_reader_free(snapshots->reader);
    hang_watch_free(snapshots->watch);
    free(snapshots);
}
