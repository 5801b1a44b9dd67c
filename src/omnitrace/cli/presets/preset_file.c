#include "omnitrace/cli/presets/preset_file.h"

#include "omnitrace/cli/config.h"
#include "omnitrace/export/documents.h"
#include "omnitrace/export/files.h"
#include "settings/config_text.h"

#define GATE ".enabled"

// A field is {"value": ...} or {"enabled": ...}. One whose path ends in .enabled is a plain switch,
// and a list has such a field for each word.
// clang-format off
#define AT(path, key) {path, OMNI_##key, false}
#define LIST_AT(path, key) {path, OMNI_##key, true}
static const struct field {
    const char *path;
    enum omni_key key;
    bool is_list;
} fields[] = {
    AT("tracing.enabled", TRACE), AT("tracing.legacy", TRACE_LEGACY), AT("tracing.region", SELECTED_REGIONS),
    AT("tracing.buffer_size_kb", PERFETTO_BUFFER_SIZE_KB), AT("tracing.fill_policy", PERFETTO_FILL_POLICY),
    AT("tracing.backend", PERFETTO_BACKEND), AT("tracing.flush_period_ms", PERFETTO_FLUSH_PERIOD_MS),
    AT("profiling.enabled", PROFILE), AT("profiling.flat_profile", FLAT_PROFILE),
    AT("sampling.enabled", USE_SAMPLING), AT("sampling.timer", SAMPLING_TIMER), AT("sampling.frequency_hz", SAMPLING_FREQ),
    AT("sampling.delay_sec", SAMPLING_DELAY), AT("sampling.duration_sec", SAMPLING_DURATION),
    AT("sampling.cpus", SAMPLING_CPUS), AT("sampling.gpus", SAMPLING_GPUS), AT("sampling.ainics", SAMPLING_AINICS),
    AT("sampling.overflow_event", SAMPLING_OVERFLOW_EVENT),
    AT("domains.gpu.enabled", USE_ROCM_SMI), LIST_AT("domains.gpu.metrics", ROCM_SMI_METRICS),
    AT("domains.gpu.sampling_rate_hz", AMD_SMI_FREQ), AT("domains.gpu.process_sampling", USE_PROCESS_SAMPLING),
    AT("domains.gpu.process_sampling_freq", PROCESS_SAMPLING_FREQ), AT("domains.gpu.ainic", USE_AINIC),
    AT("domains.gpu.process_sampling_duration", PROCESS_SAMPLING_DURATION),
    AT("domains.gpu.unified_memory_profiling", USE_UNIFIED_MEMORY_PROFILING),
    AT("domains.rocm.enabled", USE_ROCM), LIST_AT("domains.rocm.api_domains", ROCM_DOMAINS),
    AT("domains.rocm.group_by_queue", ROCM_GROUP_BY_QUEUE),
    AT("domains.cpu.cpu_freq_enabled", CPU_FREQ_ENABLED), AT("domains.cpu.enabled", CPU_FREQ_ENABLED),
    LIST_AT("domains.cpu.metrics", CPU_METRICS),
    AT("domains.parallel.runtimes.mpi", USE_MPIP), AT("domains.parallel.runtimes.openmp", USE_OMPT),
    AT("domains.parallel.runtimes.kokkos", USE_KOKKOSP), AT("domains.parallel.runtimes.rccl", USE_RCCLP),
    AT("domains.parallel.runtimes.shmem", USE_OPENSHMEM), AT("domains.parallel.runtimes.ucx", USE_UCX),
    AT("output.path", OUTPUT_PATH), AT("output.time_output", TIME_OUTPUT), AT("output.file_output", FILE_OUTPUT),
    AT("output.rocpd_output", USE_ROCPD), AT("output.use_pid", USE_PID),
    AT("output.unified_memory_output_path", UNIFIED_MEMORY_OUTPUT_PATH),
    AT("hardware_counters.rocm_events", ROCM_EVENTS), AT("hardware_counters.papi_events", PAPI_EVENTS),
    AT("hardware_counters.papi_multiplexing", PAPI_MULTIPLEXING), AT("hardware_counters.gpu_perf_counters", GPU_PERF_COUNTERS),
    AT("hardware_counters.spm.events", ROCM_SPM_EVENTS), AT("hardware_counters.spm.sample_interval", ROCM_SPM_SAMPLE_INTERVAL),
    AT("causal.enabled", USE_CAUSAL), AT("causal.mode", CAUSAL_MODE), AT("causal.backend", CAUSAL_BACKEND),
    AT("causal.binary_scope", CAUSAL_BINARY_SCOPE), AT("causal.binary_exclude", CAUSAL_BINARY_EXCLUDE),
    AT("causal.function_scope", CAUSAL_FUNCTION_SCOPE), AT("causal.function_exclude", CAUSAL_FUNCTION_EXCLUDE),
    AT("causal.source_scope", CAUSAL_SOURCE_SCOPE), AT("causal.source_exclude", CAUSAL_SOURCE_EXCLUDE),
    AT("causal.end_to_end", CAUSAL_END_TO_END), AT("causal.delay_sec", CAUSAL_DELAY),
    AT("causal.duration_sec", CAUSAL_DURATION), AT("causal.random_seed", CAUSAL_RANDOM_SEED),
    AT("advanced.cpu_affinity", CPU_AFFINITY), AT("advanced.collapse_threads", COLLAPSE_THREADS),
    AT("advanced.max_depth", MAX_DEPTH), AT("advanced.verbose", VERBOSE), AT("advanced.debug", DEBUG),
    AT("advanced.trace_delay_sec", TRACE_DELAY), AT("advanced.trace_duration_sec", TRACE_DURATION),
    AT("advanced.trace_periods", TRACE_PERIODS), AT("advanced.trace_period_clock_id", TRACE_PERIOD_CLOCK_ID),
    AT("advanced.timemory_components", TIMEMORY_COMPONENTS), AT("advanced.network_interface", NETWORK_INTERFACE),
};
// clang-format on

