#include "cli/compat/deliver.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/compat/paths.h"
#include "export/exporters.h"
#include "export/omnitrace/trace.h"

struct delivery {
    const struct job *job;
    capture_vec *captures;
    struct omni_run run;
    json_t *outputs;
};

static uint64_t group_id(const struct omni_group *group)
{
    return group->ranks ? group->rank : group->pid;
}

static void announce(struct delivery *work, const struct omni_group *group, const char *stem,
                     const char *path)
{
    job_say(work->job, 0, "[%" PRIu64 "][%s]> Outputting '%s'", group_id(group), stem, path);
    const char *kind = text_ends_with(path, ".json")  ? "json"
                       : text_ends_with(path, ".txt") ? "text"
                                                      : "protobuf";
    json_array_append_new(json_at(work->outputs, kind, NULL),
                          json_pack("{sss[o]}", "key", stem, "value", json_text(path)));
}

static bool warn_of(const struct job *job, struct error *error)
{
    if (error)
        job_warn(job, "%s", error->message);
    error_free(error);
    return error;
}

static struct error *deliver_json(struct delivery *work, const struct omni_group *group,
                                  const char *stem, const json_t *json)
{
    SCOPED_MEMORY char *path = path_of_output(work->job, group, "", stem, "json");
    announce(work, group, stem, path);
    return write_json_file(path, json);
}

static struct error *deliver_trace(struct delivery *work, uint32_t index)
{
    const struct omni_settings *settings = &work->job->settings;
    const struct omni_group *group = &work->run.groups.items[index == ALL_GROUPS ? 0 : index];
    if (!omni_is(settings, OMNI_PERFETTO_BACKEND, "inprocess")) {
        struct error *error = omni_trace_send(&work->run, index);
        if (error)
            job_warn(work->job, "%sPERFETTO_BACKEND: %s, so the trace goes to a file",
                     settings->brand->prefix, error->message);
        else
            job_say(work->job, 0,
                    "[%" PRIu64 "][perfetto]> The trace went to the session of traced",
                    group_id(group));
        error_free(error);
        if (!error && omni_is(settings, OMNI_PERFETTO_BACKEND, "system"))
            return NULL;
    }
    SCOPED_MEMORY char *stem = text_copy(omni_text(settings, OMNI_PERFETTO_FILE));
    char *dot = strrchr(text_base_name(stem), '.');
    if (dot)
        *dot = '\0';
    SCOPED_MEMORY char *path = path_of_output(work->job, group, "", stem, dot ? dot + 1 : "proto");
    announce(work, group, "perfetto", path);
    struct output output;
    double kept_share;
    TRY(output_open_anywhere(&output, path));
    TRY(output_close(&output, omni_trace_write(output.file, &work->run, index, &kept_share)));
    if (kept_share < 1)
        job_warn(work->job,
                 "to keep to %sPERFETTO_BUFFER_SIZE_KB, the trace holds only the %s %.2g%% of the "
                 "run; kymo export has all",
                 settings->brand->prefix,
                 omni_is(settings, OMNI_PERFETTO_FILL_POLICY, "ring_buffer") ? "last" : "first",
                 100 * kept_share);
    return NULL;
}

static struct error *deliver_report(struct delivery *work, const struct omni_report *report,
                                    const char *stem)
{
    const struct omni_settings *settings = &work->job->settings;
    const struct omni_group *group = report->trees.items->group;
    if (omni_on(settings, OMNI_FILE_OUTPUT) &&
        (omni_on(settings, OMNI_JSON_OUTPUT) || omni_on(settings, OMNI_TREE_OUTPUT))) {
        SCOPED_JSON *root = json_object();
        omni_json_add_report(root, report);
        TRY(deliver_json(work, group, stem, root));
    }
    if (omni_on(settings, OMNI_FILE_OUTPUT) && omni_on(settings, OMNI_TEXT_OUTPUT)) {
        SCOPED_MEMORY char *path = path_of_output(work->job, group, "", stem, "txt");
        struct output output;
        announce(work, group, stem, path);
        TRY(output_open_anywhere(&output, path));
        omni_report_print(output.file, report);
        TRY(output_close(&output, NULL));
    }
    if (omni_on(settings, OMNI_COUT_OUTPUT))
        omni_report_print(stdout, report);
    fflush(stdout);
    return NULL;
}

