#include "recorder/probes/plans.h"

#include "bare/communication.h"
#include "binary/planner/plan_cache.h"
#include "binary/rewrite/rewrite.h"
#include "recorder/core/worker.h"
#include "recorder/probes/hook_requests.h"
#include "recorder/probes/probes.h"

struct plan_task {
    struct task task;
    struct plans *plans;
    struct module_file *file;
    struct buffer text;
    hook_request_vec hooks;
    struct plan_request request;
};

struct plans {
    struct sink *out;
    const struct selection *selection;
    struct probes *probes;
    struct worker worker;
};

struct plans *plans_new(struct sink *out, const struct selection *selection, struct probes *probes,
                        int wake_fd)
{
    struct plans *plans = NEW(struct plans);
    *plans = (struct plans){.out = out, .selection = selection, .probes = probes};
    worker_init(&plans->worker, wake_fd);
    return plans;
}

static void make_plan(struct task *base)
{
    struct plan_task *task = (struct plan_task *)base;
    if (task->file->flags & MODULE_REWRITTEN)
        rewritten_read_plan(&task->file->image, &task->file->plan);
    else
        plan_cached(&task->request, &task->file->plan);
}

static void note_gaps(struct sink *out, const struct plan_task *task)
{
    const struct module_file *file = task->file;
    const struct probe_table *probe_table = &file->plan.probe_table;
    const char *refusal = planner_refusal(&file->image);
    if (file->flags & MODULE_REWRITTEN && !file->plan.plan)
        catalog_note(out->catalog,
                     "the probes built into %s cannot be used: it was changed after kymo rewrite",
                     file->name);
    else if (refusal && task->request.selection &&
             selection_takes_module(task->request.selection, &task->request.module))
        catalog_note(out->catalog, "%s is not traced: %s", file->name, refusal);
    if (probe_table->counts.regions_dropped)
        catalog_note(out->catalog,
                     "%u loops or blocks of %s have no room for probes, and are left out",
                     probe_table->counts.regions_dropped, file->name);
    fact_increase(out->catalog, FACT_FUNCTIONS_FOUND, probe_table->counts.functions_found);

    if (file->plan.plan && !(file->flags & MODULE_REWRITTEN))
        hook_requests_note_missed(out->catalog, &task->hooks, file->plan.plan, &file->image,
                                  file->name);
}

static void list_mpi_calls(const struct plan_task *task)
{
    struct module_file *file = task->file;
    const struct plan *plan = file->plan.plan;
    if (!plan || !(file->flags & MODULE_RAN_UNOBSERVED) || file->flags & MODULE_REWRITTEN)
        return;
    const struct plan_hook *answers = plan_items(plan, PLAN_HOOKS);
    for (size_t i = 0; i < MIN(task->hooks.count, plan_count(plan, PLAN_HOOKS)); i++) {
        const char *name = mpi_plain_name(task->hooks.items[i].name);
        if (answers[i].slot_offset && (text_after(name, "MPI_") || text_after(name, "shmem_")))
            strings_add(&file->mpi_calls, name);
    }
}

static void finish_plan(struct task *base)
{
    struct plan_task *task = (struct plan_task *)base;
    task->file->planned = true;
    note_gaps(task->plans->out, task);
    list_mpi_calls(task);
    probes_register(task->plans->probes, task->file);

    buffer_free(&task->text);
    VEC_FREE(task->hooks);
    free(task);
}

void plans_begin(struct plans *plans, struct module_file *file, struct bytes hook_names)
{
    struct plan_task *task = NEW(struct plan_task);
    *task = (struct plan_task){
        .task = {.run = make_plan, .finish = finish_plan}, .plans = plans, .file = file};
    buffer_append(&task->text, hook_names.data, hook_names.size);
    task->hooks = hook_requests_read(buffer_bytes(&task->text), &file->image);
    // Every program is asked for Python's functions. Most have none, and need no plan.
    if (file->flags & MODULE_MAIN && !hook_requests_find_any(&task->hooks, &file->image))
        task->hooks.count = 0;
    // Jump tables and pointers in a copy of memory are not as the planner expects them.
    bool may_probe = !(file->flags & (MODULE_VDSO | MODULE_AGENT)) && !file->image.memory;
    task->request = (struct plan_request){
        .module = {.image = &file->image, .name = file->name, .is_main = file->flags & MODULE_MAIN},
        .selection = may_probe ? plans->selection : NULL,
        .hooks = task->hooks.items,
        .hook_count = task->hooks.count};
    if (file->flags & MODULE_REWRITTEN || planner_probes(&task->request)) {
        worker_add(&plans->worker, &task->task);
    } else {
        // Hooks alone take a millisecond or two, and every process waits for them.
        make_plan(&task->task);
        finish_plan(&task->task);
    }
}

void plans_take_outcome(struct plans *plans, struct module_file *file, enum patch_outcome outcome)
{
    static const char *const reasons[PATCH_OUTCOMES] = {
        [PATCH_NO_MEMORY] = "there is no free memory within a jump's reach of it",
        [PATCH_PROTECTED] = "the system forbids changing its code",
        [PATCH_CODE_DIFFERS] = "its code in memory differs from the file, as under a debugger",
        [PATCH_THREADS_RUNNING] = "other threads were already running",
    };
    if (outcome != PATCH_DONE && outcome < PATCH_OUTCOMES) {
        file->was_refused = true;
        catalog_note(plans->out->catalog, "%s was neither hooked nor traced: %s", file->name,
                     reasons[outcome]);
    } else if (file->planned && !file->counted) {
        file->counted = true;
        fact_increase(plans->out->catalog, FACT_FUNCTIONS_PATCHED,
                      file->plan.probe_table.counts.functions_patched);
        probes_list_coverage(plans->probes, file);
    }
}

void plans_collect(struct plans *plans, bool all)
{
    worker_collect(&plans->worker, all);
}

void plans_free(struct plans *plans)
{
    worker_stop(&plans->worker);
    free(plans);
}
