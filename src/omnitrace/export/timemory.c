#include "omnitrace/export/timemory.h"

#include "omnitrace/export/documents.h"

static struct error *export_timemory(struct export_request *request)
{
    static const enum omni_key all_on[] = {OMNI_USE_SAMPLING,
                                           OMNI_SAMPLING_REALTIME,
                                           OMNI_SAMPLING_INCLUDE_INLINES,
                                           OMNI_USE_OMPT,
                                           OMNI_USE_KOKKOSP,
                                           OMNI_USE_RCCLP,
                                           OMNI_USE_ROCTX,
                                           OMNI_TRACE_THREAD_LOCKS,
                                           OMNI_TRACE_THREAD_RW_LOCKS,
                                           OMNI_TRACE_THREAD_SPIN_LOCKS,
                                           OMNI_KOKKOSP_DEEP_COPY,
                                           OMNI_ROCTRACER_HSA_API};
    VEC_EACH (capture, *request->run)
        if (fact_value(&capture->catalog, FACT_SUMMARY_ONLY))
            return error_usage("timemory's profiles are made from the timeline, and this run was "
                               "recorded with --summary-only");
    if (filter_chooses_tracks(request->settings) || request->settings->from ||
        request->settings->to)
        return error_usage("the format timemory takes no filters");
    SCOPED(omni_settings_free) struct omni_settings settings = {.product = omni_products};
    for (size_t i = 0; i < COUNT_OF(all_on); i++)
        omni_set(&settings, all_on[i], "true");
    omni_set(&settings, OMNI_SAMPLING_DELAY, "0");
    SCOPED(omni_run_free) struct omni_run run;
    omni_run_make(&run, request->run, &settings);
    SCOPED(omni_profile_free) struct omni_profile profile;
    omni_profile_make(&profile, &run);
    SCOPED_JSON *root = json_pack("{s{}}", "timemory");
    for (const struct component *component = components; component->ids; component++) {
        SCOPED(omni_report_free) struct omni_report report;
        if (omni_report_make(&report, &profile, component, ALL_GROUPS))
            omni_json_add_report(root, &report);
    }
    json_print(request->out, root);
    return NULL;
}

const struct exporter timemory_exporter = {.name = "timemory",
                                           .file_name = "timemory.json",
                                           .description =
                                               "call trees as Omnitrace writes them, for hatchet",
                                           .write = export_timemory,
                                           .compares_nodes = true};
