#include "launch/ranks/rank_info.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bare/hash.h"
#include "bare/sys.h"
#include "bare/text.h"
#include "base/files.h"
#include "recorder/process/environment.h"
#include "recorder/process/procfs.h"

#define HYDRA_PORT_FLAG "--control-port "

// The names of the variables that a launcher sets for a rank.
struct launcher {
    const char *mark; // tells it from others that use the same names; NULL if `rank` does
    const char *rank, *ranks, *local_ranks;
    const char *job[4]; // together they name the job
    bool reuses_names;
    void (*refine)(struct rank_info *rank_info, const struct launcher *launcher);
};

static uint64_t number_in(const char *variable)
{
    const char *value = variable ? getenv(variable) : NULL;
    return value ? strtoull(value, NULL, 10) : 0;
}

static void name_by_hash(struct rank_info *rank_info, const char *text)
{
    snprintf(rank_info->job, sizeof rank_info->job, "%08" PRIx32,
             (uint32_t)hash_bytes(text, strlen(text)));
}

// False if none of the variables is set.
static bool name_by_variables(struct rank_info *rank_info, const struct launcher *launcher)
{
    SCOPED_BUFFER(text);
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(launcher->job) && launcher->job[i]; i++) {
        const char *value = getenv(launcher->job[i]);
        buffer_print(&text, "%s ", value ? value : "");
        any |= value != NULL;
    }
    name_by_hash(rank_info, buffer_text(&text));
    return any;
}

static bool shares_variable(int pid, const char *variable)
{
    SCOPED_BUFFER(environment);
    environment_read(&environment, pid);
    const char *theirs = environment_find(&environment, variable), *ours = getenv(variable);
    return theirs && ours && text_equal(theirs, ours);
}

// The launcher's process on this node. Wrapper scripts below it have the rank's variables already.
static int find_local_launcher(const struct launcher *launcher, struct proc_stat *stat)
{
    SCOPED_BUFFER(scratch);
    *stat = (struct proc_stat){0};
    int pid = getppid();
    while (proc_read_stat(&scratch, pid, 0, stat) && stat->parent > 0 &&
           shares_variable(pid, launcher->rank))
        pid = stat->parent;
    return pid;
}

static void name_by_local_launcher(struct rank_info *rank_info, const struct launcher *launcher)
{
    struct proc_stat stat;
    struct utsname system;
    uname(&system);
    int pid = find_local_launcher(launcher, &stat);
    SCOPED_MEMORY char *name = text_format("%s %d %" PRIu64, system.nodename, pid, stat.birth);
    name_by_hash(rank_info, name);
}

static uint64_t local_launcher_start_ns(const struct launcher *launcher)
{
    struct proc_stat stat;
    find_local_launcher(launcher, &stat);
    uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    return sys_clock_ns(CLOCK_REALTIME) -
           excess(sys_clock_ns(CLOCK_BOOTTIME), stat.birth * tick_ns);
}

// MPICH's Hydra gives the ranks no name for the job, but tells the proxy on each node where the
// launcher listens.
static void refine_hydra(struct rank_info *rank_info, const struct launcher *launcher)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    for (int pid = getppid(); pid > 0 && proc_read_stat(&scratch, pid, 0, &stat);
         pid = stat.parent) {
        SCOPED_MEMORY char *command = proc_command(pid);
        char *flag = strstr(command, HYDRA_PORT_FLAG);
        if (flag) {
            flag += strlen(HYDRA_PORT_FLAG);
            name_by_hash(rank_info, strsep(&flag, " "));
            return;
        }
    }
    if (!name_by_variables(rank_info, launcher))
        name_by_local_launcher(rank_info, launcher);
}

// Without a name for the job this is gforker, which starts all ranks on one node.
static void refine_pmi(struct rank_info *rank_info, const struct launcher *launcher)
{
    if (name_by_variables(rank_info, launcher))
        return;
    name_by_local_launcher(rank_info, launcher);
    rank_info->local_ranks = rank_info->local_ranks ? rank_info->local_ranks : rank_info->ranks;
}

