#include "recorder/core/sink.h"

#include <sys/utsname.h>

#include "bare/bounds.h"
#include "bare/sys.h"
#include "recorder/core/recording.h"
#include "settings/sources.h"

void sink_open(struct sink *out, const struct recording *recording)
{
    const struct settings *settings = recording->settings;
    *out = (struct sink){
        .settings = settings, .time = recording->time, .catalog = &out->writer.catalog};
    writer_open(&out->writer, recording->capture_fd, recording->capture_path,
                (struct writer_limits){.summary_only = settings->summary_only,
                                       .keep_ns = settings->keep_last,
                                       .keep_bytes = settings->keep_last_size,
                                       .max_bytes = settings->max_size,
                                       .detail_bytes = settings->detail_budget == SETTING_OFF
                                                           ? 0
                                                           : MAX(settings->detail_budget, 1)});
}

void sink_describe_run(struct sink *out, const struct recording *recording)
{
    struct catalog *catalog = out->catalog;
    struct utsname system;
    uname(&system);
    SCOPED_BUFFER(settings);
    settings_write(out->settings, false, &settings);
    SCOPED_MEMORY char *socket_name = text_copy_part(recording->endpoint.name, SESSION_NAME_BYTES);

    uint64_t start_ns = out->time.origin.ns;
    fact_set(catalog, FACT_START_NS, start_ns);
    fact_set(catalog, FACT_CALENDAR_NS,
             sys_clock_ns(CLOCK_REALTIME) - (sys_clock_ns(CLOCK_MONOTONIC) - start_ns));
    fact_set(catalog, FACT_SAMPLING_HZ, out->settings->sampling_freq);
    fact_set(catalog, FACT_ATTACHED, recording->mode == RECORD_ATTACHED);
    fact_set(catalog, FACT_IO, out->options.io && recording->mode != RECORD_ATTACHED);
    fact_set(catalog, FACT_PYTHON, out->options.python);
    fact_set(catalog, FACT_METERED, out->options.has_metrics);
    fact_set_text(catalog, FACT_COMMAND, recording->command);
    fact_set_text(catalog, FACT_HOST, system.nodename);
    fact_set_text(catalog, FACT_VERSION, KYMO_VERSION);
    fact_set_text(catalog, FACT_SETTINGS, buffer_text(&settings));
    fact_set_text(catalog, FACT_TRIGGER,
                  !out->options.sample_period_ns ? "off"
                  : *out->options.trigger.name   ? out->options.trigger.name
                  : out->options.use_perf        ? "perf"
                                                 : "timer");
    fact_set_text(catalog, FACT_CLOCK, out->time.uses_cycles ? "tsc" : "monotonic");
    fact_set_text(catalog, FACT_SOCKET, socket_name);
    // Whoever sums the events needs it, and cannot add to the catalog.
    catalog_function(catalog, RARE_PATHS, 0, FUNCTION_CODE);
    out->system_track =
        track_add(catalog, (struct track_item){.kind = TRACK_SYSTEM,
                                               .name = catalog_string(catalog, system.nodename),
                                               .start_ns = start_ns});
    out->system_stream = stream_open(out->system_track);
}

struct error *sink_close(struct sink *out, uint64_t end_ns)
{
    stream_release(out->system_stream);
    hidden_callers_end(&out->hidden, out->catalog);
    shared_tracks_free(&out->shared);
    map_free(&out->thread_tracks);
    buffer_free(&out->wait);
    return writer_close(&out->writer, end_ns);
}
