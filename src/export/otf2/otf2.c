// A run as an OTF2 trace, for Vampir and Scalasca.
#include "export/exporters.h"

#ifdef KYMO_OTF2_LIBRARY
#include "export/omissions.h"
#include "export/otf2/events.h"
#include "export/otf2/system.h"
#include "export/otf2/threads.h"

static void each_capture(struct otf2_trace *trace, const struct run *run,
                         const struct filter *filters, struct otf2_place *const *places,
                         void (*take)(struct otf2_trace *trace))
{
    for (size_t i = 0; i < run->count; i++) {
        trace->archive.capture = &run->items[i];
        trace->filter = &filters[i];
        trace->places = places[i];
        take(trace);
    }
}

static void describe_messages(char **remark, const struct otf2_messages *messages,
                              const struct run *run)
{
    size_t count = messages->lacking.count;
    if (count)
        remark_add(remark,
                   "%zu message%s or collective%s only as calls, since a partner's call is not in "
                   "the trace",
                   count, count == 1 ? "" : "s", count == 1 ? " appears" : "s appear");
    if (messages->locations.count && fact_value(&run->items->catalog, FACT_ATTACHED))
        remark_add(remark, "after an attach, messages and collectives appear only as calls");
}

static void fill(struct otf2_trace *trace, struct export_request *request,
                 const struct filter *filters)
{
    const struct run *run = request->run;
    struct otf2_archive *archive = &trace->archive;
    trace->messages.archive = archive;
    otf2_contexts_begin(&trace->contexts, archive);
    otf2_define_sampling(archive, run);
    struct otf2_place **places = otf2_system_define(trace, run, filters);
    each_capture(trace, run, filters, places, otf2_count_messages);
    otf2_messages_number_members(&trace->messages);
    each_capture(trace, run, filters, places, otf2_write_events);
    otf2_define_locations(archive);
    otf2_messages_define(&trace->messages, &trace->contexts);
    otf2_metrics_define(&trace->metrics, archive);
    request->remark = omissions_describe(run, filters);
    describe_messages(&request->remark, &trace->messages, run);

    for (size_t i = 0; i < run->count; i++)
        free(places[i]);
    free(places);
    otf2_contexts_free(&trace->contexts);
    otf2_messages_free(&trace->messages);
    otf2_metrics_free(&trace->metrics);
    map_free(&trace->device_nodes);
    map_free(&trace->device_groups);
}

static struct error *write_archive(struct export_request *request, const struct filter *filters)
{
    struct otf2_files files;
    struct error *error = otf2_files_begin(&files, request->path);
    if (!error) {
        struct otf2_trace trace = {0};
        otf2_open(&trace.archive, &files, request->run, filters);
        if (!trace.archive.has_failed)
            fill(&trace, request, filters);
        bool is_empty = !trace.archive.locations.count;
        error = error_wrap(otf2_close(&trace.archive), "cannot write %s", request->path);
        if (!error && is_empty)
            error = error_new("no thread ran in the chosen time, and an OTF2 trace needs one");
    }
    return otf2_files_end(&files, error);
}

struct error *export_otf2(struct export_request *request)
{
    TRY(otf2_load(KYMO_OTF2_LIBRARY));
    struct filter *filters;
    struct error *error = filters_make(&filters, request->run, request->settings);
    error = error ? error : write_archive(request, filters);
    filters_free(filters, request->run->count);
    if (error)
        free(EXCHANGE(request->remark, NULL));
    return error;
}
#else
struct error *export_otf2(UNUSED struct export_request *request)
{
    return error_new("this kymo was built without OTF2; install OTF2 3 with its headers, and build "
                     "kymo again");
}
#endif