struct reading {
    struct preset *preset;
    struct omni_invocation *invocation;
    const char *file;
};

static bool spell(const json_t *json, struct buffer *out)
{
    size_t index;
    json_t *item;
    json_array_foreach(json, index, item)
    {
        buffer_print(out, "%s", index ? "," : "");
        if (json_is_array(item) || !spell(item, out))
            return false;
    }
    if (json_is_array(json))
        return true;
    if (!json || json_is_object(json) || json_is_null(json))
        return false;
    SCOPED_MEMORY char *text = json_is_string(json)
                                   ? text_copy(json_string_value(json))
                                   : json_dumps(json, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    buffer_print(out, "%s", text);
    return true;
}

static const json_t *content_of(const json_t *field)
{
    return !json_is_object(field)          ? field
           : json_at(field, "value", NULL) ? json_at(field, "value", NULL)
                                           : json_at(field, "enabled", NULL);
}

static struct error *read_field(struct reading *work, const struct field *field, json_t *json)
{
    SCOPED_BUFFER(value);
    const char *word;
    json_t *member;
    if (field->is_list && json_is_object(json)) {
        json_object_foreach(json, word, member)
        {
            if (!json_is_boolean(content_of(member)))
                return error_usage("%.60s needs an \"enabled\" that is true or false", word);
            if (json_is_true(content_of(member)))
                buffer_print(&value, "%s%s", value.count ? "," : "", word);
        }
        if (!value.count)
            return NULL;
    } else if (omni_table[field->key].type == OMNI_TYPE_BOOL &&
               !json_is_boolean(content_of(json))) {
        return error_usage("it must be true or false");
    } else if (!spell(content_of(json), &value)) {
        return error_usage("it needs a \"value\" that is a text, a number or a list");
    }
    return config_assign(&work->preset->settings, field->key, buffer_text(&value));
}

// Members that only describe, and two switches that stand for no setting.
static bool is_remark(const char *path, const char *name)
{
    return omni_list_has("metadata $schema description", name) ||
           omni_list_has("domains.parallel" GATE " hardware_counters" GATE, path);
}

static struct error *read_section(struct reading *work, const char *section, json_t *json)
{
    const char *name;
    json_t *member;
    json_object_foreach(json, name, member)
    {
        SCOPED_MEMORY char *path = text_format("%s%s", section, name),
                           *below = text_format("%s.", path);
        const struct field *found = NULL;
        bool is_section = false;
        for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
            found = text_equal(field->path, path) ? field : found;
            is_section |= text_after(field->path, below) != NULL;
        }
        if (found)
            TRY(error_wrap(read_field(work, found, member), "%s: %s", work->file, path));
        else if (is_section && !json_is_object(member))
            return error_usage("%s: %s must be an object", work->file, path);
        else if (is_section)
            TRY(read_section(work, below, member));
        else if (!is_remark(path, name))
            omni_warn(work->invocation, "%s: %.80s is no part of a preset, and is ignored",
                      work->file, path);
    }
    return NULL;
}

