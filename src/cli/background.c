#include "cli/background.h"

#include <errno.h>
#include <fcntl.h>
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

struct error *background_prepare(struct background *background, enum recording_mode mode,
                                 const struct settings *settings, const char *program)
{
    *background = (struct background){.recording.mode = mode, .control_fd = -1};
    TRY(results_check_settings(settings));
    TRY(run_folder_make(&background->folder, settings, program));
    struct error *error =
        recording_prepare(&background->recording, settings, background->folder.path);
    if (error)
        run_folder_discard(&background->folder, NULL);
    return error;
}

static void send_result(const struct recording *recording, const struct error *error, bool goes_on)
{
    SCOPED_MEMORY char *result = text_format("%c%s", goes_on ? RESULT_GOES_ON : RESULT_COMPLETE,
                                             error ? error->message : "");
    bool delivered = send(recording->control_fd, result, strlen(result), MSG_NOSIGNAL) > 0;
    *(bool *)recording->context = goes_on || !delivered;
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
    bool must_export = false;
    recording->control_fd = control_fd;
    recording->on_result = send_result;
    recording->context = &must_export;
    recorder_run(recording);
    if (must_export)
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

void background_finish(struct background *background)
{
    char result[4096] = "";
    shutdown(background->control_fd, SHUT_WR);
    while (recv(background->control_fd, result, sizeof result - 1, 0) < 0 && errno == EINTR) {
    }
    if (!*result)
        complain("the recorder died, so the capture ends early");
    else if (result[1])
        complain("recording stopped early: %s", result + 1);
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
