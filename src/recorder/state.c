#include "recorder/state.h"

#include <sys/utsname.h>

#include "bare/sys.h"
#include "base/secrets.h"
#include "recorder/doorstep.h"
#include "recorder/experiments.h"
#include "recorder/file_totals.h"
#include "recorder/gpu_metrics.h"
#include "recorder/metrics.h"
#include "recorder/module_files.h"
#include "recorder/probes.h"
#include "recorder/processes.h"
#include "recorder/symbolizer.h"
#include "recorder/tallies.h"
#include "settings/sources.h"

#define BRIEF_RUN_NS (50 * NS_PER_MS)

static void describe_run(struct recorder *recorder)
{
    const struct recording *recording = recorder->recording;
    struct catalog *catalog = recorder->catalog;
    struct utsname system;
    uname(&system);
    SCOPED_BUFFER(settings);
    settings_write(recorder->settings, false, &settings);
    SCOPED_MEMORY char *socket_name = text_copy_part(recording->ticket.name, SESSION_NAME_BYTES),
                       *warning;
    recorder->options = job_agent_options(recorder->settings, &recorder->time, &warning);
    if (warning)
        catalog_note(catalog, "%s", warning);

    uint64_t start_ns = recorder->time.origin.ns;
    fact_set(catalog, FACT_START_NS, start_ns);
    fact_set(catalog, FACT_CALENDAR_NS,
             sys_clock_ns(CLOCK_REALTIME) - (sys_clock_ns(CLOCK_MONOTONIC) - start_ns));
    fact_set(catalog, FACT_SAMPLING_HZ, recorder->settings->sampling_freq);
    fact_set(catalog, FACT_ATTACHED, recording->mode == RECORD_ATTACHED);
    fact_set(catalog, FACT_IO, recorder->options.io && recording->mode != RECORD_ATTACHED);
    fact_set(catalog, FACT_PYTHON, recorder->options.python);
    fact_set(catalog, FACT_METERED, recorder->options.meters_regions);
    SCOPED_MEMORY char *command = secrets_hidden(recording->command);
    fact_set_text(catalog, FACT_COMMAND, command);
    fact_set_text(catalog, FACT_HOST, system.nodename);
    fact_set_text(catalog, FACT_VERSION, KYMO_VERSION);
    fact_set_text(catalog, FACT_SETTINGS, buffer_text(&settings));
    fact_set_text(catalog, FACT_TRIGGER,
                  !recorder->options.sample_period_ns ? "off"
                  : *recorder->options.trigger.name   ? recorder->options.trigger.name
                  : recorder->options.use_perf        ? "perf"
                                                      : "timer");
    fact_set_text(catalog, FACT_CLOCK, recorder->time.uses_cycles ? "tsc" : "monotonic");
    fact_set_text(catalog, FACT_SOCKET, socket_name);
    recorder->system_track =
        track_add(catalog, (struct track_item){.kind = TRACK_SYSTEM,
                                               .name = catalog_string(catalog, system.nodename),
                                               .start_ns = start_ns});
    recorder->system_stream = stream_open(recorder->system_track);
}

struct error *recorder_open(struct recorder *recorder, const struct recording *recording)
{
    const struct settings *settings = recording->settings;
    *recorder = (struct recorder){.recording = recording,
                                  .settings = settings,
                                  .time = recording->time,
                                  .catalog = &recorder->writer.catalog};
    writer_open(&recorder->writer, recording->capture_fd, recording->capture_path,
                (struct writer_limits){settings->summary_only, settings->keep_last,
                                       settings->keep_last_size, settings->max_size});
    selection_begin(&recorder->selection, settings);
    struct error *error = job_open(&recorder->job, JOB_BYTES(settings->causal));
    worker_init(&recorder->planner, recorder->job.wake_fd);
    worker_init(&recorder->symbolizer, recorder->job.wake_fd);
    timebase_update(&recorder->time);
    describe_run(recorder);
    experiments_begin(recorder);
    if (recording->mode == RECORD_SHARED)
        return error;
    struct process *root = process_expect(recorder, recording->root_pid, recorder->time.origin.ns);
    process_announce_exec(root, recording->root_path, recording->root_verdict);
    return error;
}

void recorder_update_facts(struct recorder *recorder)
{
    probes_store_counts(recorder);
    VEC_EACH (process, recorder->processes)
        tallies_take(recorder, *process);
    fact_set(recorder->catalog, FACT_PROBE_EVENTS, recorder->probe_events);
    fact_set(recorder->catalog, FACT_RECORDER_CPU_NS, sys_clock_ns(CLOCK_THREAD_CPUTIME_ID));
    uint32_t unreachable =
        recorder->job.page ? EXCHANGE(recorder->job.page->children_unreachable, 0) : 0;
    fact_increase(recorder->catalog, FACT_PROCESSES_UNSEEN, unreachable);
    if (unreachable)
        catalog_note(recorder->catalog,
                     "some children were not recorded: they could not reach the recorder");
}

void recorder_name_everything(struct recorder *recorder)
{
    job_set_busy(&recorder->job, true);
    symbolizer_submit(recorder,
                      !recorder->processes.count &&
                          recorder_now_ns(recorder) < recorder->time.origin.ns + BRIEF_RUN_NS);
    worker_collect(&recorder->symbolizer, true);
}

void recorder_free(struct recorder *recorder)
{
    module_files_free(recorder);
    file_totals_free(recorder);
    gpu_metrics_free(recorder);
    selection_free(&recorder->selection);
    struct map *maps[] = {&recorder->processes_by_pid, &recorder->jump_targets,
                          &recorder->locations,        &recorder->stacks,
                          &recorder->frames,           &recorder->system_gauges};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    void *arrays[] = {recorder->processes.items,         recorder->probes.items,
                      recorder->probed_files.items,      recorder->counts.items,
                      recorder->system_gauge_list.items, recorder->scratch.items,
                      recorder->arguments.items,         recorder->unwind_cache,
                      recorder->earlier_usage.items,     recorder->members.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

struct error *recorder_close(struct recorder *recorder)
{
    doorstep_close(recorder);
    // Programs that go on stop writing now, unless one waits for the answer to its farewell.
    if (!recorder->farewell && recorder->job.page)
        STORE(recorder->job.page->alive.word, 0);
    worker_stop(&recorder->planner);
    processes_reap(recorder, true);
    worker_collect(&recorder->planner, true); // for libraries that were heard of only now
    uint64_t end_ns = recorder_now_ns(recorder);
    metrics_read_system(recorder);
    gpu_metrics_check_choice(recorder);
    if (settings_want_probes(recorder->settings) && !recorder->settings->causal &&
        !fact_value(recorder->catalog, FACT_FUNCTIONS_FOUND))
        catalog_note(recorder->catalog, NOTE_NOTHING_SELECTED);
    recorder_update_facts(recorder);
    // Sealed first, in case naming takes longer than a scheduler waits.
    if (recorder->symbolizer.first)
        writer_flush(&recorder->writer, end_ns);
    recorder_name_everything(recorder);
    worker_stop(&recorder->symbolizer);
    experiments_end(recorder);
    stream_release(recorder->system_stream);
    return writer_close(&recorder->writer, end_ns);
}
