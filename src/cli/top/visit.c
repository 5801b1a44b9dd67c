#include "cli/top/visit.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "launch/attach.h"
#include "launch/process/descriptors.h"
#include "launch/run_folder.h"

// More than the longest time that can be shown.
#define KEPT_NS (100 * NS_PER_S)

// From here on, messages would garble the screen.
static void announce(void *context)
{
    send(*(const int *)context, "", 1, MSG_NOSIGNAL);
    silence_descriptor(STDERR_FILENO);
}

static void remove_folder(const char *folder)
{
    SCOPED(text_vec_free) text_vec files = folder_list(folder);
    VEC_EACH (file, files)
        unlink(*file);
    rmdir(folder);
}

static void record_until_left(int fd, int pid, char *folder)
{
    // The terminal's signals are for `kymo top`, whose end then ends this.
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    silence_descriptor(STDOUT_FILENO);
    struct settings settings;
    settings_init(&settings);
    settings.output = folder;
    settings.export_formats = "none";
    settings.keep_last = KEPT_NS;
    settings.quiet = true;
    struct launch launch = {.settings = &settings,
                            .defers_results = true,
                            .results = {.context = &fd, .on_attached = announce}};
    struct error *error = launch_attach(&launch, pid);
    if (error)
        send(fd, error->message, strlen(error->message), MSG_NOSIGNAL);
    // A job that has ended stays on the screen.
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    remove_folder(folder);
    _exit(0);
}

struct error *visit_begin(struct visit *visit, int pid, char **run)
{
    struct run_folder folder;
    struct error *error = run_folder_make_temporary(&folder);
    *run = folder.path;
    TRY(error);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (visit->pid = fork()) < 0) {
        error = error_errno("cannot start the recorder");
        rmdir(folder.path);
        return error;
    }
    if (!visit->pid) {
        close(ends[0]);
        sigset_t ending;
        sigemptyset(&ending);
        sigaddset(&ending, SIGTERM);
        sigprocmask(SIG_BLOCK, &ending, NULL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        record_until_left(ends[1], pid, folder.path);
    }
    close(ends[1]);
    visit->fd = ends[0];
    char answer[1024] = "";
    if (recv(visit->fd, answer, sizeof answer - 1, 0) <= 0)
        return error_new("the recorder died");
    return *answer ? error_new("%s", answer) : NULL;
}

void visit_end(struct visit *visit)
{
    if (visit->pid <= 0)
        return;
    close(visit->fd);
    kill(visit->pid, SIGTERM);
    waitpid(visit->pid, NULL, 0);
}
