#include "recorder/components.h"

#include "recorder/agent_options.h"
#include "recorder/causal/experiments.h"
#include "recorder/events/batches.h"
#include "recorder/events/external_sampler.h"
#include "recorder/events/off_cpu.h"
#include "recorder/events/sandbox.h"
#include "recorder/governor/governor.h"
#include "recorder/metrics/file_totals.h"
#include "recorder/metrics/process_metrics.h"
#include "recorder/metrics/system_metrics.h"
#include "recorder/metrics/table_prices.h"
#include "recorder/metrics/tallies.h"
#include "recorder/probes/plans.h"
#include "recorder/probes/probes.h"
#include "recorder/process/endings.h"
#include "recorder/process/ranks.h"
#include "recorder/snapshot/snapshots.h"
#include "recorder/symbols/frames.h"
#include "recorder/symbols/jit.h"
#include "recorder/symbols/remote_stack.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/symbolizer.h"
#include "recorder/symbols/wire_names.h"
#include "recorder/transport/blocks.h"
#include "recorder/transport/drain.h"
#include "recorder/transport/lifecycle.h"
#include "recorder/transport/listener.h"
#include "recorder/transport/requests.h"
#include "recorder/windows.h"
#include "wire/causal.h"

static void make_parts(struct components *parts)
{
    const struct recording *recording = parts->recording;
    struct sink *out = &parts->out;
    struct processes *processes = &parts->processes;
    parts->frames = frames_new(out);
    parts->modules = module_table_new(out);
    parts->symbolizer = symbolizer_new(out, parts->modules, parts->frames, parts->control.wake_fd);
    parts->jit = jit_new(out, parts->frames);
    parts->names = wire_names_new(out, parts->modules);
    parts->stacks = stacks_new(out, parts->modules, parts->frames, parts->jit, parts->names);
    parts->unwinder = remote_unwinder_new(out, parts->stacks);
    parts->probes = probes_new(out, parts->modules);
    parts->plans = plans_new(out, &parts->selection, parts->probes, parts->control.wake_fd);
    parts->governor = governor_new(out, parts->probes);
    parts->ranks = ranks_new(out, processes);
    parts->endings = endings_new(out, processes, parts->stacks);
    parts->files = file_totals_new(out);
    parts->tallies = tallies_new(out, processes, parts->names, parts->stacks, parts->files);
    parts->metrics = process_metrics_new(out, recording, processes, parts->tallies);
    parts->system = system_metrics_new(out, &parts->control, parts->modules);
    parts->off_cpu = off_cpu_new(out, processes, parts->unwinder);
    parts->snapshots = snapshots_open(out, recording, processes, parts->unwinder, parts->names);
    parts->windows =
        windows_new(out, &parts->control, parts->system, parts->metrics, parts->off_cpu);
    parts->experiments =
        experiments_begin(out, (struct experiment_parts){.recording = recording,
                                                         .control = &parts->control,
                                                         .selection = &parts->selection,
                                                         .processes = processes,
                                                         .modules = parts->modules,
                                                         .names = parts->names,
                                                         .probes = parts->probes});
    parts->records = records_new(out, parts->names, parts->stacks, parts->files, parts->tallies,
                                 parts->metrics, &parts->signal_cost, parts->experiments);
    parts->batches = batches_new(out, parts->probes, parts->governor, parts->records);
    parts->blocks = blocks_new(out, parts->probes, parts->governor, parts->batches);
    parts->requests = requests_new(out, processes, parts->modules, parts->plans, parts->names,
                                   parts->tallies, parts->blocks, parts->endings);
    parts->drain = drain_new(out, parts->ranks, parts->governor, parts->blocks, parts->requests);
    parts->external = external_sampler_new(out, parts->modules, parts->stacks);
    parts->lifecycle =
        lifecycle_new(out, recording, processes, parts->jit, parts->tallies, parts->metrics,
                      parts->requests, parts->drain, parts->external, parts->endings);
    parts->clients = rank_clients_new(out, recording, processes, parts->ranks, parts->endings);
    parts->listener = listener_new(out, recording, &parts->control, processes, parts->ranks,
                                   parts->clients, parts->drain, parts->lifecycle);
}

