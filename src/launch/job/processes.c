#include "launch/job/processes.h"

#include <linux/kcmp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "base/map.h"
#include "launch/ranks/launcher.h"
#include "launch/ranks/rank_info.h"
#include "recorder/attach/target.h"
#include "recorder/process/environment.h"
#include "recorder/python/interpreter_file.h"

struct listed {
    int pid;
    struct proc_stat stat;
    bool is_in_job;
};
typedef VEC(struct listed) listed_vec;

static int parent_order(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    return a->stat.parent != b->stat.parent ? ORDER_OF(a->stat.parent, b->stat.parent)
                                            : ORDER_OF(a->pid, b->pid);
}

// Sorted by parent.
static listed_vec list_node(void)
{
    SCOPED(text_vec_free) text_vec entries = folder_list("/proc");
    SCOPED_BUFFER(scratch);
    listed_vec all = {0};
    VEC_EACH (entry, entries) {
        struct listed one = {.pid = (int)strtol(text_base_name(*entry), NULL, 10)};
        if (one.pid && proc_read_stat(&scratch, one.pid, 0, &one.stat) &&
            !proc_has_ended(&one.stat))
            VEC_PUSH(all, one);
    }
    VEC_SORT(all, parent_order);
    return all;
}

static bool is_kymo(int pid)
{
    SCOPED_MEMORY char *path = text_format("/proc/%d/exe", pid);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 &&
           theirs.st_ino == ours.st_ino && theirs.st_dev == ours.st_dev;
}

static bool is_own(int pid)
{
    SCOPED_BUFFER(scratch);
    const char *status = file_text(&scratch, "/proc/%d/status", pid);
    return status && proc_field(status, "Uid:") == getuid();
}

struct error *job_add_pid(struct job *job, int pid)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    if (!proc_read_stat(&scratch, pid, 0, &stat) || proc_has_ended(&stat))
        return error_new("there is no process %d", pid);
    uint64_t leader = proc_field(file_text(&scratch, "/proc/%d/status", pid), "Tgid:");
    if (leader != (uint64_t)pid)
        return error_new("%d is a thread; give its process, %d", pid, (int)leader);
    VEC_PUSH(job->roots, {.pid = pid, .birth = stat.birth});
    return NULL;
}

static bool add_matching(struct job *job, bool (*matches)(const struct listed *, const char *),
                         const char *text)
{
    size_t before = job->roots.count;
    listed_vec all = list_node();
    VEC_EACH (one, all)
        if (is_own(one->pid) && !is_kymo(one->pid) && matches(one, text))
            VEC_PUSH(job->roots, {.pid = one->pid, .birth = one->stat.birth});
    VEC_FREE(all);
    return job->roots.count > before;
}

static bool runs_program(const struct listed *one, const char *name)
{
    SCOPED_BUFFER(words);
    const char *word = file_text(&words, "/proc/%d/cmdline", one->pid);
    if (!word || !*word)
        return false;
    if (text_equal(one->stat.name, name) || text_equal(text_base_name(word), name))
        return true;
    if (!interpreter_file_has_name(text_base_name(word)))
        return false;
    const char *end = word + words.count;
    for (word += strlen(word) + 1; word < end && *word == '-';)
        word += strlen(word) + 1;
    return word < end && text_equal(text_base_name(word), name);
}

bool job_add_named(struct job *job, const char *name)
{
    return add_matching(job, runs_program, text_base_name(name));
}

static bool has_value(const struct buffer *environment, const char *name, const char *value)
{
    const char *found = environment_find(environment, name);
    return found && value && text_equal(found, value);
}

static bool is_rank_of_other_step(const struct listed *one, const char *slurm_job)
{
    SCOPED_BUFFER(environment);
    environment_read(&environment, one->pid);
    struct rank_info rank_info;
    return has_value(&environment, "SLURM_JOB_ID", slurm_job) &&
           !has_value(&environment, "SLURM_STEP_ID", getenv("SLURM_STEP_ID")) &&
           rank_info_read(&rank_info, &environment);
}

bool job_add_slurm_steps(struct job *job)
{
    return add_matching(job, is_rank_of_other_step, getenv("SLURM_JOB_ID"));
}

void job_free(struct job *job)
{
    VEC_FREE(job->roots);
}

static bool has_socket(int pid, const char *inode)
{
    SCOPED_MEMORY char *folder = text_format("/proc/%d/fd", pid),
                       *wanted = text_format("socket:[%s]", inode);
    SCOPED(text_vec_free) text_vec links = folder_list(folder);
    VEC_EACH (link, links) {
        char target[64] = "";
        if (readlink(*link, target, sizeof target - 1) > 0 && text_equal(target, wanted))
            return true;
    }
    return false;
}

// The TCP ports that it listens on.
static struct map listening_ports(int pid)
{
    SCOPED_BUFFER(scratch);
    struct map ports = {0};
    for (int version = 0; version < 2; version++) {
        for (char *rest = file_text(&scratch, "/proc/%d/net/tcp%s", pid, version ? "6" : "");
             rest;) {
            char port[8], inode[24];
            if (sscanf(strsep(&rest, "\n"), "%*s %*[^:]:%7s %*s 0A %*s %*s %*s %*s %*s %23s", port,
                       inode) == 2 &&
                has_socket(pid, inode))
                map_put(&ports, strtoull(port, NULL, 16), 1);
        }
    }
    return ports;
}

