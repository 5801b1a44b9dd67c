#include "analysis/hangs/judge.h"
#include "analysis/hangs/rank_targets.h"
#include "analysis/status/status_tables.h"
#include "capture/snapshot/status_file.h"
#include "cli/commands.h"
#include "cli/open_runs.h"
#include "export/text/print.h"
#include "export/text/print_status.h"
#include "launch/job/processes.h"
#include "recorder/snapshot/outside.h"

// A recorder looks for requests twice a second, and may need 1.5 seconds for the names.
#define PATIENCE_NS (3 * NS_PER_S)

static void print_verdict_if_stuck(const snapshot_vec *nodes)
{
    struct verdict verdict = {.kind = VERDICT_NONE};
    bool has_ended_by_itself = true;
    VEC_EACH (node, *nodes)
        has_ended_by_itself &= node->kind == SNAPSHOT_LAST || node->kind == SNAPSHOT_NONE;
    if (!has_ended_by_itself)
        hang_judge(&verdict, nodes, hang_least_notable_ns(nodes), NULL);
    if (verdict.kind != VERDICT_NONE) {
        putchar('\n');
        print_verdict(stdout, &verdict, terminal_width(stdout));
    }
}

static void print_nodes(snapshot_vec *nodes, const struct settings *settings, table_printer *print)
{
    snapshots_add_rank_targets(nodes);
    SCOPED(status_groups_free) status_group_vec groups = status_groups(nodes);
    if (print == print_text) {
        print_status(stdout, nodes, &groups, settings->all);
        print_verdict_if_stuck(nodes);
    } else {
        SCOPED(table_free) struct table table = {0};
        status_table(&table, &groups);
        print(stdout, &table, (struct print_options){0});
    }
    fflush(stdout);
    SCOPED(text_vec_free) text_vec notes = status_notes(nodes);
    VEC_EACH (note, notes)
        log_message("note: %s", *note);
}

// A process that may not be read is left out, unless that holds for all.
static struct error *read_from_outside(struct snapshot *snapshot, int pid,
                                       const struct settings *settings)
{
    SCOPED(job_free) struct job job = {0};
    TRY(job_add_pid(&job, pid));
    SCOPED(job_process_vec_free) job_process_vec processes = job_processes(&job);
    if (!processes.count)
        VEC_PUSH(processes, *job.roots.items);
    struct outside_reader *reader = outside_reader_new(settings);
    struct error *first_error = NULL;
    size_t refused = 0;
    VEC_EACH (process, processes) {
        struct error *error =
            outside_reader_add(reader, process->pid, process->rank, process->ranks);
        if (error && !refused++)
            first_error = error;
        else
            error_free(error);
    }
    outside_reader_finish(reader, snapshot);
    if (refused == processes.count)
        return first_error;
    if (refused)
        log_message("note: %zu of %zu processes are left out: %s", refused, processes.count,
                    first_error->message);
    error_free(first_error);
    return NULL;
}

struct error *command_status(struct invocation *invocation)
{
    const text_vec *operands = &invocation->line.operands;
    table_printer *print;
    TRY(printer_find(invocation->settings.format, &print));
    if (operands->count > 1)
        return error_usage("status takes one run or pid, not %zu", operands->count);
    int pid;
    SCOPED_MEMORY char *path = NULL;
    TRY(runs_find_live(operands->count ? operands->items[0] : NULL, &path, &pid));
    SCOPED(run_status_close) struct run_status status = {0};
    TRY(path ? run_status_open(&status, path, PATIENCE_NS)
             : read_from_outside(VEC_ADD(status.nodes), pid, &invocation->settings));
    print_nodes(&status.nodes, &invocation->settings, print);
    return NULL;
}
