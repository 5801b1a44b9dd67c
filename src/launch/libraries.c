#include "launch/libraries.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/abi.h"
#include "bare/text.h"
#include "base/files.h"
#include "recorder/process/procfs.h"

// The system's loader finds them without running the program.
text_vec libraries_of(const char *path)
{
    text_vec paths = {0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return paths;
    SCOPED_MEMORY char *absolute = path_absolute(path);
    char *const arguments[] = {ABI_LOADER_PATH, "--list", absolute, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    bool started = posix_spawn(&pid, *arguments, &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    for (char line[4096]; fgets(line, sizeof line, in);) {
        // "NAME => PATH (ADDRESS)", or the path alone if the library was linked by that.
        const char *arrow = strstr(line, "=> "), *end = strrchr(line, '('),
                   *start = arrow ? arrow + strlen("=> ") : line + strspn(line, "\t");
        if (end && end > start + 1 && strchr(start, '/'))
            VEC_PUSH(paths, text_copy_part(start, (size_t)(end - start - 1)));
    }
    fclose(in);
    if (started)
        waitpid(pid, NULL, 0);
    return paths;
}

text_vec libraries_of_process(int pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid), *program = realpath(link, NULL);
    SCOPED(proc_maps_free) proc_mapping_vec maps = proc_read_maps(pid);
    text_vec libraries = {0};
    VEC_EACH (mapping, maps)
        if (mapping->executable && *mapping->path == '/' &&
            (!program || !text_equal(mapping->path, program)))
            VEC_PUSH(libraries, text_copy(mapping->path));
    return libraries;
}
