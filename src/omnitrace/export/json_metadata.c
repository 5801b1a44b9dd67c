// metadata.json: the machine, the settings, the files that were written and the environment.
#include <ctype.h>
#include <fnmatch.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/secrets.h"
#include "omnitrace/export/documents.h"

static json_t *value_of(enum omni_type type, const char *text)
{
    return type == OMNI_TYPE_BOOL   ? json_boolean(omni_truth(text))
           : type == OMNI_TYPE_INT  ? json_integer(strtoll(text, NULL, 10))
           : type == OMNI_TYPE_REAL ? json_real(strtod(text, NULL))
                                    : json_text(text);
}

static json_t *words_of(const char *list)
{
    json_t *array = json_array();
    SCOPED(text_vec_free) text_vec words = omni_split(list, " ");
    VEC_EACH (word, words)
        json_array_append_new(array, json_text(*word));
    return array;
}

json_t *omni_json_setting(const struct omni_settings *settings, enum omni_key key)
{
    static const char *const types[] = {"bool", "int", "double", "string", "string"};
    const struct omni_setting *setting = &omni_table[key];
    SCOPED_MEMORY char *variable =
                           text_format("%s%s", settings->product->prefix, omni_name(settings, key)),
                       *name = text_copy(omni_name(settings, key)),
                       *flag = text_format("--%s", name);
    for (size_t i = 0; name[i]; i++) {
        name[i] = (char)tolower(name[i]);
        flag[i + 2] = (char)(name[i] == '_' ? '-' : name[i]);
    }
    return json_pack("{sssssssisis[s]sosssoso}", "name", name, "environ", variable, "description",
                     setting->description, "count", -1, "max_count", 1, "cmdline", flag,
                     "categories", words_of(setting->categories), "data_type", types[setting->type],
                     "initial", value_of(setting->type, omni_default(settings, key)), "value",
                     value_of(setting->type, omni_text(settings, key)));
}

static char *processor_field(const char *listing, const char *name)
{
    const char *line = listing ? strstr(listing, name) : NULL,
               *colon = line ? strstr(line, ": ") : NULL;
    return colon ? text_copy_part(colon + 2, strcspn(colon + 2, "\n")) : text_copy("");
}

static void describe_machine(json_t *info)
{
    SCOPED_BUFFER(scratch);
    const char *listing = file_text(&scratch, "/proc/cpuinfo");
    SCOPED_MEMORY char *model = processor_field(listing, "model name"),
                       *vendor = processor_field(listing, "vendor_id"),
                       *megahertz = processor_field(listing, "cpu MHz"),
                       *features = processor_field(listing, "flags"),
                       *cores = processor_field(listing, "cpu cores");
    json_object_update_new(
        info, json_pack("{sososososIsIsIsIsI}", "CPU_MODEL", json_text(model), "CPU_VENDOR",
                        json_text(vendor), "CPU_FEATURES", words_of(features), "CPU_FREQUENCY",
                        value_of(OMNI_TYPE_INT, megahertz), "HW_PHYSICAL_CPU",
                        (json_int_t)strtoll(cores, NULL, 10), "HW_CONCURRENCY",
                        (json_int_t)sysconf(_SC_NPROCESSORS_ONLN), "HW_L1_CACHE_SIZE",
                        (json_int_t)sysconf(_SC_LEVEL1_DCACHE_SIZE), "HW_L2_CACHE_SIZE",
                        (json_int_t)sysconf(_SC_LEVEL2_CACHE_SIZE), "HW_L3_CACHE_SIZE",
                        (json_int_t)sysconf(_SC_LEVEL3_CACHE_SIZE)));
}

