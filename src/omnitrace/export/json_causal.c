// experiments.json: a record for each run.
#include "omnitrace/export/documents.h"

// A line has no symbol's address, which is how readers tell the two modes apart.
static json_t *selection_of(const struct catalog *catalog, uint64_t location)
{
    const char *name = catalog_text(catalog, location),
               *colon =
                   text_equal(fact_text(catalog, FACT_CAUSAL), "line") ? strrchr(name, ':') : NULL;
    json_int_t address = 1;
    for (uint32_t id = place_count(catalog); --id;)
        address = place_at(catalog, id)->location == location
                      ? (json_int_t)MAX(place_at(catalog, id)->address, 1)
                      : address;
    SCOPED_MEMORY char *file = text_copy_part(name, colon ? (size_t)(colon - name) : 0);
    return json_pack("{sIsIs{sIsisIsosos[]s[]so}}", "address", address, "symbol_address",
                     colon ? 0 : address, "info", "address", address, "load_address", 0, "line",
                     (json_int_t)(colon ? strtoll(colon + 1, NULL, 10) : 0), "func",
                     json_text(name), "file", json_text(file), "inlines", "dwarf_info", "dfunc",
                     json_text(name));
}

static json_t *experiment_of(const struct catalog *catalog, const struct visits_item *first,
                             uint64_t location)
{
    const struct experiment_item *item = experiment_at(catalog, first->experiment);
    json_t *points = json_array();
    for (const struct visits_item *visits = first;
         visits < visits_at(catalog, visits_count(catalog)) &&
         visits->experiment == first->experiment;
         visits++) {
        const char *name = catalog_text(catalog, function_at(catalog, visits->point)->name);
        json_int_t requests = visits->is_latency ? (json_int_t)visits->count : 0;
        json_array_append_new(points, json_pack("{sIsosIsIsI}", "hash",
                                                (json_int_t)(hash_bytes(name, strlen(name)) >> 1),
                                                "name", json_text(name), "delta",
                                                (json_int_t)visits->count - requests, "arrival",
                                                requests, "departure", requests));
    }
    json_int_t period_ns = (json_int_t)(NS_PER_S / MAX(fact_value(catalog, FACT_SAMPLING_HZ), 1)),
               speedup = (json_int_t)item->speedup_pct,
               length_ns = (json_int_t)item->duration_ns + (json_int_t)item->delay_ns;
    return json_pack("{sIsIsIsIsIsIsisIsisIsIsfsIsIsoso}", "index", (json_int_t)first->experiment,
                     "virtual_speedup", speedup, "sampling_period", period_ns, "start_time",
                     (json_int_t)item->start_ns, "end_time", (json_int_t)item->start_ns + length_ns,
                     "experiment_time", length_ns, "batch_size", 1, "duration",
                     (json_int_t)item->duration_ns, "scaling_factor", 1, "selected",
                     (json_int_t)item->selected_samples, "sample_delay", period_ns * speedup / 100,
                     "delay_scaling", (double)speedup / 100, "total_delay",
                     (json_int_t)item->delay_ns, "global_delay", (json_int_t)item->delay_ns,
                     "selection", selection_of(catalog, location), "progress_points", points);
}

void omni_json_add_experiments(json_t *root, const struct omni_product *product,
                               const struct capture *capture)
{
    const struct catalog *catalog = &capture->catalog;
    json_t *experiments = json_array(), *samples = json_array();
    for (uint32_t id = 1; id < visits_count(catalog); id++) {
        const struct visits_item *visits = visits_at(catalog, id);
        uint64_t location = experiment_at(catalog, visits->experiment)->location;
        if (visits->experiment == visits[-1].experiment)
            continue;
        if (location)
            json_array_append_new(experiments, experiment_of(catalog, visits, location));
        // A whole run without a speed-up is the baseline of every location.
        for (uint32_t place = 1; !location && place < place_count(catalog); place++)
            if (place_at(catalog, place)->time_ns)
                json_array_append_new(
                    experiments,
                    experiment_of(catalog, visits, place_at(catalog, place)->location));
    }
    for (uint32_t id = 1; id < place_count(catalog); id++) {
        const struct place_item *place = place_at(catalog, id);
        SCOPED_JSON *selection = place->time_ns ? selection_of(catalog, place->location) : NULL;
        if (selection)
            json_array_append_new(
                samples, json_pack("{sIsosOs{}}", "count", (json_int_t)(place->time_ns / NS_PER_MS),
                                   "location", json_text(catalog_text(catalog, place->location)),
                                   "info", json_at(selection, "info", NULL), "dlinfo"));
    }
    if (!json_is_array(json_at(root, product->data_key, "causal", "records", NULL)))
        json_object_set_new(root, product->data_key, json_pack("{s{s[]}}", "causal", "records"));
    json_array_append_new(
        json_at(root, product->data_key, "causal", "records", NULL),
        json_pack("{sIsosIso}", "startup_time", (json_int_t)fact_value(catalog, FACT_CALENDAR_NS),
                  "experiments", experiments, "runtime",
                  (json_int_t)excess(capture->end_ns, capture->start_ns), "samples", samples));
}