static void refine_slurm(struct rank_info *rank_info, UNUSED const struct launcher *launcher)
{
    int size = snprintf(rank_info->job, sizeof rank_info->job, "%" PRIu32 ".%" PRIu32,
                        (uint32_t)number_in("SLURM_JOB_ID"), (uint32_t)number_in("SLURM_STEP_ID"));
    if (number_in("SLURM_RESTART_COUNT"))
        snprintf(rank_info->job + size, sizeof rank_info->job - (size_t)size, "r%" PRIu16,
                 (uint16_t)number_in("SLURM_RESTART_COUNT"));
    const char *tasks = getenv("SLURM_GTIDS");
    for (const char *at = tasks; at && *at; at++)
        rank_info->local_ranks += at == tasks || *at == ',';
}

// Each attempt is a run, unless there are several nodes: those count their restarts separately.
static void refine_torchrun(struct rank_info *rank_info, UNUSED const struct launcher *launcher)
{
    size_t size = strlen(rank_info->job);
    uint64_t restarts = number_in("TORCHELASTIC_RESTART_COUNT");
    if (restarts && rank_info->local_ranks == rank_info->ranks)
        snprintf(rank_info->job + size, sizeof rank_info->job - size, "r%" PRIu64, restarts);
}

static void refine_flux(struct rank_info *rank_info, UNUSED const struct launcher *launcher)
{
    if (number_in("FLUX_JOB_NNODES") == 1)
        rank_info->local_ranks = rank_info->ranks;
}

// blaunch numbers the tasks of an LSF job from 1, which are not the ranks of one launch.
static void refine_blaunch(struct rank_info *rank_info, UNUSED const struct launcher *launcher)
{
    rank_info->has_rank = false;
    rank_info->rank = 0;
}

