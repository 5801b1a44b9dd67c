#include "cli/placement.h"

#include <inttypes.h>
#include <unistd.h>

#include "bare/hash.h"
#include "base/files.h"
#include "recorder/procfs.h"

#define HYDRA_PORT_FLAG "--control-port "

static uint64_t number_in(const char *variable)
{
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 10) : 0;
}

static void name_by_hash(struct placement *placement, const char *text)
{
    snprintf(placement->job, sizeof placement->job, "%08" PRIx32,
             (uint32_t)hash_bytes(text, strlen(text)));
}

static void read_open_mpi(struct placement *placement)
{
    static const char *const variables[] = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
                                            "OMPI_MCA_orte_precondition_transports"};
    SCOPED_BUFFER(text);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        buffer_print(&text, "%s ", getenv(variables[i]) ? getenv(variables[i]) : "");
    name_by_hash(placement, buffer_text(&text));
    placement->local_ranks = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
}

// Hydra names its job to no rank, but tells the proxy on each node where the launcher listens.
static void read_hydra(struct placement *placement)
{
    SCOPED_BUFFER(scratch);
    struct proc_stat stat;
    SCOPED_MEMORY char *name = text_format("%d", getppid());
    for (int pid = getppid(); pid > 0 && proc_read_stat(&scratch, pid, 0, &stat);
         pid = stat.parent) {
        SCOPED_MEMORY char *command = proc_command(pid);
        const char *flag = strstr(command, HYDRA_PORT_FLAG);
        if (flag) {
            flag += strlen(HYDRA_PORT_FLAG);
            free(name);
            name = text_copy_part(flag, strcspn(flag, " "));
            break;
        }
    }
    name_by_hash(placement, name);
    placement->local_ranks = number_in("MPI_LOCALNRANKS");
}

static void read_slurm(struct placement *placement)
{
    int size = snprintf(placement->job, sizeof placement->job, "%" PRIu32 ".%" PRIu32,
                        (uint32_t)number_in("SLURM_JOB_ID"), (uint32_t)number_in("SLURM_STEP_ID"));
    if (number_in("SLURM_RESTART_COUNT"))
        snprintf(placement->job + size, sizeof placement->job - (size_t)size, "r%" PRIu16,
                 (uint16_t)number_in("SLURM_RESTART_COUNT"));
    const char *tasks = getenv("SLURM_GTIDS");
    for (const char *at = tasks; at && *at; at++)
        placement->local_ranks += at == tasks || *at == ',';
}

bool placement_find(struct placement *placement)
{
    // Under Slurm, mpirun starts its daemons by srun, so Slurm's variables come last.
    static const struct {
        const char *mark, *rank, *ranks;
        void (*read)(struct placement *);
    } launchers[] = {
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", read_open_mpi},
        {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", read_hydra},
        {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", read_slurm},
    };
    *placement = (struct placement){0};
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        if (!getenv(launchers[i].mark))
            continue;
        placement->rank = number_in(launchers[i].rank);
        placement->ranks = number_in(launchers[i].ranks);
        launchers[i].read(placement);
        break;
    }
    return placement->ranks > 1 && placement->rank < placement->ranks;
}
