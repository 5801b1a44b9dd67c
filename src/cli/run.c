#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "binary/rewrite.h"
#include "cli/background.h"
#include "cli/child.h"
#include "cli/commands.h"
#include "cli/dry_run.h"
#include "cli/launcher.h"
#include "cli/membership.h"

static struct error *find_program(const char *command, char **path)
{
    struct stat status;
    *path = path_search(command);
    if (!*path)
        return error_with_status(STATUS_NOT_FOUND, "%s: command not found", command);
    if (stat(*path, &status) < 0) {
        int failure = errno;
        return error_with_status(failure == EACCES ? STATUS_CANNOT_RUN : STATUS_NOT_FOUND,
                                 "cannot run %s: %s", *path, strerror(failure));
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
static struct error *inspect_program(struct invocation *invocation, const char *path)
{
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path);
    if (!error)
        return rewritten_is(&image) && !invocation->settings.causal
                   ? invocation_load(invocation, rewritten_defaults(&image))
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

static char *joined(char *const *words)
{
    SCOPED_BUFFER(text);
    for (; *words; words++)
        buffer_print(&text, words[1] ? "%s " : "%s", *words);
    return text_copy(buffer_text(&text));
}

struct launch {
    const char *path, *agent_path, *command;
    char *const *arguments;
    enum loadable verdict;
    struct placement placement;
    struct child child;
};

static enum loadable check_loadable(const char *path, const char *agent_path)
{
    enum loadable verdict = preload_check(AT_FDCWD, path, agent_path);
    // What is neither ELF nor has a #! line goes to the shell.
    return verdict == LOADABLE_UNREADABLE && access(path, R_OK) == 0
               ? preload_check(AT_FDCWD, "/bin/sh", agent_path)
               : verdict;
}

static struct error *launch_start(struct launch *launch, const struct ticket *ticket)
{
    SCOPED_MEMORY void *env_memory =
        alloc_zeroed(preload_env_bytes(environ, launch->agent_path), 1);
    return child_start(&launch->child, launch->path, launch->arguments,
                       launch->verdict == LOADABLE
                           ? preload_env_build(env_memory, environ, launch->agent_path, ticket)
                           : environ);
}

static struct error *record_alone(struct invocation *invocation, struct launch *launch)
{
    SCOPED(background_free)
    struct background background = {{RECORD_LAUNCHED, .command = launch->command,
                                     .root_path = launch->path, .root_verdict = launch->verdict,
                                     .is_launched_rank = launch->placement.ranks}};
    TRY(background_prepare(&background, &invocation->settings, launch->path));
    struct error *error = launch_start(launch, &background.recording.ticket);
    if (error) {
        background_cancel(&background);
        return error;
    }
    free(invocation->folder);
    invocation->folder = text_copy(background.folder.path);
    background.recording.root_pid = launch->child.pid;
    error = background_start(&background);
    int wait_status = child_wait(&launch->child);
    if (error) {
        complain("%s", error->message);
        error_free(error);
        background_cancel(&background);
    } else {
        background_finish(&background);
    }
    invocation->status = child_mirror(wait_status);
    return NULL;
}

static struct error *record_as_rank(struct invocation *invocation, struct launch *launch)
{
    SCOPED(membership_free) struct membership membership = {launch->placement};
    TRY(membership_join(&membership, &invocation->settings, launch->path, launch->command));
    TRY(launch_start(launch, &membership.ticket));
    if (launch->verdict != LOADABLE)
        membership_announce(&membership, launch->child.pid, launch->path, launch->verdict);
    int wait_status = child_wait(&launch->child);
    membership_finish(&membership, &invocation->settings, wait_status);
    invocation->status = child_mirror(wait_status);
    return NULL;
}

struct error *command_run(struct invocation *invocation)
{
    if (!invocation->line.operands.count)
        return error_usage("name the command to run: kymo run [OPTIONS] -- COMMAND...");
    SCOPED_MEMORY char *path = NULL, *agent_path = NULL;
    TRY(find_program(invocation->line.operands.items[0], &path));
    TRY(inspect_program(invocation, path));
    if (invocation->settings.dry_run)
        return dry_run_print(&invocation->settings, path, true);
    TRY(agent_locate(&agent_path));
    char *const *arguments = invocation->line.operands.items;
    id_vec programs = launcher_find_programs(arguments);
    if (programs.count) {
        struct error *error = launcher_run(invocation, path, &programs);
        VEC_FREE(programs);
        return error;
    }
    SCOPED_MEMORY char *command = joined(arguments);
    struct launch launch = {path, agent_path, command, arguments, check_loadable(path, agent_path)};
    return placement_find(&launch.placement) ? record_as_rank(invocation, &launch)
                                             : record_alone(invocation, &launch);
}