static void apply_gates(struct omni_settings *settings, const json_t *root)
{
    if (json_is_false(json_at(root, "hardware_counters", "enabled", NULL))) {
        omni_set(settings, OMNI_ROCM_EVENTS, NULL);
        omni_set(settings, OMNI_PAPI_EVENTS, NULL);
    }
    if (json_is_true(json_at(root, "domains", "gpu", "enabled", NULL)) ||
        json_is_true(json_at(root, "domains", "cpu", "enabled", NULL)))
        omni_set_default(settings, OMNI_USE_PROCESS_SAMPLING, "true");
    if (json_is_true(json_at(root, "domains", "rocm", "enabled", NULL)))
        omni_set_default(settings, OMNI_TRACE, "true");
}

static char *about(const json_t *root, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_at(root, "metadata", key, NULL));
    return text_copy(text ? text : otherwise);
}

struct error *preset_file_read(struct preset *preset, struct omni_invocation *invocation,
                               const char *path)
{
    SCOPED_MEMORY char *text = NULL;
    TRY(config_text_read(path, &text));
    json_error_t failure;
    SCOPED_JSON *root = json_loads(text, JSON_REJECT_DUPLICATES, &failure);
    if (!root)
        return error_usage("%s:%d: %s", path, failure.line, failure.text);
    if (!json_is_object(root))
        return error_usage("%s:1: a preset is an object, with sections such as \"sampling\"", path);
    if (json_at(root, invocation->settings.product->config_key, NULL))
        return error_usage("%s is a config file, which goes to --config", path);
    preset->category = about(root, "category", "custom");
    preset->description = about(root, "description", "");
    TRY(read_section(&(struct reading){.preset = preset, .invocation = invocation, .file = path},
                     "", root));
    apply_gates(&preset->settings, root);
    return NULL;
}

// Takes the value's reference.
static void put_at(json_t *root, const char *path, json_t *value)
{
    SCOPED(text_vec_free) text_vec names = omni_split(path, ".");
    for (size_t i = 0; i + 1 < names.count; root = json_object_get(root, names.items[i++]))
        if (!json_object_get(root, names.items[i]))
            json_object_set_new(root, names.items[i], json_object());
    json_object_set_new(root, VEC_LAST(names), value);
}

static json_t *json_of_field(const struct omni_settings *settings, const struct field *field)
{
    if (field->is_list) {
        json_t *list = json_object();
        SCOPED(text_vec_free)
        text_vec words = omni_split(omni_text(settings, field->key), OMNI_NAME_SEPARATORS);
        VEC_EACH (word, words)
            json_object_set_new(list, *word, json_pack("{sb}", "enabled", true));
        return list;
    }
    SCOPED_JSON *setting = omni_json_setting(settings, field->key);
    json_t *value = json_at(setting, "value", NULL);
    // AMD's reader wants whole numbers in several fields.
    double number = json_real_value(value);
    if (json_is_real(value) && number == (double)(json_int_t)number)
        return json_pack("{sI}", "value", (json_int_t)number);
    return text_ends_with(field->path, GATE)
               ? json_incref(value)
               : json_pack("{sO}", json_is_boolean(value) ? "enabled" : "value", value);
}

// AMD's reader skips the rest of these sections unless they are switched on.
static void open_gates(json_t *root, const struct omni_settings *settings)
{
    json_t *gpu = json_at(root, "domains", "gpu", NULL),
           *cpu = json_at(root, "domains", "cpu", NULL);
    if (json_at(root, "hardware_counters", NULL))
        put_at(root, "hardware_counters" GATE, json_true());
    if (gpu && !json_at(gpu, "enabled", NULL) && omni_on(settings, OMNI_USE_PROCESS_SAMPLING))
        json_object_set_new(gpu, "enabled", json_true());
    if (json_at(cpu, "metrics", NULL) && !json_at(cpu, "cpu_freq_enabled", NULL))
        json_object_set_new(cpu, "enabled", json_true());
}

struct error *preset_file_write(const struct omni_invocation *invocation, const char *name,
                                const char *path)
{
    const struct omni_settings *settings = &invocation->settings;
    SCOPED_JSON *root = json_pack("{s{soss}}", "metadata", "name", json_text(name), "description",
                                  "settings that --export-config has saved");
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        const struct field *field = fields;
        while (field < fields + COUNT_OF(fields) && field->key != key)
            field++;
        if (field < fields + COUNT_OF(fields) && settings->values[key])
            put_at(root, field->path, json_of_field(settings, field));
        else if (!omni_is_default(settings, key) && key != OMNI_CONFIG_FILE &&
                 key != OMNI_PRESET_DIR && key != OMNI_NEWEST_DEFAULTS)
            omni_warn(invocation, "a preset has no place for %s%s; a config file has",
                      settings->product->prefix, omni_name(settings, key));
    }
    open_gates(root, settings);
    return write_json_file(path, root);
}
