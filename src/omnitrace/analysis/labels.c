#include "omnitrace/analysis/labels.h"

#include <inttypes.h>

#include "base/files.h"
#include "omnitrace/settings/domains.h"

#define ALWAYS OMNI_ENABLED
#define NO_LIST OMNI_KEYS

// clang-format off
static const struct {
    const char *source, *prefix, *category;
    enum omni_key wanted, permitted, rejected;
} sources[] = {
    {"pthread", "pthread_create", "pthread", ALWAYS, NO_LIST, NO_LIST},
    {"pthread", "pthread_join", "pthread", OMNI_TRACE_THREAD_JOIN, NO_LIST, NO_LIST},
    {"pthread", "pthread_barrier_wait", "pthread", OMNI_TRACE_THREAD_BARRIERS, NO_LIST, NO_LIST},
    {"pthread", "pthread_mutex_", "pthread", OMNI_TRACE_THREAD_LOCKS, NO_LIST, NO_LIST},
    {"pthread", "pthread_rwlock_", "pthread", OMNI_TRACE_THREAD_RW_LOCKS, NO_LIST, NO_LIST},
    {"pthread", "pthread_spin_", "pthread", OMNI_TRACE_THREAD_SPIN_LOCKS, NO_LIST, NO_LIST},
    {"numa", "", "numa", ALWAYS, NO_LIST, NO_LIST},
    {SOURCE_MPI, "MPI_Init", "mpi", ALWAYS, NO_LIST, NO_LIST},
    {SOURCE_MPI, "MPI_Finalize", "mpi", ALWAYS, NO_LIST, NO_LIST},
    {SOURCE_MPI, "", "mpi", OMNI_USE_MPIP, OMNI_MPIP_PERMIT_LIST, OMNI_MPIP_REJECT_LIST},
    {SOURCE_UCX, "", "ucx", OMNI_USE_UCX, NO_LIST, NO_LIST},
    {SOURCE_SHMEM, "", "shmem", OMNI_USE_OPENSHMEM, NO_LIST, NO_LIST},
    {SOURCE_OPENMP, "", "ompt", OMNI_USE_OMPT, NO_LIST, NO_LIST},
    // Without USE_KOKKOSP there are none, unless the user has named the library as Kokkos's tool.
    {"kokkos", "", "kokkos", ALWAYS, NO_LIST, NO_LIST},
    {"python", "", "python", ALWAYS, NO_LIST, NO_LIST},
    {"nccl", "", "rccl", OMNI_USE_RCCLP, OMNI_RCCLP_PERMIT_LIST, OMNI_RCCLP_REJECT_LIST},
    {"hip", "", "rocm_hip", OMNI_ROCTRACER_HIP_API, NO_LIST, NO_LIST},
    {"hsa", "", "rocm_hsa", OMNI_ROCTRACER_HSA_API, OMNI_ROCTRACER_HSA_API_TYPES, NO_LIST},
    {SOURCE_MARKER, "", "rocm_roctx", OMNI_USE_ROCTX, NO_LIST, NO_LIST},
    {"gpu", "", "device_hip", OMNI_ROCTRACER_HIP_ACTIVITY, NO_LIST, NO_LIST},
    {"cuda", "", "cuda", OMNI_USE_ROCTRACER, NO_LIST, NO_LIST},
    {"opencl", "", "opencl", OMNI_USE_ROCTRACER, NO_LIST, NO_LIST},
};

// Omnitrace's names for OpenMP constructs. The first row whose prefix matches decides.
static const char *const constructs[][2] = {
    {"omp parallel", "ompt_parallel"}, {"omp for", "ompt_work_loop"}, {"omp sections", "ompt_work_sections"},
    {"omp single", "ompt_work_single_executor"}, {"omp workshare", "ompt_work_workshare"},
    {"omp distribute", "ompt_work_distribute"}, {"omp taskloop", "ompt_work_taskloop"}, {"omp masked", "ompt_master"},
    {"omp barrier", "ompt_sync_region_barrier_implicit"}, {"omp taskwait", "ompt_sync_region_taskwait"},
    {"omp taskgroup", "ompt_sync_region_taskgroup"}, {"omp reduction", "ompt_sync_region_reduction"},
    {"omp task", "ompt_task_schedule"}, {"omp flush", "ompt_flush"}, {"omp cancel", "ompt_cancel"},
};

