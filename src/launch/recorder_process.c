#include "launch/recorder_process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/units.h"
#include "launch/judging.h"
#include "launch/process/descriptors.h"
#include "launch/ranks/launcher.h"

// Killed ranks take this long at most to go. What stays longer is a daemon, and whoever reads the
// launcher's output must not wait for that.
#define MOST_DYING_NS (5 * NS_PER_S)

// A result is one of these letters, and then what went wrong, if anything.
enum { RESULT_COMPLETE = 'c', RESULT_GOES_ON = 'g' };

static struct error *prepare_capture(struct recorder_process *recorder,
                                     const struct settings *settings, const char *program)
{
    struct recording *recording = &recorder->recording;
    struct run_folder *folder = &recorder->folder;
    if (recording->mode == RECORD_LAUNCHED && !*settings->output &&
        run_folder_defer(folder, program))
        recording->unnamed_fd = folder->unnamed_fd;
    else
        TRY(recorder->rank_info ? run_folder_make_for_job(folder, settings, recorder->rank_info)
                                : run_folder_make(folder, settings, program, recording->command));
    recording->job = *folder->job ? folder->job : NULL;
    return recording_prepare(recording, settings, folder->path);
}

struct error *recorder_process_prepare(struct recorder_process *recorder,
                                       const struct launch *launch, const char *program)
{
    const struct settings *settings = launch->settings;
    struct recording *recording = &recorder->recording;
    recorder->launch = launch;
    recorder->control_fd = -1;
    TRY(launch_check_settings(settings, true));
    struct error *error = prepare_capture(recorder, settings, program);
    // Two ranks of an unknown launcher have found the folder empty at the same time.
    if (error && !recorder->rank_info && recording->capture_path &&
        access(recording->capture_path, F_OK) == 0) {
        error_free(error);
        close(recording->listener);
        free(recorder->folder.path);
        error = prepare_capture(recorder, settings, program);
    }
    if (error)
        run_folder_discard(&recorder->folder, NULL);
    return error;
}

// Who writes the summary and exports: the client that asked for the result, or else the recorder.
struct handover {
    struct run_folder *folder;
    bool has_client;
    int fd;           // the client's, if it got a final result or has gone; else -1
    int launcher_fd;  // where a summary that the client does not print can go; or -1
    uint64_t sent_ns; // 0 until there is a result
};

static void send_result(const struct recording *recording, int fd, const struct error *error,
                        bool goes_on)
{
    SCOPED_MEMORY char *result = text_format("%c%s", goes_on ? RESULT_GOES_ON : RESULT_COMPLETE,
                                             error ? error->message : "");
    silence_descriptor(STDERR_FILENO);
    bool sent = fd >= 0 && send(fd, result, strlen(result), MSG_NOSIGNAL) > 0,
         is_shared = recording->mode == RECORD_SHARED;
    struct handover *handover = recording->context;
    handover->has_client = fd >= 0;
    handover->fd = (sent ? !goes_on : is_shared) ? dup(fd) : -1;
    handover->sent_ns = now_ns();
}

static void before_flush(const struct recording *recording, bool is_for_reader)
{
    struct handover *handover = recording->context;
    run_folder_make_deferred(handover->folder, recording->capture_path, is_for_reader);
    if (handover->launcher_fd >= 0 && handover->sent_ns &&
        (handover->fd < 0 || now_ns() > handover->sent_ns + MOST_DYING_NS))
        close(EXCHANGE(handover->launcher_fd, -1));
}

void recorder_process_confirm(int fd, uint8_t confirmations)
{
    send(fd, &confirmations, 1, MSG_NOSIGNAL);
}

// Waits until the client has confirmed all, or has gone.
static uint8_t await_confirmations(const struct recording *recording, int fd)
{
    if (fd < 0 || recording->mode != RECORD_SHARED)
        return CONFIRMS_SUMMARY | (fd >= 0 ? CONFIRMS_FILES : 0);
    uint8_t all = 0;
    while (all != (CONFIRMS_SUMMARY | CONFIRMS_FILES)) {
        uint8_t next = 0;
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        ssize_t size = recv(fd, &next, 1, MSG_TRUNC);
        // A client that has gone with the result unread causes one reset, ahead of its messages.
        if (!size || (size < 0 && errno != ECONNRESET))
            break;
        all |= size == 1 ? next : 0;
    }
    return all;
}

