#include "omnitrace/cli/results.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "analysis/waits/clocks.h"
#include "export/exporters.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/cli/rank_filter.h"
#include "omnitrace/export/documents.h"
#include "omnitrace/export/files.h"
#include "omnitrace/export/rocpd.h"
#include "omnitrace/export/trace.h"
#include "omnitrace/export/unified_memory.h"

struct result_writer {
    const struct omni_invocation *invocation;
    const struct run *captures;
    struct omni_run run;
    json_t *outputs;
};

static uint64_t group_id(const struct omni_group *group)
{
    return group->ranks ? group->rank : group->pid;
}

static void announce(struct result_writer *work, const struct omni_group *group, const char *stem,
                     const char *path)
{
    if (!group->is_muted)
        omni_log(work->invocation, 0, "[%" PRIu64 "][%s]> Outputting '%s'", group_id(group), stem,
                 path);
    const char *kind = text_ends_with(path, ".json")  ? "json"
                       : text_ends_with(path, ".txt") ? "text"
                       : text_ends_with(path, ".db")  ? "rocpd"
                                                      : "protobuf";
    if (!json_at(work->outputs, kind, NULL))
        json_object_set_new(work->outputs, kind, json_array());
    json_array_append_new(json_at(work->outputs, kind, NULL),
                          json_pack("{sss[o]}", "key", stem, "value", json_text(path)));
}

static bool warn_if_failed(const struct omni_invocation *invocation, struct error *error)
{
    if (error)
        omni_warn(invocation, "%s", error->message);
    error_free(error);
    return error;
}

static struct error *write_json(struct result_writer *work, const struct omni_group *group,
                                const char *stem, const json_t *json)
{
    SCOPED_MEMORY char *path = path_of_output(work->invocation, group, "", stem, "json");
    announce(work, group, stem, path);
    return write_json_file(path, json);
}

static const struct omni_group *group_at(const struct result_writer *work, uint32_t index)
{
    return &work->run.groups.items[index == ALL_GROUPS ? 0 : index];
}

static struct error *write_trace_file(struct result_writer *work, uint32_t index, const char *path)
{
    const struct omni_settings *settings = &work->invocation->settings;
    announce(work, group_at(work, index), "perfetto", path);
    struct output output;
    double kept_share;
    TRY(output_open_with_folders(&output, path));
    TRY(output_close(&output, omni_trace_write(output.file, &work->run, index, &kept_share)));
    if (kept_share < 1)
        omni_warn(work->invocation,
                  "to keep to %sPERFETTO_BUFFER_SIZE_KB, the trace holds only the %s %.2g%% of the "
                  "run; kymo export has all",
                  settings->product->prefix,
                  omni_is(settings, OMNI_PERFETTO_FILL_POLICY, "ring_buffer") ? "last" : "first",
                  100 * kept_share);
    return NULL;
}

