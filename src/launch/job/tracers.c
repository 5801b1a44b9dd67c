#include "launch/job/tracers.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "launch/process/descriptors.h"
#include "launch/process/signals.h"

// One recorder plans for all of them, and each stands still while it waits for its turn.
#define MOST_TRACERS 16
// The processes of a job take about equally long, so one that lags this much is stuck.
#define STRAGGLER_TIMEOUT_MS 30000
#define TIMEOUT_AFTER_SIGNAL_MS 5000

struct tracer {
    struct traced *traced;
    int pid, fd;
};

// The answer is the error's message, or a single zero.
static void become_tracer(int fd, tracer_work *work, const void *context, int pid)
{
    setsid();
    signals_set_mask(ALL_SIGNALS);
    close_other_descriptors(&fd, 1);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        silence_descriptor(standard);
    const struct error *error = work(context, pid);
    send(fd, error ? error->message : "", error ? strlen(error->message) : 1, MSG_NOSIGNAL);
    _exit(0);
}

static bool tracer_start(struct tracer *tracer, struct traced *traced, tracer_work *work,
                         const void *context)
{
    int ends[2] = {-1, -1};
    *tracer = (struct tracer){.traced = traced, .pid = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
        (tracer->pid = fork()) == 0)
        become_tracer(ends[1], work, context, traced->process.pid);
    close_fd_at(&ends[1]);
    tracer->fd = ends[0];
    if (tracer->pid > 0)
        return true;
    traced->error = error_errno("cannot attach to %d", traced->process.pid);
    close_fd_at(&tracer->fd);
    return false;
}

static void tracer_finish(struct tracer *tracer, bool has_answered)
{
    char answer[1024] = "";
    int pid = tracer->traced->process.pid;
    if (!has_answered)
        tracer->traced->error = error_new("process %d is still loading kymo's agent", pid);
    else if (recv(tracer->fd, answer, sizeof answer - 1, 0) <= 0)
        tracer->traced->error = error_new("cannot attach to %d: kymo's tracer died", pid);
    else if (*answer)
        tracer->traced->error = error_new("%s", answer);
    if (has_answered)
        waitpid(tracer->pid, NULL, 0);
    close(tracer->fd);
}

void tracers_run(traced_vec *all, tracer_work *work, const void *context, int signal_fd)
{
    struct tracer tracers[MOST_TRACERS];
    size_t running = 0, next = 0;
    for (int timeout_ms = -1;;) {
        for (; signal_fd >= 0 && next < all->count && running < MOST_TRACERS; next++)
            running += !all->items[next].error &&
                       tracer_start(&tracers[running], &all->items[next], work, context);
        if (!running)
            break;
        struct pollfd polled[MOST_TRACERS + 1];
        for (size_t i = 0; i <= running; i++)
            polled[i] =
                (struct pollfd){.fd = i < running ? tracers[i].fd : signal_fd, .events = POLLIN};
        bool is_late = poll(polled, running + 1, timeout_ms) == 0;
        if (polled[running].revents) {
            signal_fd = -1;
            timeout_ms = TIMEOUT_AFTER_SIGNAL_MS;
        }
        for (size_t i = running; i--;) {
            if (!polled[i].revents && !is_late)
                continue;
            tracer_finish(&tracers[i], !is_late);
            if (!tracers[i].traced->error && timeout_ms < 0)
                timeout_ms = STRAGGLER_TIMEOUT_MS;
            tracers[i] = tracers[--running];
        }
    }
    for (struct traced *left = all->items + next; left < all->items + all->count; left++)
        if (!left->error)
            left->error =
                error_new("kymo was interrupted before it attached to %d", left->process.pid);
}

void traced_vec_free(traced_vec *all)
{
    VEC_EACH (traced, *all)
        error_free(traced->error);
    VEC_FREE(*all);
}