struct error *components_open(struct components *parts, const struct recording *recording)
{
    const struct settings *settings = recording->settings;
    struct sink *out = &parts->out;
    *parts = (struct components){.recording = recording};
    sink_open(out, recording);
    selection_begin(&parts->selection, settings);
    struct error *error = control_open(&parts->control, CONTROL_BYTES(settings->causal));
    timebase_update(&out->time);
    SCOPED_MEMORY char *warning;
    out->options = agent_options_choose(settings, &out->time, &warning);
    if (warning)
        catalog_note(out->catalog, "%s", warning);
    sink_describe_run(out, recording);
    make_parts(parts);
    if (recording->mode != RECORD_SHARED)
        process_announce_exec(
            process_expect(&parts->processes, recording->root_pid, out->time.origin.ns),
            recording->root_path, recording->root_verdict);
    return error;
}

void components_update_totals(struct components *parts)
{
    struct catalog *catalog = parts->out.catalog;
    probes_store_counts(parts->probes);
    hidden_callers_settle(&parts->out.hidden, catalog);
    signal_cost_charge(&parts->signal_cost, &parts->out);
    VEC_EACH (process, parts->processes.list)
        tallies_take(parts->tallies, *process);
    governor_store_costs(parts->governor);
    struct control_page *page = parts->control.page;
    if (!page)
        return;
    table_prices_publish(page, catalog, names_row_count(parts->names));
    sandbox_note_losses(catalog, &page->refused_calls, &parts->sandbox_note);
    uint32_t unreachable = EXCHANGE(page->children_unreachable, 0);
    fact_increase(catalog, FACT_PROCESSES_UNSEEN, unreachable);
    if (unreachable)
        catalog_note(catalog, "some children were not recorded: they could not reach the recorder");
}

void components_name_everything(struct components *parts)
{
    control_set_busy(&parts->control, true);
    symbolizer_submit(parts->symbolizer);
    symbolizer_collect(parts->symbolizer, true);
}

struct error *components_close(struct components *parts)
{
    struct sink *out = &parts->out;
    listener_close(parts->listener);
    // Programs that go on stop writing now, unless one waits at its exit for the result.
    if (!requests_want_finish(parts->requests) && parts->control.page)
        STORE(parts->control.page->alive.word, 0);
    plans_collect(parts->plans, true);
    requests_answer_planned(parts->requests);
    processes_reap(parts->lifecycle, true);
    plans_collect(parts->plans, true); // for libraries that were heard of only now
    uint64_t end_ns = sink_now_ns(out);
    snapshots_store_last(parts->snapshots);
    system_metrics_end(parts->system);
    if (settings_want_probes(out->settings) && !out->settings->causal &&
        !fact_value(out->catalog, FACT_FUNCTIONS_FOUND))
        catalog_note(out->catalog, NOTE_NOTHING_SELECTED);
    components_update_totals(parts);
    // The events are flushed first, in case naming takes longer than a scheduler waits.
    if (symbolizer_is_busy(parts->symbolizer))
        writer_flush(&out->writer, end_ns);
    components_name_everything(parts);
    experiments_end(parts->experiments);
    struct error *error = sink_close(out, end_ns);
    snapshots_close(parts->snapshots);
    return error;
}

void components_free(struct components *parts)
{
    control_close(&parts->control);
    listener_free(parts->listener);
    rank_clients_free(parts->clients);
    lifecycle_free(parts->lifecycle);
    external_sampler_free(parts->external);
    drain_free(parts->drain);
    requests_free(parts->requests);
    blocks_free(parts->blocks);
    batches_free(parts->batches);
    records_free(parts->records);
    windows_free(parts->windows);
    off_cpu_free(parts->off_cpu);
    system_metrics_free(parts->system);
    process_metrics_free(parts->metrics);
    tallies_free(parts->tallies);
    file_totals_free(parts->files);
    endings_free(parts->endings);
    ranks_free(parts->ranks);
    governor_free(parts->governor);
    plans_free(parts->plans);
    probes_free(parts->probes);
    remote_unwinder_free(parts->unwinder);
    wire_names_free(parts->names);
    stacks_free(parts->stacks);
    jit_free(parts->jit);
    symbolizer_free(parts->symbolizer);
    module_table_free(parts->modules);
    frames_free(parts->frames);
    processes_free(&parts->processes);
    selection_free(&parts->selection);
}
