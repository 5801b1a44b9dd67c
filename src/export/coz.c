// Causal experiments in the tab-separated format of Coz.
#include <inttypes.h>

#include "analysis/causal/causal_runs.h"
#include "export/exporters.h"

// The format has no escapes, and its viewer splits fields at the first equals sign.
static void print_field(FILE *out, const char *key, const char *text)
{
    fprintf(out, "\t%s=", key);
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
}

static void print_visits(FILE *out, const struct catalog *catalog, const struct visits_item *visits)
{
    fputs(visits->is_latency ? "latency-point" : "throughput-point", out);
    print_field(out, "name", catalog_text(catalog, function_at(catalog, visits->point)->name));
    if (visits->is_latency)
        fprintf(out, "\tarrivals=%" PRIu64 "\tdepartures=%" PRIu64 "\tdifference=%.6f\n",
                visits->count, visits->count,
                (double)visits->time_ns /
                    (double)MAX(experiment_at(catalog, visits->experiment)->duration_ns, 1));
    else
        fprintf(out, "\tdelta=%" PRIu64 "\n", visits->count);
}

static void print_experiment(FILE *out, const struct catalog *catalog,
                             const struct visits_item *first, const char *location)
{
    const struct experiment_item *experiment = experiment_at(catalog, first->experiment);
    fputs("experiment", out);
    print_field(out, "selected", location);
    fprintf(out, "\tspeedup=%.2f\tduration=%" PRIu64 "\tselected-samples=%" PRIu64 "\n",
            (double)experiment->speedup_pct / 100, experiment->duration_ns,
            experiment->selected_samples);
    for (const struct visits_item *visits = first;
         visits < visits_at(catalog, visits_count(catalog)) &&
         visits->experiment == first->experiment;
         visits++)
        print_visits(out, catalog, visits);
}

static void print_capture(FILE *out, const struct capture *capture, const struct strings *locations)
{
    const struct catalog *catalog = &capture->catalog;
    fprintf(out, "startup\ttime=%" PRIu64 "\n", fact_value(catalog, FACT_CALENDAR_NS));
    for (uint32_t id = 1; id < visits_count(catalog); id++) {
        const struct visits_item *visits = visits_at(catalog, id);
        uint64_t location = experiment_at(catalog, visits->experiment)->location;
        if (visits->experiment == visits[-1].experiment)
            continue;
        if (location)
            print_experiment(out, catalog, visits, catalog_text(catalog, location));
        // A whole run without a speed-up is the baseline of every location.
        for (size_t i = 0; !location && i < locations->texts.count; i++)
            print_experiment(out, catalog, visits, locations->texts.items[i]);
    }
    fprintf(out, "runtime\ttime=%" PRIu64 "\n", excess(capture->end_ns, capture->start_ns));
    for (uint32_t id = 1; id < place_count(catalog); id++) {
        const struct place_item *place = place_at(catalog, id);
        if (!place->time_ns)
            continue;
        fputs("samples", out);
        print_field(out, "location", catalog_text(catalog, place->location));
        fprintf(out, "\tcount=%" PRIu64 "\n", place->time_ns / NS_PER_MS);
    }
}

struct error *export_coz(struct export_request *request)
{
    SCOPED(strings_free) struct strings locations = {0};
    bool is_causal = false;
    const struct capture *latest = request->run->items;
    VEC_EACH (capture, *request->run) {
        const struct catalog *catalog = &capture->catalog;
        if (fact_value(catalog, FACT_CALENDAR_NS) > fact_value(&latest->catalog, FACT_CALENDAR_NS))
            latest = capture;
        is_causal |= *fact_text(catalog, FACT_CAUSAL) != 0;
        for (uint32_t id = 1; id < experiment_count(catalog); id++)
            strings_add(&locations, catalog_text(catalog, experiment_at(catalog, id)->location));
    }
    // A lone baseline is kept for the experiments that may be appended to the file.
    for (uint32_t id = 1, lone = !locations.texts.count;
         lone && id < place_count(&request->run->items->catalog); id++)
        if (place_at(&request->run->items->catalog, id)->time_ns)
            strings_add(&locations,
                        catalog_text(&request->run->items->catalog,
                                     place_at(&request->run->items->catalog, id)->location));
    if (!is_causal)
        return error_usage("this run has no causal experiments; record one with kymo causal");
    VEC_EACH (capture, *request->run)
        if (!causal_rebuilt_module(&capture->catalog, &latest->catalog))
            print_capture(request->out, capture, &locations);
    return NULL;
}
