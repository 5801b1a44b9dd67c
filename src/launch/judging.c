#include "launch/judging.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analysis/hangs/judge.h"
#include "arch/newer_calls.h"
#include "bare/sys.h"
#include "base/files.h"
#include "capture/snapshot/status_file.h"
#include "export/text/print.h"
#include "launch/process/descriptors.h"
#include "recorder/process/procfs.h"

// A recorder that is busy, on a node that is overloaded, must not count as one that does not
// answer.
#define PATIENCE_NS (20 * NS_PER_S)

static const struct snapshot *find_own_node(const snapshot_vec *nodes,
                                            const struct recording *recording)
{
    VEC_EACH (node, *nodes)
        if (node->start_ns == recording->time.origin.ns)
            return node;
    return NULL;
}

// A recorder that ranks share keeps no rank's standard error, since launchers wait for that to be
// closed. So it is borrowed from the witness's kymo, which is its first ancestor outside the run.
static int borrow_error_output(const struct snapshot *own, int pid)
{
    SCOPED_BUFFER(scratch);
    for (struct proc_stat stat;
         snapshot_find(own, pid, 0) && proc_read_stat(&scratch, pid, 0, &stat);)
        pid = stat.parent;
    SCOPED_FD int process = (int)SYS(pidfd_open, pid, 0);
    int fd = process < 0 ? -1 : (int)SYS(pidfd_getfd, process, STDERR_FILENO, 0);
    if (fd >= 0)
        return fd;
    SCOPED_MEMORY char *path = text_format("/proc/%d/fd/2", pid);
    // Opening a pipe would otherwise wait for a reader.
    return open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

// Unless another node has done it.
static void announce(const struct recording *recording, const struct snapshot *own,
                     const struct verdict *verdict, struct verdict *announced)
{
    SCOPED_MEMORY char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    print_verdict(out, verdict, 0);
    fflush(out);
    SCOPED_MEMORY char *path = verdict_write_once(recording->capture_path, text, verdict->stuck_ns);
    SCOPED_MEMORY char *folder = path_folder(recording->capture_path);
    fprintf(out, "kymo: the job is left running. To see every thread: kymo status %s\n", folder);
    fclose(out);
    if (!path)
        return;
    // The recorder may end this process at any moment, and must then find all or nothing.
    struct verdict unfinished = *verdict;
    unfinished.kind = VERDICT_NONE;
    *announced = unfinished;
    STORE(announced->kind, verdict->kind);
    int fd = recording->mode == RECORD_SHARED ? borrow_error_output(own, verdict->witness_pid)
                                              : STDERR_FILENO;
    SCOPED_MEMORY char *message = text_format("kymo: %s", text);
    (void)!fd_write_all(fd, message, strlen(message));
}

void judge_job(const struct recording *recording, uint64_t least_ns, uint64_t period_ns,
               struct verdict *announced)
{
    close_other_descriptors(NULL, 0);
    if (!verdict_turn_take(recording->capture_path, period_ns))
        return;
    SCOPED_MEMORY char *folder = path_folder(recording->capture_path);
    // The first look asks nothing of the other nodes. Only a suspicion is checked with fresh
    // snapshots.
    for (int look = 0; look < 2; look++) {
        SCOPED(run_status_close) struct run_status status;
        struct error *error = run_status_open(&status, folder, look ? PATIENCE_NS : 0);
        // The other nodes' snapshots are there all the same.
        error_free(error);
        const struct snapshot *own = find_own_node(&status.nodes, recording);
        struct verdict verdict;
        hang_judge(&verdict, &status.nodes, least_ns, own);
        if (verdict.kind == VERDICT_NONE)
            return;
        // Only a node with a stuck thread can tell when the job goes on.
        if (!verdict.witness_pid) {
            verdict_turn_remove(recording->capture_path);
            return;
        }
        if (look)
            announce(recording, own, &verdict, announced);
    }
}

// A launcher also cancels a job of which one rank has failed. The summary knows which came first.
static bool has_failed_rank(const struct catalog *catalog)
{
    for (uint32_t id = 1; id < track_count(catalog); id++) {
        const struct track_item *track = track_at(catalog, id);
        bool was_cancelled =
            track->ending == ENDING_SIGNALED &&
            (track->status == SIGTERM || track->status == SIGINT || track->status == SIGHUP);
        if (track->ranks && track->status && !was_cancelled)
            return true;
    }
    return false;
}

void judge_cancelled_job(const char *folder)
{
    SCOPED(run_close) capture_vec captures = {0};
    // The summary tells of it.
    error_free(run_open(&captures, folder));
    VEC_EACH (capture, captures)
        if (has_failed_rank(&capture->catalog))
            return;
    struct run run = run_of(&captures);
    SCOPED(snapshots_free) snapshot_vec nodes = {0};
    snapshots_of_run(&nodes, &run);
    bool was_cancelled = false;
    VEC_EACH (node, nodes) {
        was_cancelled |= node->kind == SNAPSHOT_CANCELLED;
        if (node->kind == SNAPSHOT_LIVE || node->kind == SNAPSHOT_STALE)
            node->kind = SNAPSHOT_CANCELLED;
    }
    struct verdict verdict = {.kind = VERDICT_NONE};
    if (was_cancelled)
        hang_judge(&verdict, &nodes, hang_least_notable_ns(&nodes), NULL);
    if (verdict.kind == VERDICT_NONE)
        return;
    signal(SIGPIPE, SIG_IGN);
    fputs("kymo: ", stderr);
    print_verdict(stderr, &verdict, 0);
}
