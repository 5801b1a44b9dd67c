// The recorder of a program that was not started by `kymo run`: a rewritten binary, or one that
// preloads the agent.
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/rewrite.h"
#include "cli/background.h"
#include "cli/compat/compat.h"
#include "cli/results.h"
#include "recorder/procfs.h"

struct standalone {
    struct run_folder folder;
    bool must_export, discards;
};

static void deliver(const struct recording *recording, UNUSED int fd, const struct error *error,
                    bool goes_on)
{
    struct standalone *standalone = recording->context;
    if (error)
        complain("recording stopped early: %s", error->message);
    results_deliver(recording->settings, standalone->folder.path, !recording->settings->quiet);
    standalone->must_export = goes_on;
    if (standalone->discards && !goes_on)
        run_folder_discard(&standalone->folder, recording->capture_path);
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

static struct error *record(struct invocation *invocation, struct recording *recording,
                            struct standalone *standalone)
{
    // The program made the socket, so it is the socket's own peer.
    struct ucred program;
    socklen_t size = sizeof program;
    if (read(STDIN_FILENO, &recording->ticket, sizeof recording->ticket) !=
            sizeof recording->ticket ||
        getsockopt(recording->listener, SOL_SOCKET, SO_PEERCRED, &program, &size) < 0)
        return error_usage(STANDALONE_COMMAND " is for kymo's agent to run");
    close_other_descriptors(&recording->listener, 1);
    silence_descriptor(STDIN_FILENO);
    // Whoever reads the program's output must see it end, so our own goes with the messages.
    dup2(STDERR_FILENO, STDOUT_FILENO);

    SCOPED_MEMORY char *defaults = built_in_defaults(program.pid);
    SCOPED_MEMORY char *command = proc_command(program.pid),
                       *name = text_copy_part(command, strcspn(command, " "));
    TRY(compat_adopt(invocation, defaults, program.pid));
    TRY(invocation_load(invocation, defaults));
    TRY(results_check_settings(&invocation->settings, true));
    bool discards = invocation->settings.discard_capture && !*invocation->settings.output;
    TRY(discards ? run_folder_make_temporary(&standalone->folder)
                 : run_folder_make(&standalone->folder, &invocation->settings, name, NULL));
    standalone->discards = discards;
    TRY(recording_prepare(recording, &invocation->settings, standalone->folder.path));
    recording->command = command;
    recording->root_pid = program.pid;
    recorder_run(recording);
    if (standalone->must_export)
        results_deliver(&invocation->settings, standalone->folder.path, false);
    if (discards)
        run_folder_discard(&standalone->folder, recording->capture_path);
    return NULL;
}

struct error *command_standalone(void)
{
    struct invocation invocation = {.line = {FOR_RECORDING, false, (char *[]){NULL}}};
    struct standalone standalone = {0};
    struct recording recording = {RECORD_STANDALONE, .listener = STANDALONE_LISTENER_FD,
                                  .on_result = deliver, .context = &standalone};
    signal(SIGCHLD, SIG_DFL);
    struct error *error = record(&invocation, &recording, &standalone);
    invocation_free(&invocation);
    free(recording.capture_path);
    free(standalone.folder.path);
    return error_wrap(error, "nothing is recorded");
}
