#include "launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/secrets.h"
#include "binary/rewrite/rewrite.h"
#include "launch/installation.h"
#include "launch/process/child.h"
#include "launch/ranks/launcher.h"
#include "launch/ranks/node_recorder.h"
#include "launch/recorder_process.h"
#include "settings/sources.h"
#include "wire/seccomp_trial.h"

static struct error *find_program(const char *command, bool is_rank, char **path)
{
    struct stat status;
    *path = is_rank ? launcher_search_program(command) : path_search(command);
    // The word may hold a secret: it could be an assignment, or a whole command in quotes.
    SCOPED_MEMORY char *shown = secrets_hide_text(command);
    if (!*path)
        return error_with_status(
            STATUS_NOT_FOUND, "%s: command not found%s", shown,
            stat(command, &status) == 0 && S_ISREG(status.st_mode)
                ? "; for the file in this folder, put ./ or its interpreter before it"
                : "");
    if (stat(*path, &status) < 0) {
        int failure = errno;
        return error_with_status(failure == EACCES ? STATUS_CANNOT_RUN : STATUS_NOT_FOUND,
                                 "cannot run %s: %s", shown, strerror(failure));
    }
    if (S_ISDIR(status.st_mode))
        return error_with_status(STATUS_CANNOT_RUN, "cannot run %s: it is a folder", *path);
    return access(*path, X_OK) == 0
               ? NULL
               : error_with_status(STATUS_CANNOT_RUN,
                                   "cannot run %s: it is not executable (permission denied)",
                                   *path);
}

// The kernel would start a damaged file and then kill it, without a word.
static struct error *inspect_program(struct settings *settings, const char *path)
{
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path);
    if (!error)
        return rewritten_is(&image) && !settings->causal
                   ? settings_load_defaults(settings, rewritten_defaults(&image), BUILT_IN_ORIGIN)
                   : NULL;
    const Elf64_Ehdr *header = &image.header;
    bool is_elf = image.file.size >= SELFMAG && memcmp(image.file.data, ELFMAG, SELFMAG) == 0;
    bool may_run = header->e_ident[EI_CLASS] == ELFCLASS32 && header->e_machine == EM_386;
    if (is_elf && !may_run) {
        error->status = STATUS_CANNOT_RUN;
        return error;
    }
    error_free(error);
    return NULL;
}

struct error *launch_find_program(struct settings *settings, const char *name, char **path)
{
    bool is_rank = *settings->job || getenv("OMPI_COMM_WORLD_RANK");
    TRY(find_program(name, is_rank, path));
    return inspect_program(settings, *path);
}

struct program {
    const char *path, *command;
    char *agent_path;
    char *const *arguments;
    enum loadable verdict;
    struct rank_info rank_info;
    struct child child;
};

static struct error *program_check_loadable(struct program *program)
{
    TRY(agent_locate(&program->agent_path));
    program->verdict = preload_check(AT_FDCWD, program->path, program->agent_path);
    // What is neither ELF nor has a #! line goes to the shell.
    if (program->verdict == LOADABLE_UNREADABLE && access(program->path, R_OK) == 0)
        program->verdict = preload_check(AT_FDCWD, "/bin/sh", program->agent_path);
    if (preload_is_listed(program->path, program->arguments, environ))
        program->verdict = LOADABLE_ONLY_LISTED;
    return NULL;
}

static struct error *program_start(struct program *program, const struct endpoint *endpoint)
{
    SCOPED_MEMORY void *env_memory =
        alloc_zeroed(preload_env_bytes(environ, program->agent_path), 1);
    TRY(child_start(&program->child, program->path, program->arguments,
                    program->verdict == LOADABLE
                        ? preload_env_build(env_memory, environ, program->agent_path, endpoint)
                        : environ));
    program->child.relay.recorder = endpoint;
    return NULL;
}

static struct error *run_unrecorded(const struct program *program, struct error *cause)
{
    return child_exec_unrecorded(program->path, program->arguments,
                                 program->rank_info.ranks ? "this rank" : "the command", cause);
}

static struct error *check_sandbox(void)
{
    const char *missing = session_is_allowed() ? seccomp_missing_call() : "local sockets";
    return missing ? error_new("a seccomp filter forbids %s", missing) : NULL;
}

static struct error *record_alone(struct launch *launch, struct program *program)
{
    TRY(program_check_loadable(program));
    SCOPED(recorder_process_free)
    struct recorder_process recorder = {
        .recording = {.mode = RECORD_LAUNCHED,
                      .command = program->command,
                      .root_path = program->path,
                      .root_verdict = program->verdict,
                      .is_launched_rank = program->rank_info.ranks}};
    struct error *error = recorder_process_prepare(&recorder, launch, program->path);
    // Only a mistake in the options keeps the command from running.
    if (error && !*launch->settings->output) {
        struct error *mistake = launch_check_settings(launch->settings, true);
        if (!mistake)
            return run_unrecorded(program, error);
        error_free(mistake);
    }
    TRY(error);
    error = program_start(program, &recorder.recording.endpoint);
    if (error) {
        recorder_process_cancel(&recorder);
        return error;
    }
    free(launch->folder);
    launch->folder = text_copy(recorder.folder.path);
    recorder.recording.root_pid = program->child.pid;
    error = recorder_process_start(&recorder);
    child_wait(&program->child, launch);
    if (error) {
        log_message("%s", error->message);
        error_free(error);
        recorder_process_cancel(&recorder);
    } else {
        recorder_process_finish_after(&recorder, &program->child);
    }
    child_copy_status(&program->child, launch);
    return NULL;
}

static struct error *record_as_rank(struct launch *launch, struct program *program)
{
    const struct settings *settings = launch->settings;
    // A mistake in the options stops all ranks alike.
    TRY(launch_check_settings(settings, false));
    SCOPED(node_recorder_free)
    struct node_recorder node = {.rank_info = program->rank_info, .fd = -1, .first_rank_fd = -1};
    struct error *error = program_check_loadable(program);
    error = error ? error : node_recorder_join(&node, launch, program->path, program->command);
    // The other ranks would wait for ever for one that has not started.
    if (error)
        return run_unrecorded(program, error);
    TRY(program_start(program, &node.endpoint));
    if (program->verdict != LOADABLE)
        node_recorder_announce(&node, program->child.pid, program->path, program->verdict);
    child_wait(&program->child, launch);
    node_recorder_finish(&node, launch, &program->child);
    child_copy_status(&program->child, launch);
    return NULL;
}

struct error *launch_program(struct launch *launch)
{
    SCOPED_MEMORY char *path = NULL;
    TRY(launch_find_program(launch->settings, *launch->command, &path));
    char *const *arguments = launch->command;
    struct error *obstacle = check_sandbox();
    if (obstacle)
        return child_exec_unrecorded(path, arguments, "the command", obstacle);
    id_vec programs = launcher_find_programs(arguments);
    if (programs.count) {
        struct error *error = launcher_run(launch, path, &programs);
        VEC_FREE(programs);
        return error;
    }
    SCOPED_MEMORY char *command = secrets_hide_command(arguments);
    struct program program = {.path = path, .command = command, .arguments = arguments};
    struct error *error = rank_info_find_in(&program.rank_info, launch->settings->job)
                              ? record_as_rank(launch, &program)
                              : record_alone(launch, &program);
    free(program.agent_path);
    return error;
}
