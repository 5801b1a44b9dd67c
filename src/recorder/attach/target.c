#include "recorder/attach/target.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/files.h"
#include "recorder/process/procfs.h"

id_vec target_threads(int pid)
{
    SCOPED_MEMORY char *folder = text_format("/proc/%d/task", pid);
    SCOPED(text_vec_free) text_vec entries = folder_list(folder);
    SCOPED_BUFFER(scratch);
    id_vec tids = {0};
    VEC_EACH (entry, entries) {
        struct proc_stat stat;
        int tid = (int)strtol(text_base_name(*entry), NULL, 10);
        if (proc_read_stat(&scratch, pid, tid, &stat) && stat.state != 'Z' && stat.state != 'X')
            VEC_PUSH(tids, (uint32_t)tid);
    }
    return tids;
}

// A first thread that has ended shows no memory.
proc_mapping_vec target_maps(int pid)
{
    id_vec tids = target_threads(pid);
    proc_mapping_vec maps = proc_read_maps(tids.count ? (int)tids.items[0] : pid);
    VEC_FREE(tids);
    return maps;
}

bool target_has_own_pid_namespace(int pid)
{
    SCOPED_MEMORY char *path = text_format("/proc/%d/ns/pid", pid);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
           theirs.st_ino != ours.st_ino;
}

struct error *target_explain_refusal(int pid)
{
    SCOPED_BUFFER(scratch);
    const char *status = file_text(&scratch, "/proc/%d/status", pid);
    uint64_t tracer = proc_field(status, "TracerPid:"), owner = proc_field(status, "Uid:");
    const char *scope = file_text(&scratch, "/proc/sys/kernel/yama/ptrace_scope");
    if (tracer)
        return error_new(
            "cannot attach to %d: process %d is already tracing it; detach that debugger first",
            pid, (int)tracer);
    if (geteuid() && owner != geteuid())
        return error_new("cannot attach to %d: ptrace is denied, since it belongs to user %d; run "
                         "kymo as that user or as root",
                         pid, (int)owner);
    if (scope && *scope != '0')
        return error_new("cannot attach to %d: ptrace is denied by kernel.yama.ptrace_scope=%c; "
                         "use sudo, or sudo sysctl kernel.yama.ptrace_scope=0",
                         pid, *scope);
    return error_new(
        "cannot attach to %d: ptrace is denied; kymo needs CAP_SYS_PTRACE (in a container: "
        "--cap-add SYS_PTRACE), "
        "or the program must be dumpable and allowed by seccomp and kernel.yama.ptrace_scope",
        pid);
}

const struct proc_mapping *target_library(const proc_mapping_vec *maps, const char *prefix,
                                          const char *other_prefix)
{
    VEC_EACH (mapping, *maps)
        if (!mapping->offset && (text_after(text_base_name(mapping->path), prefix) ||
                                 text_after(text_base_name(mapping->path), other_prefix)))
            return mapping;
    return NULL;
}

static uint64_t status_field(int id, const char *label)
{
    SCOPED_BUFFER(scratch);
    return proc_field(file_text(&scratch, "/proc/%d/status", id), label);
}

static bool descends_from(int pid, int ancestor)
{
    while (pid && pid != ancestor)
        pid = (int)status_field(pid, "PPid:");
    return pid;
}

// Filters are inherited and never removed, so a thread with as many as an ancestor of kymo's has
// just those. A shell that enters a container has no parent there, but gets those of its process 1.
static bool has_only_our_filters(int pid, int tid)
{
    int ancestor = getpid();
    while (ancestor && !descends_from(pid, ancestor))
        ancestor = (int)status_field(ancestor, "PPid:");
    ancestor = ancestor ? ancestor : 1;
    if (status_field(ancestor, "Seccomp:") != SECCOMP_MODE_FILTER ||
        status_field(getpid(), "Seccomp:") != SECCOMP_MODE_FILTER)
        return false;
    uint64_t count = status_field(tid, "Seccomp_filters:");
    // Before Linux 5.9 there is no count. But it takes this flag, or CAP_SYS_ADMIN, to add a
    // filter.
    if (!count)
        return !status_field(tid, "NoNewPrivs:");
    return count == status_field(ancestor, "Seccomp_filters:") &&
           count <= status_field(getpid(), "Seccomp_filters:");
}

struct error *target_check_seccomp(int pid, int tid)
{
    uint64_t mode = status_field(tid, "Seccomp:");
    if (mode == SECCOMP_MODE_DISABLED ||
        (mode == SECCOMP_MODE_FILTER && has_only_our_filters(pid, tid)))
        return NULL;
    return error_new("cannot attach to %d: its seccomp sandbox could kill it for the system calls "
                     "that load kymo's agent; start it under kymo run instead",
                     pid);
}

static struct error *check_all_threads(int pid)
{
    struct error *error = NULL;
    id_vec tids = target_threads(pid);
    VEC_EACH (tid, tids)
        error = error ? error : target_check_seccomp(pid, (int)*tid);
    VEC_FREE(tids);
    return error;
}

struct error *attach_check(int pid, const char *agent_path)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    if (!proc_read_stat(&scratch, pid, 0, &stat) || proc_has_ended(&stat))
        return error_new("there is no process %d", pid);
    if (stat.state == 'T')
        return error_new("cannot attach to %d: it is stopped; continue it with kill -CONT", pid);
    SCOPED_MEMORY char *memory = text_format("/proc/%d/mem", pid),
                       *agent_inside = text_format("/proc/%d/root%s", pid, agent_path);
    SCOPED_FD int fd = open(memory, O_RDONLY | O_CLOEXEC);
    if ((fd < 0 && (errno == EACCES || errno == EPERM)) || stat.state == 't')
        return target_explain_refusal(pid);
    SCOPED(proc_maps_free) proc_mapping_vec maps = target_maps(pid);
    if (!target_library(&maps, "libc.so.6", "libc-2."))
        return error_new("cannot attach to %d: it is linked statically, or does not use glibc",
                         pid);
    if (stat.state != 'Z' && access(agent_inside, F_OK) < 0)
        return error_new("cannot attach to %d: it cannot see %s from its container", pid,
                         agent_path);
    return check_all_threads(pid);
}