// The earlier run had another pid, so any suffix will do where ours is not found.
static json_t *load_earlier(const struct job *job, const struct omni_group *group, const char *stem)
{
    const struct omni_settings *settings = &job->settings;
    SCOPED_MEMORY char *written =
                           text_format("%s/%s%s",
                                       omni_text(settings, *omni_text(settings, OMNI_INPUT_PATH)
                                                               ? OMNI_INPUT_PATH
                                                               : OMNI_OUTPUT_PATH),
                                       omni_text(settings, OMNI_INPUT_PREFIX), stem),
                       *start = path_expand(job, group, written), *folder = path_folder(start),
                       *own = text_format("-%" PRIu64 ".", group_id(group));
    SCOPED(text_vec_free) text_vec paths = folder_list(folder);
    const char *best = NULL;
    VEC_EACH (path, paths) {
        const char *rest = text_after(text_base_name(*path), text_base_name(start)),
                   *dot = rest ? rest + strspn(rest, "-0123456789") : "";
        if (*dot == '.' && omni_list_has(omni_text(settings, OMNI_INPUT_EXTENSIONS), dot + 1) &&
            (!best || text_after(rest, own)))
            best = *path;
    }
    return best ? json_load_file(best, 0, NULL) : NULL;
}

static struct error *deliver_component(struct delivery *work, const struct omni_profile *profile,
                                       const struct component *component, uint32_t group)
{
    SCOPED(omni_report_free) struct omni_report report;
    if (!omni_report_make(&report, profile, component, group))
        return NULL;
    bool compares = omni_on(&work->job->settings, OMNI_DIFF_OUTPUT);
    SCOPED_MEMORY char *stem = component_stem(component),
                       *difference = text_format("%s.diff", stem);
    SCOPED_JSON *earlier =
        compares ? load_earlier(work->job, report.trees.items->group, stem) : NULL;
    TRY(deliver_report(work, &report, stem));
    if (compares && omni_json_subtract(&report, earlier))
        return deliver_report(work, &report, difference);
    if (compares)
        job_warn(work->job, "%sDIFF_OUTPUT: INPUT_PATH has no JSON profile of %s to compare with",
                 work->job->settings.brand->prefix, stem);
    return NULL;
}

static struct error *deliver_profiles(struct delivery *work)
{
    const struct omni_settings *settings = &work->job->settings;
    SCOPED(omni_profile_free) struct omni_profile profile;
    omni_profile_make(&profile, &work->run);
    bool is_collapsed = omni_on(settings, OMNI_COLLAPSE_PROCESSES);
    for (uint32_t group = 0; group < (is_collapsed ? 1 : work->run.groups.count); group++)
        for (const struct component *component = components; component->ids; component++)
            TRY(deliver_component(work, &profile, component, is_collapsed ? ALL_GROUPS : group));
    SCOPED_JSON *functions = omni_json_functions(&profile);
    VEC_EACH (group, work->run.groups)
        if (omni_on(settings, OMNI_FILE_OUTPUT))
            TRY(deliver_json(work, group, "functions", functions));
    return NULL;
}

static struct error *deliver_coverage(struct delivery *work)
{
    static const char *const shares[][2] = {{"code coverage", "total"},
                                            {"module coverage", "modules"},
                                            {"function coverage", "functions"}};
    const struct omni_group *group = work->run.groups.items;
    SCOPED_JSON *root = omni_json_coverage(&work->run);
    if (!root)
        return error_new("there is no coverage: no function was instrumented for it");
    const json_t *coverage = json_at(root, work->job->settings.brand->data_key, "coverage", NULL);
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        job_say(
            work->job, 0, "[%" PRIu64 "] %-18s:: %6.2f%%", group_id(group), shares[i][0],
            100 * json_number_value(json_at(coverage, "summary", "coverage", shares[i][1], NULL)));
    TRY(deliver_json(work, group, "coverage", root));
    SCOPED_MEMORY char *path = path_of_output(work->job, group, "", "coverage", "txt");
    struct output output;
    announce(work, group, "coverage", path);
    TRY(output_open_anywhere(&output, path));
    omni_coverage_print(output.file, coverage);
    return output_close(&output, NULL);
}

static struct error *deliver_experiments(struct delivery *work)
{
    const struct omni_settings *settings = &work->job->settings;
    const struct omni_group *group = work->run.groups.items;
    SCOPED_MEMORY char *path = path_of_output(work->job, group, "causal",
                                              omni_text(settings, OMNI_CAUSAL_FILE), "json"),
                       *coz_path = path_of_output(work->job, group, "causal",
                                                  omni_text(settings, OMNI_CAUSAL_FILE), "coz");
    bool appends = !omni_on(settings, OMNI_CAUSAL_FILE_RESET);
    json_error_t failure = {0};
    SCOPED_JSON *root =
        appends && access(path, F_OK) == 0 ? json_load_file(path, 0, &failure) : json_object();
    if (!json_is_object(root))
        return error_new(
            "cannot add to %s, which is damaged at line %d; move it away, or use --reset", path,
            root ? 1 : failure.line);
    VEC_EACH (capture, *work->captures)
        omni_json_add_experiments(root, settings->brand, capture);
    announce(work, group, "causal", path);
    TRY(write_json_file(path, root));
    announce(work, group, "causal", coz_path);
    struct export_job export = {work->captures, .out = fopen(coz_path, appends ? "ae" : "we")};
    if (!export.out)
        return error_errno("cannot write %s", coz_path);
    struct error *error = export_coz(&export);
    return fclose(export.out) == 0 || error ? error : error_errno("cannot write %s", coz_path);
}