// A launcher comes before those that it can run under, and those whose variables it imitates.
// clang-format off
static const struct launcher launchers[] = {
    {.mark = "TORCHELASTIC_RUN_ID", .rank = "RANK", .ranks = "WORLD_SIZE", .local_ranks = "LOCAL_WORLD_SIZE",
     .job = {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}, .reuses_names = true, .refine = refine_torchrun},
    // Open MPI names a job after its launcher's pid, which repeats in containers.
    {.rank = "OMPI_COMM_WORLD_RANK", .ranks = "OMPI_COMM_WORLD_SIZE", .local_ranks = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .job = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"}, .reuses_names = true},
    // The Hydra of MPICH or Intel MPI, and the same with -pmi-port.
    {.mark = "MPI_LOCALNRANKS", .rank = "PMI_RANK", .ranks = "PMI_SIZE", .local_ranks = "MPI_LOCALNRANKS",
     .job = {"I_MPI_HYDRA_UUID"}, .refine = refine_hydra},
    {.mark = "MPI_LOCALNRANKS", .rank = "PMI_ID", .local_ranks = "MPI_LOCALNRANKS",
     .job = {"I_MPI_HYDRA_UUID"}, .refine = refine_hydra},
    {.rank = "FLUX_TASK_RANK", .ranks = "FLUX_JOB_SIZE",
     .job = {"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"}, .refine = refine_flux},
    // LSF's jsrun.
    {.rank = "JSM_NAMESPACE_RANK", .ranks = "JSM_NAMESPACE_SIZE", .local_ranks = "JSM_NAMESPACE_LOCAL_SIZE",
     .job = {"LSB_JOBID", "LSB_JOBINDEX", "PMIX_NAMESPACE"}, .reuses_names = true},
    {.mark = "SLURM_STEP_NUM_TASKS", .rank = "SLURM_PROCID", .ranks = "SLURM_STEP_NUM_TASKS", .refine = refine_slurm},
    {.rank = "PALS_RANKID", .ranks = "PMI_SIZE", .local_ranks = "PALS_LOCAL_SIZE", .job = {"PALS_APID"}},
    // Any other that speaks PMI, by a descriptor or a port, or PMIx.
    {.mark = "PMI_SIZE", .rank = "PMI_RANK", .ranks = "PMI_SIZE", .local_ranks = "PMI_LOCAL_SIZE",
     .job = {"PMI_JOBID", "PMI_KVSNAME"}, .refine = refine_pmi},
    {.mark = "PMI_PORT", .rank = "PMI_ID", .job = {"PMI_PORT"}, .reuses_names = true},
    {.rank = "PMIX_RANK", .job = {"PMIX_NAMESPACE"}, .reuses_names = true},
    // Those that set up torch.distributed as torchrun does.
    {.mark = "WORLD_SIZE", .rank = "RANK", .ranks = "WORLD_SIZE", .local_ranks = "LOCAL_WORLD_SIZE",
     .job = {"MASTER_ADDR", "MASTER_PORT"}, .reuses_names = true},
    {.rank = "LSF_PM_TASKID", .job = {"LSB_JOBID", "LSB_JOBINDEX"}, .reuses_names = true, .refine = refine_blaunch},
};
// clang-format on

static bool reads_terminal(int pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/fd/0", pid), *input = realpath(link, NULL);
    SCOPED_FD int own = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return own >= 0 || (input && text_after(input, "/dev/pts/"));
}

// `srun --pty` gives its first task a terminal, and what the user types there is no rank. The steps
// that are started from that shell inherit SLURM_PTY_PORT, but not the terminal.
static bool is_inherited_from_shell(const struct launcher *launcher)
{
    int task = (int)number_in("SLURM_TASK_PID");
    if (!getenv("SLURM_PTY_PORT") || number_in("SLURM_PROCID") || task == getpid() ||
        (task && !reads_terminal(task)))
        return false;
    return launcher->refine == refine_slurm || shares_variable(task, launcher->rank);
}

bool rank_info_find(struct rank_info *rank_info)
{
    // A launcher with one rank may itself be a rank of another.
    bool is_alone = false;
    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers);
         launcher++) {
        if (!getenv(launcher->rank) || (launcher->mark && !getenv(launcher->mark)) ||
            is_inherited_from_shell(launcher))
            continue;
        *rank_info = (struct rank_info){.rank = number_in(launcher->rank),
                                        .has_rank = true,
                                        .ranks = number_in(launcher->ranks),
                                        .local_ranks = number_in(launcher->local_ranks)};
        if (rank_info->ranks ? rank_info->ranks == 1 || rank_info->rank >= rank_info->ranks
                             : is_alone && !launcher->local_ranks) {
            is_alone = true;
            continue;
        }
        name_by_variables(rank_info, launcher);
        if (launcher->refine)
            launcher->refine(rank_info, launcher);
        rank_info->since_ns = launcher->reuses_names ? local_launcher_start_ns(launcher) : 0;
        return true;
    }
    *rank_info = (struct rank_info){.ranks = is_alone};
    return false;
}

bool rank_info_find_in(struct rank_info *rank_info, const char *job)
{
    bool is_found = rank_info_find(rank_info);
    if (!*job)
        return is_found;
    rank_info->since_ns = 0;
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    if (job[strspn(job, plain)] || strlen(job) >= sizeof rank_info->job)
        name_by_hash(rank_info, job);
    else
        snprintf(rank_info->job, sizeof rank_info->job, "%s", job);
    return true;
}

bool rank_info_read(struct rank_info *rank_info, const struct buffer *environment)
{
    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers);
         launcher++) {
        const char *rank = environment_find(environment, launcher->rank),
                   *ranks = launcher->ranks ? environment_find(environment, launcher->ranks) : NULL;
        if (!rank || !ranks || (launcher->mark && !environment_find(environment, launcher->mark)))
            continue;
        *rank_info = (struct rank_info){
            .rank = strtoull(rank, NULL, 10), .has_rank = true, .ranks = strtoull(ranks, NULL, 10)};
        if (rank_info->ranks > 1 && rank_info->rank < rank_info->ranks)
            return true;
    }
    return false;
}