// The successor's names for those. Again the first whose prefix matches decides.
static const char *const newer_constructs[][2] = {
    {"ompt_parallel", "omp_parallel"}, {"ompt_work", "omp_work"}, {"ompt_master", "omp_masked"},
    {"ompt_sync_region_reduction", "omp_reduction"}, {"ompt_sync_region", "omp_sync_region"},
    {"ompt_task_schedule", "omp_task_schedule"}, {"ompt_flush", "omp_flush"}, {"ompt_cancel", "omp_cancel"},
};

static const char *const newer_categories[][2] = {
    {"rocm_hip", "rocm_hip_api"}, {"rocm_hsa", "rocm_hsa_api"}, {"rocm_roctx", "rocm_marker_api"},
    {"rccl", "rocm_rccl_api"}, {"ompt", "rocm_ompt_api"}, {"device_busy", "device_busy_gfx"},
};
// clang-format on

const char *omni_newer_category(const char *category)
{
    for (size_t i = 0; i < COUNT_OF(newer_categories); i++)
        if (text_equal(category, newer_categories[i][0]))
            return newer_categories[i][1];
    return category;
}

const char *omni_newer_label(const char *category, const char *label)
{
    for (size_t i = 0; text_equal(category, "ompt") && i < COUNT_OF(newer_constructs); i++)
        if (text_after(label, newer_constructs[i][0]))
            return newer_constructs[i][1];
    return label;
}

static bool is_on_by_either_name(const struct omni_settings *settings, const char *one,
                                 const char *other)
{
    bool enables = *omni_text(settings, OMNI_ENABLE_CATEGORIES);
    const char *list =
        omni_text(settings, enables ? OMNI_ENABLE_CATEGORIES : OMNI_DISABLE_CATEGORIES);
    return enables == (omni_list_has(list, one) || omni_list_has(list, other));
}

bool omni_category_is_on(const struct omni_settings *settings, const char *category)
{
    // The successor has two categories for this one. omni_operation_is_on tells them apart.
    if (text_equal(category, "device_hip"))
        return is_on_by_either_name(settings, category, "rocm_kernel_dispatch") ||
               is_on_by_either_name(settings, category, "rocm_memory_copy");
    return is_on_by_either_name(settings, category, omni_newer_category(category));
}

bool omni_operation_is_on(const struct omni_settings *settings, uint64_t kind, const char *name)
{
    bool is_copy = kind == OPERATION_COPY;
    if (kind == OPERATION_RANGE)
        return true;
    SCOPED_MEMORY char *operation = text_format("MEMORY_COPY_%s", name);
    for (char *space = operation; (space = strchr(space, ' '));)
        *space = '_';
    return (!*omni_text(settings, OMNI_ROCM_DOMAINS) ||
            omni_domain_is_listed(settings, is_copy ? "memory_copy" : "kernel_dispatch")) &&
           is_on_by_either_name(settings, "device_hip",
                                is_copy ? "rocm_memory_copy" : "rocm_kernel_dispatch") &&
           (!is_copy || omni_operation_passes(settings, OMNI_ROCM_MEMORY_COPY_OPERATIONS,
                                              OMNI_ROCM_MEMORY_COPY_OPERATIONS_EXCLUDE, operation));
}

// The successor's filters on single calls.
static bool passes_filters(const struct omni_settings *settings, const char *category,
                           const char *label)
{
#define PASSES(domain)                                               \
    omni_operation_passes(settings, OMNI_ROCM_##domain##_OPERATIONS, \
                          OMNI_ROCM_##domain##_OPERATIONS_EXCLUDE,   \
                          omni_newer_label(category, label))
    if (text_equal(category, "rocm_hsa")) {
        bool has_core = omni_domain_is_listed(settings, "hsa_core_api"),
             has_amd = omni_domain_is_listed(settings, "hsa_amd_ext_api");
        return text_after(label, "hsa_amd_") ? (has_amd || !has_core) && PASSES(HSA_AMD_EXT_API)
                                             : (has_core || !has_amd) && PASSES(HSA_CORE_API);
    }
    return text_equal(category, "rocm_hip") ? PASSES(HIP_RUNTIME_API)
           : text_equal(category, "rccl")   ? PASSES(RCCL_API)
           : text_equal(category, "ompt")
               ? PASSES(OMPT)
               : !text_equal(category, "shmem") || omni_shmem_call_passes(settings, label);
}

// The length of a C++ name up to its parameter list, which is the last pair of parentheses unless
// more of the name follows it.
static int size_without_parameters(const char *name)
{
    const char *at = strrchr(name, ')');
    if (!at || strpbrk(at, ":}>"))
        return (int)strlen(name);
    for (int depth = 0; at > name; at--)
        if (!(depth += (*at == ')') - (*at == '(')))
            return (int)(at - name);
    return (int)strlen(name);
}