static void tell_of_run(const struct delivery *work)
{
    VEC_EACH (capture, *work->captures) {
        const struct catalog *catalog = &capture->catalog;
        if (fact_value(catalog, FACT_LOST_EVENTS))
            job_warn(work->job, "%" PRIu64 " events were lost",
                     fact_value(catalog, FACT_LOST_EVENTS));
        for (uint32_t id = 1; id < note_count(catalog); id++)
            if (!text_equal(catalog_text(catalog, note_at(catalog, id)->text),
                            NOTE_NOTHING_SELECTED))
                job_warn(work->job, "%s", catalog_text(catalog, note_at(catalog, id)->text));
    }
    VEC_EACH (group, work->run.groups)
        if (group->processes > 1)
            job_say(work->job, 0,
                    "[%" PRIu64 "] fork() called on PID %" PRIu64
                    "; its %u descendants are in its files",
                    group_id(group), group->pid, group->processes - 1);
}

static void write_all(struct delivery *work)
{
    const struct job *job = work->job;
    const struct omni_settings *settings = &job->settings;
    bool is_combined = omni_on(settings, OMNI_PERFETTO_COMBINE_TRACES);
    tell_of_run(work);
    for (uint32_t group = 0;
         omni_on(settings, OMNI_TRACE) && group < (is_combined ? 1 : work->run.groups.count);
         group++)
        warn_of(job, deliver_trace(work, is_combined ? ALL_GROUPS : group));
    if (omni_on(settings, OMNI_PROFILE))
        warn_of(job, deliver_profiles(work));
    if (omni_on(settings, OMNI_USE_CODE_COVERAGE))
        warn_of(job, deliver_coverage(work));
    if (omni_on(settings, OMNI_USE_CAUSAL))
        warn_of(job, deliver_experiments(work));
    SCOPED_JSON *metadata = omni_json_metadata(&work->run, work->outputs),
                *outputs = json_deep_copy(work->outputs);
    json_object_set(json_at(metadata, settings->brand->config_key, "metadata", NULL), "output",
                    outputs);
    VEC_EACH (group, work->run.groups)
        warn_of(job, deliver_json(work, group, "metadata", metadata));
}

// Like the other files they replace those of an earlier run, unless they add up, as experiments do.
static void move_captures(const struct job *job, const struct omni_group *group, const char *folder)
{
    SCOPED(text_vec_free) text_vec paths = folder_list(folder);
    bool is_causal = omni_on(&job->settings, OMNI_USE_CAUSAL);
    unsigned number = 0;
    VEC_EACH (path, paths) {
        SCOPED_MEMORY char *new_path = NULL;
        do {
            SCOPED_MEMORY char *stem =
                number++ ? text_format("capture%u", number) : text_copy("capture");
            free(EXCHANGE(new_path,
                          path_of_output(job, group, is_causal ? "causal" : "", stem, "kymo")));
        } while (is_causal && access(new_path, F_OK) == 0);
        if (rename(*path, new_path) < 0)
            job_warn(job, "the capture stays at %s: %s", *path, strerror(errno));
    }
    rmdir(folder);
}

void deliver_captures(const struct job *job, const char *folder)
{
    move_captures(job, NULL, folder);
}

static struct error *open_own(const struct job *job, const char *folder, capture_vec *captures)
{
    TRY(run_open(captures, folder));
    size_t kept = 0;
    VEC_EACH (capture, *captures) {
        if (fact_value(&capture->catalog, FACT_CALENDAR_NS) >= job->since_ns)
            captures->items[kept++] = *capture;
        else
            capture_close(capture);
    }
    captures->count = kept;
    return NULL;
}

void deliver_outputs(void *job, const char *folder)
{
    SCOPED(run_close) capture_vec captures = {0};
    SCOPED_JSON *outputs = json_pack("{s[]s[]s[]}", "text", "json", "protobuf");
    struct delivery work = {job, &captures, .outputs = outputs};
    if (warn_of(job, open_own(job, folder, &captures)))
        return;
    omni_run_make(&work.run, &captures, &work.job->settings);
    bool is_whole = true;
    VEC_EACH (capture, captures)
        is_whole &= capture->complete;
    if (work.run.groups.count)
        write_all(&work);
    else
        job_warn(job, "nothing was recorded");
    if (is_whole && work.run.groups.count && !work.job->keeps_folder)
        move_captures(job, work.run.groups.items, folder);
    omni_run_free(&work.run);
}
