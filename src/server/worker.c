#include "server/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/waits/clocks.h"
#include "base/parallel.h"

// A page asks for two selections and the timeline's critical path at once.
#define MOST_WORKERS 3
#define RESERVE_POLL_MS 20
// Only one worker at a time grows further. So a narrow selection never waits, and all workers
// together take little more than one report does.
#define SMALL_BYTES (24 * MIB)
#define MEMORY_POLL_MS 10
// For each core. Nobody waits longer for a page; kymo report and kymo export have no limit.
#define MOST_CPU_SECONDS 600
#define NICENESS 10
// No answer begins with this byte. An error's message follows it, and its status is the worker's.
#define ERROR_MARK '\0'
#define MESSAGE_STEP_BYTES 1024

struct worker {
    pid_t pid;
    int pipe, client_socket, status;
    uint64_t inherited_bytes;
    bool has_first, has_ended, is_large;
    char first;
};

static size_t busy_workers;
static struct worker *large_worker;

// Without mapped files, which the kernel can drop. 0 if it is not known.
static uint64_t memory_bytes(pid_t pid)
{
    SCOPED_MEMORY char *path = text_format("/proc/%d/statm", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    unsigned long resident = 0, mapped = 0;
    int count = fscanf(file, "%*u %lu %lu", &resident, &mapped); // NOLINT(cert-err34-c)
    fclose(file);
    return count == 2 ? excess(resident, mapped) * (uint64_t)getpagesize() : 0;
}

// One that has outgrown SMALL_BYTES is stopped until it is its turn.
static void take_turns(struct worker *worker)
{
    if (LOAD(large_worker) == worker)
        return;
    worker->is_large |= memory_bytes(worker->pid) > worker->inherited_bytes + SMALL_BYTES;
    if (worker->is_large)
        kill(worker->pid,
             __sync_bool_compare_and_swap(&large_worker, NULL, worker) ? SIGCONT : SIGSTOP);
}

bool worker_reserve(int client_socket)
{
    while (__atomic_add_fetch(&busy_workers, 1, __ATOMIC_SEQ_CST) > MOST_WORKERS) {
        __atomic_sub_fetch(&busy_workers, 1, __ATOMIC_SEQ_CST);
        if (poll(&(struct pollfd){.fd = client_socket, .events = POLLRDHUP}, 1, RESERVE_POLL_MS))
            return false;
    }
    return true;
}

static _Noreturn void work(const struct route *route, struct request *request, int pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
    rlim_t seconds = MOST_CPU_SECONDS * parallel_width();
    setrlimit(RLIMIT_CPU, &(struct rlimit){.rlim_cur = seconds, .rlim_max = seconds});
    if (!request->opening->is_aligned)
        clocks_align(&request->opening->captures);
    if (!(request->out = fdopen(pipe, "w")))
        alloc_fail();
    struct error *error = route->answer(request);
    if (error)
        fprintf(request->out, "%c%s", ERROR_MARK, error->message);
    _exit(fflush(request->out) != 0 ? STATUS_FAILED : error ? error->status : 0);
}

struct worker *worker_start(const struct route *route, struct request *request, int client_socket)
{
    int ends[2] = {-1, -1};
    uint64_t inherited_bytes = memory_bytes(getpid());
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (!pid)
        work(route, request, ends[1]);
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){.pid = pid,
                              .pipe = ends[0],
                              .client_socket = client_socket,
                              .inherited_bytes = inherited_bytes};
    if (ends[1] >= 0)
        close(ends[1]);
    return worker;
}

ssize_t worker_read(struct worker *worker, char *into, size_t size)
{
    if (EXCHANGE(worker->has_first, false)) {
        *into = worker->first;
        return 1;
    }
    struct pollfd watched[] = {{.fd = worker->pipe, .events = POLLIN},
                               {.fd = worker->client_socket, .events = POLLRDHUP}};
    int ready;
    while (!(ready = poll(watched, COUNT_OF(watched), MEMORY_POLL_MS)))
        take_turns(worker);
    if (ready < 0 || watched[1].revents)
        return -1;
    ssize_t count = read(worker->pipe, into, size);
    if (count)
        return count;
    if (!EXCHANGE(worker->has_ended, true))
        waitpid(worker->pid, &worker->status, 0);
    return worker->status ? -1 : 0;
}

struct error *worker_await(struct worker *worker)
{
    if (worker->pid < 0)
        return error_errno("cannot start a process for the analysis");
    ssize_t count = worker_read(worker, &worker->first, 1);
    if (count < 0)
        return error_new("the analysis was ended early (%s); select less",
                         WIFSIGNALED(worker->status) ? strsignal(WTERMSIG(worker->status))
                                                     : "kymo view's output may say why");
    worker->has_first = count && worker->first != ERROR_MARK;
    if (!count || worker->has_first)
        return NULL;
    SCOPED_BUFFER(message);
    while ((count = worker_read(worker, (char *)buffer_room(&message, MESSAGE_STEP_BYTES),
                                MESSAGE_STEP_BYTES)) > 0)
        message.count += (size_t)count;
    return error_with_status(WEXITSTATUS(worker->status), "%s", buffer_text(&message));
}

void worker_end(struct worker *worker)
{
    if (worker->pid > 0 && !worker->has_ended) {
        kill(worker->pid, SIGKILL);
        waitpid(worker->pid, NULL, 0);
    }
    if (worker->pipe >= 0)
        close(worker->pipe);
    __sync_bool_compare_and_swap(&large_worker, worker, NULL);
    free(worker);
    __atomic_sub_fetch(&busy_workers, 1, __ATOMIC_SEQ_CST);
}
