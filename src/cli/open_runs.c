#include "cli/open_runs.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/percent_done.h"
#include "launch/job/processes.h"
#include "launch/run_folder.h"
#include "launch/run_of_pid.h"
#include "recorder/recorder.h"

static struct error *open_flushed(capture_vec *run, const char *path)
{
    size_t first = run->count;
    TRY(run_add(run, path));
    for (struct capture *capture = run->items + first; capture < run->items + run->count;
         capture++) {
        if (!capture->being_recorded)
            continue;
        SCOPED_MEMORY char *capture_path = text_copy(capture->path);
        recorder_request_flush(fact_text(&capture->catalog, FACT_SOCKET));
        capture_close(capture);
        TRY(capture_open(capture, capture_path));
    }
    return NULL;
}

struct error *runs_find_latest(char **path)
{
    SCOPED(text_vec_free) text_vec folders = folder_list(DEFAULT_PARENT);
    const char *latest = NULL;
    uint64_t latest_ns = 0;
    VEC_EACH (folder, folders) {
        uint64_t ns = run_folder_written_ns(*folder);
        latest = ns && ns >= latest_ns ? *folder : latest;
        latest_ns = MAX(latest_ns, ns);
    }
    if (!latest)
        return error_new("there is no run under " DEFAULT_PARENT
                         "/; name one, or record one with kymo run");
    *path = text_copy(latest);
    return NULL;
}

static struct error *open_all(capture_vec *run, const text_vec *paths)
{
    VEC_EACH (path, *paths)
        TRY(open_flushed(run, *path));
    if (paths->count)
        return NULL;
    SCOPED_MEMORY char *latest = NULL;
    TRY(runs_find_latest(&latest));
    return open_flushed(run, latest);
}

struct error *runs_open(capture_vec *run, const text_vec *paths)
{
    percent_done_enable();
    TRY(open_all(run, paths));
    run_settle(run);
    return NULL;
}

// A run may have a number for its name. Gives 0 unless the operand is a pid.
static int pid_named(const char *operand)
{
    unsigned long number = strtoul(operand, NULL, 10);
    return !operand[strspn(operand, "0123456789")] && number <= INT_MAX && access(operand, F_OK) < 0
               ? (int)number
               : 0;
}

struct error *runs_find_live(const char *operand, char **path, int *pid)
{
    *pid = operand ? pid_named(operand) : 0;
    if (!operand)
        return runs_find_latest(path);
    if (*pid && kill(*pid, 0) < 0 && errno == ESRCH)
        return error_new("there is no process %d, and no run of that name", *pid);
    if ((*path = *pid ? run_folder_of_pid(*pid) : text_copy(operand)))
        return NULL;
    // A launcher is not recorded itself.
    SCOPED(job_free) struct job job = {0};
    TRY(job_add_pid(&job, *pid));
    SCOPED(job_process_vec_free) job_process_vec processes = job_processes(&job);
    if (processes.count && processes.items->pid != *pid)
        *path = run_folder_of_pid(processes.items->pid);
    return NULL;
}
