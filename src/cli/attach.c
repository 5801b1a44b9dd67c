#include "recorder/attach.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "bare/sys.h"
#include "base/files.h"
#include "cli/background.h"
#include "cli/commands.h"
#include "cli/dry_run.h"
#include "recorder/procfs.h"
#include "recorder/windows.h"

// Until a signal comes, the time is up, or the recorder has finished by itself.
static void wait_to_detach(const struct background *background, const sigset_t *signals)
{
    SCOPED_FD int signal_fd = signalfd(-1, signals, SFD_CLOEXEC);
    uint64_t end_ns = windows_end_ns(background->recording.settings);
    struct timespec timeout = timespec_from_ns(end_ns);
    struct pollfd polled[] = {{signal_fd, POLLIN}, {background->control_fd, POLLIN}};
    ppoll(polled, COUNT_OF(polled), end_ns == UINT64_MAX ? NULL : &timeout, NULL);
}

static struct error *record(const struct settings *settings, int pid, const char *agent_path)
{
    SCOPED_MEMORY char *command = proc_command(pid),
                       *program = text_copy_part(command, strcspn(command, " "));
    SCOPED(background_free) struct background background = {{RECORD_ATTACHED}};
    TRY(background_prepare(&background, settings, program));
    background.recording.command = command;
    background.recording.root_pid = pid;

    // Dying in the middle of an injected call would leave the process in it.
    sigset_t signals;
    sigemptyset(&signals);
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        sigaddset(&signals, ending[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    struct error *error = background_start(&background);
    if (!error)
        error = attach_agent(pid, agent_path, &background.recording.ticket);
    if (error) {
        background_cancel(&background);
        return error;
    }
    send(background.control_fd, "", 1, MSG_NOSIGNAL);
    if (!settings->quiet)
        complain("attached to %d; Ctrl-C detaches", pid);
    wait_to_detach(&background, &signals);
    background_finish(&background);
    return NULL;
}

struct error *command_attach(struct invocation *invocation)
{
    const text_vec *operands = &invocation->line.operands;
    char *end = NULL;
    long pid = operands->count == 1 ? strtol(operands->items[0], &end, 10) : 0;
    if (operands->count != 1)
        return error_usage("name one process: kymo attach PID [OPTIONS]");
    if (pid <= 0 || pid > INT32_MAX || *end)
        return error_usage("'%s' is not a process id", operands->items[0]);
    SCOPED_MEMORY char *agent_path = NULL;
    TRY(agent_locate(&agent_path));
    TRY(attach_check((int)pid, agent_path));
    if (invocation->settings.dry_run)
        return dry_run_print_process(&invocation->settings, (int)pid);
    return record(&invocation->settings, (int)pid, agent_path);
}
