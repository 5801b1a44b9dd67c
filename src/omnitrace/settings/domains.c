#include "omnitrace/settings/domains.h"

#include <fnmatch.h>
#include <regex.h>
#include <strings.h>

#include "bare/text.h"
#include "base/spelling.h"

#define PATTERN_SEPARATORS " ,;:\n\t"
#define USUAL_SHMEM_KINDS "init sync rma collective reduction"

// clang-format off
const struct omni_term omni_domains[] = {
    {"hip_api", "", "the same as hip_runtime_api"},
    {"hip_runtime_api", "hip hip_runtime hip_runtime_api_ext", "HIP's calls, such as hipMemcpy"},
    {"hsa_api", "hsa", "hsa_core_api and hsa_amd_ext_api"},
    {"hsa_core_api", "", "HSA's standard calls, such as hsa_queue_create"},
    {"hsa_amd_ext_api", "", "the calls that begin with hsa_amd"},
    {"kernel_dispatch", "kernel kernels", "kernels, of any GPU runtime"},
    {"marker_api", "marker roctx marker_core_range_api", "the ranges and marks of ROCTx and NVTX"},
    {"memory_allocation", "", "in rocpd, what the calls of hip_runtime_api allocate and free"},
    {"memory_copy", "memory mem", "copies, such as MEMORY_COPY_HOST_TO_DEVICE"},
    {"ompt", "", "OpenMP constructs, such as omp_parallel"},
    {"rccl_api", "rccl", "the calls of RCCL and NCCL, such as ncclAllReduce"},
    {"hip_compiler_api", "hip_compiler hip_compiler_api_ext"}, {"hip_stream", ""}, {"hipfile_api", "hipfile"},
    {"hsa_finalize_ext_api", ""}, {"hsa_image_ext_api", ""}, {"kfd_events", ""}, {"kfd_event_dropped_events", ""},
    {"kfd_event_page_fault", ""}, {"kfd_event_page_migrate", ""}, {"kfd_event_queue", ""},
    {"kfd_event_unmap_from_gpu", ""}, {"kfd_page_fault", ""}, {"kfd_page_migrate", ""}, {"kfd_queue", ""},
    {"page_migration", ""}, {"rocdecode_api", "rocdecode_api_ext"}, {"rocjpeg_api", ""},
    {"rocshmem_api", "rocshmem"}, {"runtime_initialization", ""}, {"scratch_memory", "scratch"},
    {0},
};

const struct omni_term omni_sensors[] = {
    {"all", "on", "every sensor"}, {"none", "off", "no sensor"},
    {"busy", "usage utilization", "how busy the cores and the memory are"},
    {"temp", "temperature", "the temperature"}, {"power", "", "the power"}, {"mem_usage", "memory", "memory in use"},
    {"gfx_clock", "", "the cores' clock"}, {"mem_clock", "", "the memory's clock"},
    {"jpeg_activity", ""}, {"vcn_activity", ""}, {"pcie", ""}, {"xgmi", ""}, {"sdma_usage", ""},
    {0},
};

// The first that matches decides.
static const char *const shmem_kinds[][2] = {
    {"@(start_pes|shmem_@(init*|finalize|global_exit|my_pe|n_pes|num_pes))", "init"},
    {"*@(alloc*|free|align)", "memory"},
    {"*_@(to_all|reduce)", "reduction"},
    {"*_@(broadcast|collect|fcollect|alltoall)*", "collective"},
    {"*_@(quiet|fence|barrier|sync|wait|test|set_lock|clear_lock)*", "sync"},
    {"*_@(atomic_*|set|fetch|swap|cswap|add|fadd|inc|finc)", "atomics"},
    {"*", "rma"},
};
// clang-format on

const struct omni_term *omni_term_find(const struct omni_term *terms, const char *name)
{
    for (; terms->name; terms++)
        if (strcasecmp(terms->name, name) == 0 || omni_list_has(terms->other_names, name))
            return terms;
    return NULL;
}

struct error *omni_terms_check(const struct omni_term *terms, const char *list)
{
    SCOPED(text_vec_free) text_vec words = omni_split(list, OMNI_NAME_SEPARATORS);
    VEC_EACH (word, words) {
        if (omni_term_find(terms, *word))
            continue;
        struct nearest nearest = {.typed = *word};
        for (const struct omni_term *term = terms; term->name; term++)
            nearest_consider(&nearest, term->name);
        return error_unknown(terms == omni_domains ? "domain" : "sensor", &nearest,
                             terms == omni_domains ? "rocprof-sys-avail --list-domains lists them"
                                                   : "rocprof-sys-avail --description lists them");
    }
    return NULL;
}

bool omni_terms_have(const struct omni_term *terms, const char *list, const char *name)
{
    SCOPED(text_vec_free) text_vec words = omni_split(list, OMNI_NAME_SEPARATORS);
    VEC_EACH (word, words) {
        const struct omni_term *term = omni_term_find(terms, *word);
        if (term && text_equal(term->name, name))
            return true;
    }
    return false;
}

bool omni_domain_is_listed(const struct omni_settings *settings, const char *domain)
{
    const char *list = omni_text(settings, OMNI_ROCM_DOMAINS),
               *whole = text_after(domain, "hip_")   ? "hip_api"
                        : text_after(domain, "hsa_") ? "hsa_api"
                                                     : domain;
    return omni_terms_have(omni_domains, list, domain) ||
           omni_terms_have(omni_domains, list, whole);
}

// Without a name, whether all are patterns.
static bool matches_any(const char *list, const char *name)
{
    SCOPED(text_vec_free) text_vec sources = omni_split(list, PATTERN_SEPARATORS);
    bool matches = !name;
    VEC_EACH (source, sources) {
        regex_t pattern;
        if (regcomp(&pattern, *source, REG_EXTENDED | REG_NOSUB | REG_ICASE) != 0)
            return false;
        matches = matches || regexec(&pattern, name, 0, NULL, 0) == 0;
        regfree(&pattern);
    }
    return matches;
}

bool omni_operation_passes(const struct omni_settings *settings, enum omni_key included,
                           enum omni_key excluded, const char *name)
{
    return (!*omni_text(settings, included) || matches_any(omni_text(settings, included), name)) &&
           !matches_any(omni_text(settings, excluded), name);
}

struct error *omni_operations_check(const char *list)
{
    return matches_any(list, NULL)
               ? NULL
               : error_usage("'%.60s' is not a list of regular expressions", list);
}

bool omni_shmem_call_passes(const struct omni_settings *settings, const char *name)
{
    size_t row = 0;
    while (fnmatch(shmem_kinds[row][0], name, FNM_EXTMATCH) != 0)
        row++;
    const char *kind = shmem_kinds[row][1], *written = omni_text(settings, OMNI_SHMEM_PERMIT_LIST),
               *permitted = *written ? written : USUAL_SHMEM_KINDS,
               *rejected = omni_text(settings, OMNI_SHMEM_REJECT_LIST);
    return (omni_list_has(permitted, "all") || omni_list_has(permitted, kind) ||
            omni_list_has(permitted, name)) &&
           !omni_list_has(rejected, kind) && !omni_list_has(rejected, name);
}