static struct error *write_trace(struct result_writer *work, uint32_t index)
{
    const struct omni_settings *settings = &work->invocation->settings;
    const struct omni_group *group = group_at(work, index);
    if (!omni_is(settings, OMNI_PERFETTO_BACKEND, "inprocess")) {
        struct error *error = omni_trace_send(&work->run, index);
        if (error)
            omni_warn(work->invocation, "%sPERFETTO_BACKEND: %s, so the trace goes to a file",
                      settings->product->prefix, error->message);
        else
            omni_log(work->invocation, 0,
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
    SCOPED_MEMORY char *path =
        path_of_output(work->invocation, group, "", stem, dot ? dot + 1 : "proto");
    return write_trace_file(work, index, path);
}

// AMD's are named by the pid, for ranks too. Where two nodes have used one pid, the rank follows.
static void write_databases(struct result_writer *work)
{
    const struct omni_invocation *invocation = work->invocation;
    bool uses_pid = omni_on(&invocation->settings, OMNI_USE_PID);
    SCOPED(strings_free) struct strings paths = {0};
    SCOPED_MEMORY uint32_t *places = NEW_ARRAY(uint32_t, work->run.groups.count),
                           *uses = NEW_ARRAY(uint32_t, work->run.groups.count + 1);
    VEC_EACH (group, work->run.groups) {
        SCOPED_MEMORY char *path = path_of_database(invocation, group, uses_pid ? "-%pid%" : "");
        uses[places[group - work->run.groups.items] = strings_add(&paths, path)]++;
    }
    bool is_shared = !uses_pid && paths.texts.count == 1;
    for (uint32_t index = 0; index < (is_shared ? 1 : work->run.groups.count); index++) {
        const struct omni_group *group = group_at(work, index);
        SCOPED_MEMORY char *path = is_shared || uses[places[index]] == 1
                                       ? text_copy(strings_text(&paths, places[index]))
                                       : path_of_database(invocation, group, "-%pid%-%nid%");
        announce(work, group, "rocpd", path);
        warn_if_failed(invocation,
                       omni_rocpd_write(path, &work->run, is_shared ? ALL_GROUPS : index));
    }
}

static struct error *write_report(struct result_writer *work, const struct omni_report *report,
                                  const char *stem)
{
    const struct omni_settings *settings = &work->invocation->settings;
    const struct omni_group *group = report->trees.items->group;
    if (omni_on(settings, OMNI_FILE_OUTPUT) &&
        (omni_on(settings, OMNI_JSON_OUTPUT) || omni_on(settings, OMNI_TREE_OUTPUT))) {
        SCOPED_JSON *root = json_object();
        omni_json_add_report(root, report);
        TRY(write_json(work, group, stem, root));
    }
    if (omni_on(settings, OMNI_FILE_OUTPUT) && omni_on(settings, OMNI_TEXT_OUTPUT)) {
        SCOPED_MEMORY char *path = path_of_output(work->invocation, group, "", stem, "txt");
        struct output output;
        announce(work, group, stem, path);
        TRY(output_open_with_folders(&output, path));
        omni_report_print(output.file, report);
        TRY(output_close(&output, NULL));
    }
    if (omni_on(settings, OMNI_COUT_OUTPUT))
        omni_report_print(stdout, report);
    fflush(stdout);
    return NULL;
}

// The earlier run had another pid, so any suffix will do where ours is not found.
static json_t *load_earlier(const struct omni_invocation *invocation,
                            const struct omni_group *group, const char *stem)
{
    const struct omni_settings *settings = &invocation->settings;
    SCOPED_MEMORY char *written =
                           text_format("%s/%s%s",
                                       omni_text(settings, *omni_text(settings, OMNI_INPUT_PATH)
                                                               ? OMNI_INPUT_PATH
                                                               : OMNI_OUTPUT_PATH),
                                       omni_text(settings, OMNI_INPUT_PREFIX), stem),
                       *start = path_expand(invocation, group, written),
                       *folder = path_folder(start),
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

static struct error *write_component(struct result_writer *work, const struct omni_profile *profile,
                                     const struct component *component, uint32_t group)
{
    SCOPED(omni_report_free) struct omni_report report;
    if (!omni_report_make(&report, profile, component, group))
        return NULL;
    bool compares = omni_on(&work->invocation->settings, OMNI_DIFF_OUTPUT);
    SCOPED_MEMORY char *stem = component_stem(component),
                       *difference = text_format("%s.diff", stem);
    SCOPED_JSON *earlier =
        compares ? load_earlier(work->invocation, report.trees.items->group, stem) : NULL;
    TRY(write_report(work, &report, stem));
    if (compares && omni_json_subtract(&report, earlier))
        return write_report(work, &report, difference);
    if (compares)
        omni_warn(work->invocation,
                  "%sDIFF_OUTPUT: INPUT_PATH has no JSON profile of %s to compare with",
                  work->invocation->settings.product->prefix, stem);
    return NULL;
}

static struct error *write_profiles(struct result_writer *work)
{
    const struct omni_settings *settings = &work->invocation->settings;
    SCOPED(omni_profile_free) struct omni_profile profile;
    omni_profile_make(&profile, &work->run);
    bool is_collapsed = omni_on(settings, OMNI_COLLAPSE_PROCESSES);
    for (uint32_t group = 0; group < (is_collapsed ? 1 : work->run.groups.count); group++)
        for (const struct component *component = components; component->ids; component++)
            TRY(write_component(work, &profile, component, is_collapsed ? ALL_GROUPS : group));
    SCOPED_JSON *functions = omni_json_functions(&profile);
    VEC_EACH (group, work->run.groups)
        if (omni_on(settings, OMNI_FILE_OUTPUT))
            TRY(write_json(work, group, "functions", functions));
    return NULL;
}

static struct error *write_coverage(struct result_writer *work)
{
    static const char *const shares[][2] = {{"code coverage", "total"},
                                            {"module coverage", "modules"},
                                            {"function coverage", "functions"}};
    const struct omni_group *group = work->run.groups.items;
    SCOPED_JSON *root = omni_json_coverage(&work->run);
    if (!root)
        return error_new("there is no coverage: no function was instrumented for it");
    const json_t *coverage =
        json_at(root, work->invocation->settings.product->data_key, "coverage", NULL);
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        omni_log(
            work->invocation, 0, "[%" PRIu64 "] %-18s:: %6.2f%%", group_id(group), shares[i][0],
            100 * json_number_value(json_at(coverage, "summary", "coverage", shares[i][1], NULL)));
    TRY(write_json(work, group, "coverage", root));
    SCOPED_MEMORY char *path = path_of_output(work->invocation, group, "", "coverage", "txt");
    struct output output;
    announce(work, group, "coverage", path);
    TRY(output_open_with_folders(&output, path));
    omni_coverage_print(output.file, coverage);
    return output_close(&output, NULL);
}

static struct error *write_unified_memory(struct result_writer *work, uint32_t index)
{
    const char *name = "unified_memory",
               *folder = omni_text(&work->invocation->settings, OMNI_UNIFIED_MEMORY_OUTPUT_PATH);
    const struct omni_group *group = group_at(work, index);
    SCOPED_JSON *report = omni_json_unified_memory(&work->run, index);
    SCOPED_MEMORY char *stem = text_format("%s%s%s", folder, *folder ? "/" : "", name),
                       *json_path = path_of_output(work->invocation, group, "", stem, "json"),
                       *path = path_of_output(work->invocation, group, "", stem, "txt");
    announce(work, group, name, json_path);
    TRY(write_json_file(json_path, report));
    struct output output;
    announce(work, group, name, path);
    TRY(output_open_with_folders(&output, path));
    omni_unified_memory_print(output.file, group->pid, report);
    return output_close(&output, NULL);
}

static struct error *write_experiments(struct result_writer *work)
{
    const struct omni_settings *settings = &work->invocation->settings;
    const struct omni_group *group = work->run.groups.items;
    SCOPED_MEMORY char *path = path_of_output(work->invocation, group, "causal",
                                              omni_text(settings, OMNI_CAUSAL_FILE), "json"),
                       *coz_path = path_of_output(work->invocation, group, "causal",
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
        omni_json_add_experiments(root, settings->product, capture);
    announce(work, group, "causal", path);
    TRY(write_json_file(path, root));
    announce(work, group, "causal", coz_path);
    struct export_request export = {.run = work->captures,
                                    .out = fopen(coz_path, appends ? "ae" : "we")};
    if (!export.out)
        return error_errno("cannot write %s", coz_path);
    struct error *error = export_coz(&export);
    return fclose(export.out) == 0 || error ? error : error_errno("cannot write %s", coz_path);
}

static void print_notes(const struct result_writer *work)
{
    VEC_EACH (capture, *work->captures) {
        const struct catalog *catalog = &capture->catalog;
        if (fact_value(catalog, FACT_LOST_EVENTS))
            omni_warn(work->invocation, "%" PRIu64 " events were lost",
                      fact_value(catalog, FACT_LOST_EVENTS));
        for (uint32_t id = 1; id < note_count(catalog); id++)
            if (!text_equal(catalog_text(catalog, note_at(catalog, id)->text),
                            NOTE_NOTHING_SELECTED))
                omni_warn(work->invocation, "%s",
                          catalog_text(catalog, note_at(catalog, id)->text));
    }
    const struct omni_settings *settings = &work->invocation->settings;
    bool has_selected = !*omni_text(settings, OMNI_SELECTED_REGIONS);
    VEC_EACH (part, work->run.parts)
        has_selected |= part->tracks[0].selected.count > 0;
    if (!has_selected)
        omni_warn(
            work->invocation,
            "%sSELECTED_REGIONS: no range of such a name was started with roctxRangeStart and "
            "stopped, so the files are empty; kymo export has the whole run",
            settings->product->prefix);
    VEC_EACH (group, work->run.groups)
        if (group->processes > 1 && !group->is_muted)
            omni_log(work->invocation, 0,
                     "[%" PRIu64 "] fork() called on PID %" PRIu64
                     "; its %u descendants are in its files",
                     group_id(group), group->pid, group->processes - 1);
}

static void write_all(struct result_writer *work)
{
    const struct omni_invocation *invocation = work->invocation;
    const struct omni_settings *settings = &invocation->settings;
    bool is_combined = omni_on(settings, OMNI_PERFETTO_COMBINE_TRACES);
    print_notes(work);
    if (omni_on(settings, OMNI_USE_ROCPD))
        write_databases(work);
    for (uint32_t group = 0;
         omni_on(settings, OMNI_TRACE) && group < (is_combined ? 1 : work->run.groups.count);
         group++)
        warn_if_failed(invocation, write_trace(work, is_combined ? ALL_GROUPS : group));
    SCOPED_MEMORY char *merged = path_of_output(invocation, NULL, "", "merged", "proto");
    if (omni_on(settings, OMNI_TRACE) && omni_on(settings, OMNI_MERGE_PERFETTO_FILES))
        warn_if_failed(invocation, write_trace_file(work, ALL_GROUPS, merged));
    if (omni_on(settings, OMNI_PROFILE))
        warn_if_failed(invocation, write_profiles(work));
    for (uint32_t group = 0;
         omni_on(settings, OMNI_USE_UNIFIED_MEMORY_PROFILING) && group < work->run.groups.count;
         group++)
        warn_if_failed(invocation, write_unified_memory(work, group));
    if (omni_on(settings, OMNI_USE_CODE_COVERAGE))
        warn_if_failed(invocation, write_coverage(work));
    if (omni_on(settings, OMNI_USE_CAUSAL))
        warn_if_failed(invocation, write_experiments(work));
    SCOPED_JSON *metadata = omni_json_metadata(&work->run, work->outputs),
                *outputs = json_deep_copy(work->outputs);
    json_object_set(json_at(metadata, settings->product->config_key, "metadata", NULL), "output",
                    outputs);
    VEC_EACH (group, work->run.groups)
        warn_if_failed(invocation, write_json(work, group, "metadata", metadata));
}

// Captures replace those of an earlier run, as the other files do. Causal ones add up instead.
static void move_captures(const struct omni_invocation *invocation, const struct omni_group *group,
                          const char *folder)
{
    SCOPED(text_vec_free) text_vec paths = folder_list(folder);
    bool is_causal = omni_on(&invocation->settings, OMNI_USE_CAUSAL);
    unsigned number = 0;
    VEC_EACH (path, paths) {
        SCOPED_MEMORY char *new_path = NULL;
        do {
            SCOPED_MEMORY char *stem =
                number++ ? text_format("capture%u", number) : text_copy("capture");
            free(EXCHANGE(new_path, path_of_output(invocation, group, is_causal ? "causal" : "",
                                                   stem, "kymo")));
        } while (is_causal && access(new_path, F_OK) == 0);
        if (rename(*path, new_path) < 0)
            omni_warn(invocation, "the capture stays at %s: %s", *path, strerror(errno));
    }
    rank_filter_remove_notes(folder);
    rmdir(folder);
}

void omni_results_move_captures(const struct omni_invocation *invocation, const char *folder)
{
    move_captures(invocation, NULL, folder);
}

static struct error *open_own(const struct omni_invocation *invocation, const char *folder,
                              capture_vec *captures)
{
    TRY(run_open(captures, folder));
    size_t kept = 0;
    VEC_EACH (capture, *captures) {
        if (fact_value(&capture->catalog, FACT_CALENDAR_NS) >= invocation->since_ns)
            captures->items[kept++] = *capture;
        else
            capture_close(capture);
    }
    captures->count = kept;
    clocks_align(captures);
    return NULL;
}

void omni_results_write(const struct omni_invocation *command, const char *folder)
{
    // This rank speaks for all the others too.
    struct omni_invocation telling = *command;
    telling.tells_results = true;
    telling.is_muted = false;
    const struct omni_invocation *invocation = &telling;
    SCOPED(run_close) capture_vec captures = {0};
    SCOPED_JSON *outputs = json_pack("{s[]s[]s[]}", "text", "json", "protobuf");

    if (warn_if_failed(invocation, open_own(invocation, folder, &captures)))
        return;
    const struct run opened = run_of(&captures);
    struct result_writer work = {.invocation = invocation, .captures = &opened, .outputs = outputs};
    omni_run_make(&work.run, &opened, &work.invocation->settings);
    bool is_whole = true, has_groups = work.run.groups.count;
    VEC_EACH (capture, captures)
        is_whole &= capture->complete;
    struct omni_group first = has_groups ? *work.run.groups.items : (struct omni_group){0};
    rank_filter_apply(invocation, folder, &work.run);
    if (work.run.groups.count)
        write_all(&work);
    if (!has_groups)
        omni_warn(invocation, "nothing was recorded");
    if (is_whole && has_groups && !invocation->shares_folder)
        move_captures(invocation, &first, folder);
    omni_run_free(&work.run);
}
