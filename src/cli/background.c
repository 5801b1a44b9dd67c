#include "cli/background.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/results.h"

// A result is one of these letters, and then what went wrong, if anything.
enum { RESULT_COMPLETE = 'c', RESULT_GOES_ON = 'g' };

void close_other_descriptors(const int *kept, size_t count)
{
    SCOPED(text_vec_free) text_vec entries = folder_list("/proc/self/fd");
    VEC_EACH (entry, entries) {
        int fd = (int)strtol(text_base_name(*entry), NULL, 10);
        bool keep = fd <= STDERR_FILENO;
        for (size_t i = 0; i < count; i++)
            keep |= fd == kept[i];
        if (!keep)
            close(fd);
    }
}

void silence_descriptor(int fd)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

struct error *background_prepare(struct background *background, const struct settings *settings,
                                 const char *program)
{
    background->control_fd = -1;
    TRY(results_check_settings(settings, true));
    TRY(run_folder_make(&background->folder, settings, program, background->recording.job));
    struct error *error =
        recording_prepare(&background->recording, settings, background->folder.path);
    if (error)
        run_folder_discard(&background->folder, NULL);
    return error;
}

struct delivery {
    bool is_ours; // if the other side does not see to it
    int fd;       // of that side, unless the result was not the last word
};

static void send_result(const struct recording *recording, int fd, const struct error *error,
                        bool goes_on)
{
    SCOPED_MEMORY char *result = text_format("%c%s", goes_on ? RESULT_GOES_ON : RESULT_COMPLETE,
                                             error ? error->message : "");
    bool sent = fd >= 0 && send(fd, result, strlen(result), MSG_NOSIGNAL) > 0;
    *(struct delivery *)recording->context =
        (struct delivery){fd >= 0, sent && !goes_on ? dup(fd) : -1};
}

// A launcher may kill the first rank before it is done.
static bool is_delivered(const struct recording *recording, int fd)
{
    char confirmation;
    if (fd < 0 || recording->mode != RECORD_SHARED)
        return fd >= 0;
    poll(&(struct pollfd){fd, POLLIN}, 1, -1);
    return recv(fd, &confirmation, 1, 0) > 0;
}

void background_confirm_delivery(int fd)
{
    send(fd, "", 1, MSG_NOSIGNAL);
}

static void become_recorder(struct background *background, int control_fd)
{
    struct recording *recording = &background->recording;
    // Ctrl-C is for the program, and whoever reads the program's output must see it end.
    setsid();
    close_other_descriptors((const int[]){control_fd, recording->listener, recording->capture_fd},
                            3);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        silence_descriptor(fd);
    struct delivery delivery = {0};
    recording->control_fd = recording->mode == RECORD_SHARED ? -1 : control_fd;
    recording->on_result = send_result;
    recording->context = &delivery;
    recorder_run(recording);
    if (delivery.is_ours && results_has_exports(recording->settings) &&
        !is_delivered(recording, delivery.fd) && run_folder_await(background->folder.path))
        results_deliver(recording->settings, background->folder.path, false);
    exit(0);
}

struct error *background_start(struct background *background)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        (background->pid = fork()) < 0) {
        struct error *error = error_errno("cannot start the recorder");
        close(background->recording.listener);
        return error;
    }
    if (!background->pid)
        become_recorder(background, ends[1]);
    background->control_fd = ends[0];
    close(ends[1]);
    close(background->recording.listener);
    close(background->recording.capture_fd);
    return NULL;
}

void background_tell_result(const char *result)
{
    if (!*result)
        complain("the recorder died, so the capture ends early");
    else if (result[1])
        complain("recording stopped early: %s", result + 1);
}

void background_finish(struct background *background)
{
    char result[4096] = "";
    shutdown(background->control_fd, SHUT_WR);
    // A recorder that ended with something of ours unread causes one reset, ahead of its result.
    while (recv(background->control_fd, result, sizeof result - 1, 0) < 0 &&
           (errno == EINTR || errno == ECONNRESET)) {
    }
    background_tell_result(result);
    results_deliver(background->recording.settings, background->folder.path,
                    !background->recording.settings->quiet);
    if (*result != RESULT_GOES_ON)
        waitpid(background->pid, NULL, 0);
}

void background_cancel(struct background *background)
{
    if (background->pid > 0) {
        kill(background->pid, SIGKILL);
        waitpid(background->pid, NULL, 0);
    }
    run_folder_discard(&background->folder, background->recording.capture_path);
}

void background_free(struct background *background)
{
    close_fd_at(&background->control_fd);
    free(background->recording.capture_path);
    free(background->folder.path);
}
