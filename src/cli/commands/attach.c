#include "launch/attach.h"

#include "cli/commands.h"
#include "cli/dry_run.h"
#include "launch/ranks/rank_info.h"

// Under a launcher, other nodes may have what this one lacks.
static struct error *find_job(struct job *job, const text_vec *operands, bool may_be_elsewhere)
{
    if (!operands->count && !getenv("SLURM_JOB_ID"))
        return error_usage("name a process: kymo attach PID|PROGRAM... [OPTIONS]");
    if (!operands->count && !job_add_slurm_steps(job) && !may_be_elsewhere)
        return error_new("this Slurm job has no ranks on this node; name a process");
    VEC_EACH (operand, *operands) {
        int pid;
        struct error *error = launch_parse_pid(*operand, &pid);
        if (error) {
            error_free(error);
            error = job_add_named(job, *operand)
                        ? NULL
                        : error_usage("'%s' is not a process id, nor a program that you run here",
                                      *operand);
        } else {
            error = job_add_pid(job, pid);
        }
        if (error && !may_be_elsewhere)
            return error;
        error_free(error);
    }
    return NULL;
}

static struct error *print_plan(const struct settings *settings, const struct job *job)
{
    SCOPED(job_process_vec_free) job_process_vec processes = job_processes(job);
    if (!processes.count)
        return error_new("no process of the job runs here");
    int pid = processes.items->pid;
    VEC_EACH (process, processes)
        pid = process->ranks && !process->rank ? process->pid : pid;
    TRY(launch_check_attach(pid));
    return dry_run_print_process(settings, pid);
}

struct error *command_attach(struct invocation *invocation)
{
    SCOPED(job_free) struct job job = {0};
    TRY(find_job(&job, &invocation->line.operands, rank_info_find(&(struct rank_info){0})));
    if (invocation->settings.dry_run)
        return print_plan(&invocation->settings, &job);
    struct launch launch = invocation_describe_launch(invocation);
    return launch_attach_job(&launch, &job);
}