typedef VEC(struct listed *) member_vec;

static void add_member(member_vec *members, struct listed *one)
{
    if (!EXCHANGE(one->is_in_job, true))
        VEC_PUSH(*members, one);
}

// srun's tasks descend from slurmstepd, but are told the port at which it listens.
static void add_tasks_of_srun(member_vec *members, const listed_vec *all, int srun)
{
    SCOPED(map_free) struct map ports = listening_ports(srun);
    SCOPED_BUFFER(environment);
    VEC_EACH (one, *all) {
        environment_read(&environment, one->pid);
        const char *port = environment_find(&environment, "SLURM_SRUN_COMM_PORT"),
                   *task = environment_find(&environment, "SLURM_TASK_PID");
        if (port && task && strtol(task, NULL, 10) == one->pid &&
            map_get(&ports, strtoull(port, NULL, 10)))
            add_member(members, one);
    }
}

// The child of vfork, until its exec. An agent in it would be in its parent.
static bool shares_parents_memory(const struct listed *one)
{
    long order = SYS(kcmp, one->pid, one->stat.parent, KCMP_VM, 0, 0);
    if (order >= 0)
        return order == 0;
    // Containers often forbid kcmp. The thread that has called vfork sleeps uninterruptibly.
    SCOPED_BUFFER(scratch);
    id_vec tids = target_threads(one->stat.parent);
    struct proc_stat stat;
    bool may_share = false;
    VEC_EACH (tid, tids)
        may_share |= proc_read_stat(&scratch, one->stat.parent, (int)*tid, &stat) &&
                     stat.state == 'D' && stat.virtual_bytes == one->stat.virtual_bytes;
    VEC_FREE(tids);
    return may_share;
}

static bool uses_mpi(int pid)
{
    SCOPED(proc_maps_free) proc_mapping_vec maps = target_maps(pid);
    return target_library(&maps, "libmpi", "libmpi");
}

// A wrapper script and a rank's children have its variables too. Of the processes that descend from
// one another and claim one rank, the rank is the first that uses MPI, or else the first.
static void find_ranks(job_process_vec *processes, const struct map *parents)
{
    SCOPED(map_free) struct map first_by_pid = {0}, holders = {0}; // indexes plus one
    SCOPED_BUFFER(environment);
    for (size_t i = 0; i < processes->count; i++) {
        struct job_process *process = &processes->items[i];
        struct rank_info rank_info;
        environment_read(&environment, process->pid);
        if (!rank_info_read(&rank_info, &environment))
            continue;
        uint64_t first = map_get(&first_by_pid, map_get(parents, (uint64_t)process->pid));
        first = first && processes->items[first - 1].rank == rank_info.rank ? first : i + 1;
        map_put(&first_by_pid, (uint64_t)process->pid, first);
        process->rank = rank_info.rank;
        uint64_t holder = map_get(&holders, first);
        if (holder && (uses_mpi(processes->items[holder - 1].pid) || !uses_mpi(process->pid)))
            continue;
        if (holder)
            processes->items[holder - 1].ranks = 0;
        process->ranks = rank_info.ranks;
        map_put(&holders, first, i + 1);
    }
}

static int age_order(const void *left, const void *right)
{
    const struct job_process *a = left, *b = right;
    return a->birth != b->birth ? ORDER_OF(a->birth, b->birth) : ORDER_OF(a->pid, b->pid);
}

job_process_vec job_processes(const struct job *job)
{
    listed_vec all = list_node();
    SCOPED(map_free) struct map births = {0}, parents = {0};
    VEC_EACH (root, job->roots)
        map_put(&births, (uint64_t)root->pid, root->birth + 1);
    member_vec members = {0};
    VEC_EACH (one, all)
        if (map_get(&births, (uint64_t)one->pid) == one->stat.birth + 1)
            add_member(&members, one);
    job_process_vec processes = {0};
    for (size_t i = 0; i < members.count; i++) {
        const struct listed *member = members.items[i];
        for (size_t at = VEC_RANK(all, stat.parent, member->pid);
             at-- && all.items[at].stat.parent == member->pid;)
            add_member(&members, &all.items[at]);
        if (text_equal(member->stat.name, "srun"))
            add_tasks_of_srun(&members, &all, member->pid);
        if (launcher_has_process_name(member->stat.name) || is_kymo(member->pid) ||
            shares_parents_memory(member))
            continue;
        VEC_PUSH(processes, {.pid = member->pid, .birth = member->stat.birth});
        map_put(&parents, (uint64_t)member->pid, (uint64_t)member->stat.parent);
    }
    VEC_SORT(processes, age_order);
    find_ranks(&processes, &parents);
    VEC_FREE(members);
    VEC_FREE(all);
    return processes;
}

bool job_process_is_alive(const struct job_process *process)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    return proc_read_stat(&scratch, process->pid, 0, &stat) && stat.birth == process->birth &&
           !proc_has_ended(&stat);
}

bool job_is_alive(const struct job *job)
{
    VEC_EACH (root, job->roots)
        if (job_process_is_alive(root))
            return true;
    return false;
}
