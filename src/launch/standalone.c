#include "launch/standalone.h"

#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "binary/rewrite/rewrite.h"
#include "launch/judging.h"
#include "launch/process/descriptors.h"
#include "launch/process/signals.h"
#include "launch/run_folder.h"
#include "recorder/process/procfs.h"
#include "recorder/recorder.h"

struct destination {
    const struct launch *launch;
    struct run_folder folder;
    bool is_outdated; // the results were written while descendants were still running
    bool is_temporary;
};

static void on_result(const struct recording *recording, UNUSED int fd, const struct error *error,
                      bool goes_on)
{
    struct destination *destination = recording->context;
    if (error)
        log_message("recording stopped early: %s", error->message);
    launch_write_results(destination->launch, destination->folder.path,
                         !recording->settings->quiet);
    destination->is_outdated = goes_on;
    if (destination->is_temporary && !goes_on)
        run_folder_discard(&destination->folder, recording->capture_path);
    silence_descriptor(STDOUT_FILENO);
    silence_descriptor(STDERR_FILENO);
}

// Of several rewritten modules, those loaded first have the last word.
static char *built_in_defaults(int pid)
{
    SCOPED_BUFFER(text);
    SCOPED(proc_maps_free) proc_mapping_vec maps = proc_read_maps(pid);
    for (size_t i = maps.count; i--;) {
        SCOPED(elf_image_close) struct elf_image image = {0};
        if (!maps.items[i].offset && *maps.items[i].path == '/')
            error_free(elf_image_open(&image, maps.items[i].path));
        buffer_print(&text, "%s", rewritten_defaults(&image));
    }
    return text_copy(buffer_text(&text));
}

// Every rank has a recorder of its own here, but they can share a folder.
static struct error *make_folder(struct run_folder *folder, const struct settings *settings,
                                 const char *name, const char *command)
{
    struct rank_info rank_info;
    if (!*settings->output || !rank_info_find_in(&rank_info, settings->job))
        return run_folder_make(folder, settings, name, command);
    // This process is not below the launcher, so it cannot tell when that began.
    rank_info.since_ns = 0;
    TRY(run_folder_make_for_job(folder, settings, &rank_info));
    if (!rank_info.rank)
        run_folder_log_move(settings, folder->path);
    return NULL;
}

struct error *standalone_accept(struct standalone *standalone)
{
    signal(SIGCHLD, SIG_DFL);
    signals_ignore_job_notices();
    // The program made the socket, so it is the socket's own peer.
    struct ucred program;
    socklen_t size = sizeof program;
    if (read(STDIN_FILENO, &standalone->endpoint, sizeof standalone->endpoint) !=
            sizeof standalone->endpoint ||
        getsockopt(STANDALONE_LISTENER_FD, SOL_SOCKET, SO_PEERCRED, &program, &size) < 0)
        return error_usage(STANDALONE_COMMAND " is for kymo's agent to run");
    close_other_descriptors((const int[]){STANDALONE_LISTENER_FD}, 1);
    silence_descriptor(STDIN_FILENO);
    // Whoever reads the program's output must see it end, so our own goes with the messages.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    standalone->program_pid = program.pid;
    standalone->built_in = built_in_defaults(program.pid);
    return NULL;
}

void standalone_free(struct standalone *standalone)
{
    free(standalone->built_in);
}

static struct error *record(struct recording *recording, struct destination *destination)
{
    const struct settings *settings = destination->launch->settings;
    struct run_folder *folder = &destination->folder;
    SCOPED_MEMORY char *name = text_copy_part(recording->command, strcspn(recording->command, " "));
    TRY(launch_check_settings(settings, true));
    TRY(destination->is_temporary ? run_folder_make_temporary(folder)
                                  : make_folder(folder, settings, name, recording->command));
    recording->job = *folder->job ? folder->job : NULL;
    TRY(recording_prepare(recording, settings, folder->path));
    recorder_run(recording);
    if (destination->is_outdated)
        launch_write_results(destination->launch, folder->path, false);
    if (destination->is_temporary)
        run_folder_discard(folder, recording->capture_path);
    return NULL;
}

struct error *launch_standalone(const struct launch *launch, const struct standalone *standalone)
{
    SCOPED_MEMORY char *command = proc_command(standalone->program_pid);
    struct destination destination = {.launch = launch,
                                      .is_temporary = launch->settings->discard_capture &&
                                                      !*launch->settings->output};
    struct recording recording = {.mode = RECORD_STANDALONE,
                                  .command = command,
                                  .root_pid = standalone->program_pid,
                                  .listener = STANDALONE_LISTENER_FD,
                                  .endpoint = standalone->endpoint,
                                  .on_result = on_result,
                                  .judge = judge_job,
                                  .context = &destination};
    struct error *error = record(&recording, &destination);
    free(recording.capture_path);
    free(destination.folder.path);
    return error;
}
