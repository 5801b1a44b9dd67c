// Finds the processes of a job that is already running on this node. None of this touches them.
#pragma once
#include "base/error.h"
#include "base/vec.h"

struct job_process {
    int pid;
    uint64_t birth;       // see struct proc_stat
    uint64_t rank, ranks; // by the launcher's variables; `ranks` is 0 unless it is a rank
};
typedef VEC(struct job_process) job_process_vec;

// A job is some processes with all their descendants, and the tasks of any srun among them.
struct job {
    job_process_vec roots;
};

MUST_USE struct error *job_add_pid(struct job *job, int pid);
// This user's processes of that program, or Python script. False if there is none.
bool job_add_named(struct job *job, const char *name);
// This user's ranks in the other steps of the Slurm job that kymo runs in. False if there is none.
bool job_add_slurm_steps(struct job *job);
void job_free(struct job *job);

// As they are now, parents first. Launchers are left out, and so are kymo, and a child of vfork
// before its exec.
job_process_vec job_processes(const struct job *job);
bool job_process_is_alive(const struct job_process *process);
// Whether any root is.
bool job_is_alive(const struct job *job);

static inline void job_process_vec_free(job_process_vec *processes)
{
    VEC_FREE(*processes);
}