char *omni_label_function(const char *name, const char *file, uint64_t line, const char *wanted)
{
    int size = omni_list_has(wanted, "args") ? (int)strlen(name) : size_without_parameters(name);
    if (!*file || !(omni_list_has(wanted, "file") || omni_list_has(wanted, "line")))
        return text_format("%.*s", size, name);
    return omni_list_has(wanted, "line")
               ? text_format("%.*s [%s:%" PRIu64 "]", size, name, text_base_name(file), line)
               : text_format("%.*s [%s]", size, name, text_base_name(file));
}

// From "loop at FILE:FIRST-LAST in FUNCTION", or "loop at ADDRESS in FUNCTION".
static char *loop_label(const char *name, const char *wanted)
{
    const char *place = text_after(name, "loop at "), *in = place ? strstr(place, " in ") : NULL;
    if (!in)
        return text_copy(name);
    SCOPED_MEMORY char *file = text_copy_part(place, (size_t)(in - place)),
                       *function = omni_label_function(in + strlen(" in "), "", 0, wanted);
    char *lines = strrchr(file, ':'), *end;
    if (!lines)
        return text_format("%s [loop#%s]", function, file);
    *lines++ = '\0';
    uint64_t first = strtoull(lines, &end, 10);
    SCOPED_MEMORY char *ranged =
        *end ? text_format("%s [{%" PRIu64 "}-{%s}]", function, first, end + 1)
             : text_format("%s [{%" PRIu64 "}]", function, first);
    return omni_label_function(ranged, file, first,
                               omni_list_has(wanted, "line")   ? "args line"
                               : omni_list_has(wanted, "file") ? "args file"
                                                               : "args");
}

static char *source_label(const struct omni_settings *settings, const char *category,
                          const char *name)
{
    for (size_t i = 0; text_equal(category, "ompt") && i < COUNT_OF(constructs); i++)
        if (text_after(name, constructs[i][0]))
            return text_copy(constructs[i][1]);
    if (!text_equal(category, "kokkos"))
        return text_copy(name);
    double longest = omni_number(settings, OMNI_KOKKOSP_NAME_LENGTH_MAX);
    if ((longest > 0 && (double)strcspn(name, "[") > longest + 1) ||
        (text_ends_with(name, "[deep_copy]") && !omni_on(settings, OMNI_KOKKOSP_DEEP_COPY)))
        return NULL;
    const char *prefix = omni_text(settings, OMNI_KOKKOSP_PREFIX);
    return text_format("%s%s%s", prefix, *prefix ? " " : "", name);
}

static const char *list_at(const struct omni_settings *settings, enum omni_key key)
{
    return key == NO_LIST ? "" : omni_text(settings, key);
}

static struct omni_label label_of_source(const struct omni_settings *settings, const char *source,
                                         const char *name)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (!text_equal(source, sources[i].source) || !text_after(name, sources[i].prefix))
            continue;
        const char *permitted = list_at(settings, sources[i].permitted);
        bool is_shown = omni_on(settings, sources[i].wanted) &&
                        (!*permitted || omni_list_has(permitted, name)) &&
                        !omni_list_has(list_at(settings, sources[i].rejected), name);
        char *text = is_shown ? source_label(settings, sources[i].category, name) : NULL;
        if (text && !passes_filters(settings, sources[i].category, text))
            free(EXCHANGE(text, NULL));
        return (struct omni_label){.text = text, .category = sources[i].category};
    }
    return (struct omni_label){.text = NULL, .category = ""};
}

struct omni_label omni_label_of(const struct omni_settings *settings, const struct catalog *catalog,
                                uint64_t function)
{
    const struct function_item *item = function_at(catalog, function);
    const char *name = catalog_text(catalog, item->name),
               *wanted = omni_text(settings, OMNI_REGION_LABELS);
    if (item->source)
        return label_of_source(
            settings, item->kind == FUNCTION_WAIT ? "" : catalog_text(catalog, item->source), name);
    if (item->kind == FUNCTION_LOOP)
        return (struct omni_label){.text = loop_label(name, wanted), .category = "host"};
    if (item->kind != FUNCTION_CODE)
        return (struct omni_label){.text = text_copy(name),
                                   .category = item->kind == FUNCTION_PROGRESS ? "causal" : "user"};
    // The root region stands for these.
    bool is_root = text_equal(name, "main") || text_equal(name, "_start");
    return (struct omni_label){
        .text = is_root ? NULL
                        : omni_label_function(name, catalog_text(catalog, item->file), item->line,
                                              wanted),
        .category = "host"};
}