static void write_unconfirmed_results(const struct recorder_process *recorder,
                                      struct handover *handover)
{
    uint8_t confirmed = await_confirmations(&recorder->recording, handover->fd);
    bool owes_summary = !(confirmed & CONFIRMS_SUMMARY) && handover->launcher_fd >= 0,
         owes_files = !(confirmed & CONFIRMS_FILES) && launch_has_result_files(recorder->launch);
    if (owes_summary)
        dup2(handover->launcher_fd, STDERR_FILENO);
    close_fd_at(&handover->launcher_fd);
    if ((owes_summary || owes_files) && run_folder_await(recorder->folder.path))
        launch_write_results(recorder->launch, recorder->folder.path, owes_summary);
}

static void become_recorder(struct recorder_process *recorder, int control_fd)
{
    struct recording *recording = &recorder->recording;
    // Ctrl-C is for the program, and whoever reads the program's output must see it end.
    setsid();
    signals_ignore_job_notices();
    const int kept[] = {control_fd, recording->listener, recording->capture_fd,
                        recording->unnamed_fd};
    close_other_descriptors(kept, COUNT_OF(kept));
    // Standard error is for a verdict, and is kept only as long as the command's kymo keeps it.
    for (int fd = 0; fd <= (recording->mode == RECORD_SHARED ? STDERR_FILENO : STDOUT_FILENO); fd++)
        silence_descriptor(fd);
    bool is_shared = recording->mode == RECORD_SHARED;
    struct handover handover = {.folder = &recorder->folder,
                                .launcher_fd = is_shared && !recording->settings->quiet
                                                   ? launcher_open_error_output()
                                                   : -1};
    recording->control_fd = is_shared ? -1 : control_fd;
    recording->on_result = send_result;
    recording->judge = judge_job;
    recording->before_flush = before_flush;
    recording->context = &handover;
    recorder_run(recording);
    if (handover.has_client)
        write_unconfirmed_results(recorder, &handover);
    exit(0);
}

struct error *recorder_process_start(struct recorder_process *recorder)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (recorder->pid = fork()) < 0) {
        struct error *error = error_errno("cannot start the recorder");
        close(recorder->recording.listener);
        return error;
    }
    if (!recorder->pid)
        become_recorder(recorder, ends[1]);
    recorder->control_fd = ends[0];
    close(ends[1]);
    close(recorder->recording.listener);
    close(recorder->recording.capture_fd);
    return NULL;
}

void recorder_process_log_result(const char *result)
{
    if (!*result)
        log_message("the recorder died, so the capture ends early");
    else if (result[1])
        log_message("recording stopped early: %s", result + 1);
}

// False if the recorder goes on, for descendants that are still running.
static bool receive_and_write_results(void *context)
{
    struct recorder_process *recorder = context;
    char result[4096] = "";
    shutdown(recorder->control_fd, SHUT_WR);
    // A recorder that ended with something of ours unread causes one reset, ahead of its result.
    while (recv(recorder->control_fd, result, sizeof result - 1, 0) < 0 &&
           (errno == EINTR || errno == ECONNRESET)) {
    }
    // The recorder has died, perhaps before it made the folder.
    if (!*result)
        run_folder_make_deferred(&recorder->folder, recorder->recording.capture_path, true);
    recorder_process_log_result(result);
    launch_write_results(recorder->launch, recorder->folder.path,
                         !recorder->recording.settings->quiet);
    return *result != RESULT_GOES_ON;
}

void recorder_process_finish(struct recorder_process *recorder)
{
    if (receive_and_write_results(recorder))
        waitpid(recorder->pid, NULL, 0);
}

void recorder_process_finish_after(struct recorder_process *recorder, const struct child *child)
{
    send(recorder->control_fd, &child->wait_status, sizeof child->wait_status, MSG_NOSIGNAL);
    if (child_run_after(child, recorder->folder.path, receive_and_write_results, recorder))
        waitpid(recorder->pid, NULL, 0);
}

void recorder_process_cancel(struct recorder_process *recorder)
{
    if (recorder->pid > 0) {
        kill(recorder->pid, SIGKILL);
        waitpid(recorder->pid, NULL, 0);
    }
    run_folder_discard(&recorder->folder, recorder->recording.capture_path);
}

void recorder_process_free(struct recorder_process *recorder)
{
    close_fd_at(&recorder->control_fd);
    if (recorder->folder.unnamed_fd)
        close(recorder->folder.unnamed_fd);
    free(recorder->recording.capture_path);
    free(recorder->folder.path);
}