static json_t *info_of(const struct omni_run *run)
{
    const struct catalog *catalog = &run->parts.items->capture->catalog;
    static const char *const variables[] = {"PWD", "USER", "HOME", "SHELL"}, *const parts[] = {
                                                                                 "MAJOR", "MINOR",
                                                                                 "PATCH"};
    const char *numbers = run->settings->product->version, *const version[][2] = {
                                                               {"VERSION", numbers},
                                                               {"GIT_REVISION",
                                                                "kymo " KYMO_VERSION}};
    char date[16], clock[16];
    time_t start = (time_t)(fact_value(catalog, FACT_CALENDAR_NS) / NS_PER_S);
    strftime(date, sizeof date, "%D", localtime(&start));
    strftime(clock, sizeof clock, "%H:%M", localtime(&start));
    json_t *files = json_array(),
           *info = json_pack("{sssssos[]}", "LAUNCH_DATE", date, "LAUNCH_TIME", clock,
                             "memory_maps_files", files, "memory_maps");
    for (uint32_t id = 1; id < module_count(catalog); id++)
        json_array_append_new(files,
                              json_text(catalog_text(catalog, module_at(catalog, id)->path)));
    for (size_t i = 0; i < COUNT_OF(version) + COUNT_OF(parts); i++) {
        bool is_part = i >= COUNT_OF(version);
        SCOPED_MEMORY char *key =
            text_format("%s%s%s", run->settings->product->prefix, is_part ? "VERSION_" : "",
                        is_part ? parts[i - COUNT_OF(version)] : version[i][0]);
        json_object_set_new(info, key,
                            is_part ? json_integer((json_int_t)text_take_number(&numbers))
                                    : json_text(version[i][1]));
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        json_object_set_new(info, variables[i],
                            json_text(getenv(variables[i]) ? getenv(variables[i]) : ""));
    describe_machine(info);
    return info;
}

// Only variables that bear on how a program is found, placed and tuned are written. An allow list
// is used because no list of secret ones could be complete.
static bool is_useful(const char *variable)
{
    static const char *const patterns[] = {
        "@(PATH|HOME|USER|LOGNAME|SHELL|HOSTNAME|LANG|TZ|TERM|TMPDIR|LC_*)",
        "@(LD_*|GLIBC_TUNABLES|MALLOC_*|LOADEDMODULES|MODULEPATH|SPACK_ENV|VIRTUAL_ENV)",
        "@(CONDA_PREFIX|CONDA_DEFAULT_ENV|PYTHON*|OMNITRACE_*|ROCPROFSYS_*|TIMEMORY_*|PAPI_*)",
        "@(OMP|KMP|GOMP|MKL|OPENBLAS|BLIS|DNNL|ONEDNN|TBB|KOKKOS|HWLOC)_*",
        "@(CUDA|NVIDIA|NCCL|RCCL|HIP|HSA|ROCM|ROCR|GPU|ZE|OCL|PYTORCH|TORCH|XLA|GLOO)_*",
        "@(OMPI_COMM_WORLD|OMPI_MCA|I_MPI|MPICH|MPIR_CVAR|MV2|UCX|FI|PSM2)_*",
        "@(PMI_RANK|PMI_SIZE|PMIX_RANK|RANK|LOCAL_RANK|WORLD_SIZE|MASTER_ADDR|MASTER_PORT)",
        "@(SLURM_*|PBS_@(JOB*|QUEUE|NODE*)|LSB_@(JOBID|QUEUE|HOSTS)|FLUX_@(JOB|TASK)_*)",
    };
    if (strcmp(variable, "PWD") == 0)
        return true;
    // The second is Open MPI's key for its network.
    if (secrets_go_by(variable) || strstr(variable, "precondition_transports"))
        return false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], variable, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

static json_t *useful_environment(void)
{
    json_t *environment = json_array();
    for (char **entry = environ; *entry; entry++) {
        SCOPED_MEMORY char *name = text_copy_part(*entry, strcspn(*entry, "="));
        const char *value = *entry + strlen(name);
        if (!*value++ || !is_useful(name))
            continue;
        SCOPED_MEMORY char *shown = secrets_hide_text(value);
        json_array_append_new(
            environment, json_pack("{soso}", "key", json_text(name), "value", json_text(shown)));
    }
    return environment;
}

json_t *omni_json_metadata(const struct omni_run *run, json_t *outputs)
{
    json_t *settings = json_object();
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        json_t *setting =
            omni_is_listed(run->settings, key) ? omni_json_setting(run->settings, key) : NULL;
        json_object_set_new(settings, json_string_value(json_at(setting, "environ", NULL)),
                            setting);
    }
    return json_pack("{s{s{sososOso}}}", run->settings->product->config_key, "metadata", "info",
                     info_of(run), "settings", settings, "output", outputs, "environment",
                     useful_environment());
}
