#include "omnitrace/cli/implications.h"

#include "omnitrace/export/unified_memory.h"
#include "omnitrace/settings/components.h"
#include "omnitrace/settings/domains.h"

static void warn_of_terms(const struct omni_invocation *invocation, enum omni_key key,
                          const struct omni_term *terms)
{
    const struct omni_settings *settings = &invocation->settings;
    SCOPED(text_vec_free)
    text_vec words = omni_split(omni_text(settings, key), OMNI_NAME_SEPARATORS), missing = {0};
    VEC_EACH (word, words)
        if (!omni_term_find(terms, *word) || !omni_term_find(terms, *word)->description)
            VEC_PUSH(missing, text_copy(*word));
    SCOPED_MEMORY char *list = words_joined(&missing, ", ");
    if (missing.count && !omni_is_default(settings, key))
        omni_warn(invocation, "%s%s: kymo does not record %s", settings->product->prefix,
                  omni_name(settings, key), list);
}

static void warn_of_settings(const struct omni_invocation *invocation)
{
    const struct omni_settings *settings = &invocation->settings;
    for (enum omni_key key = 0; key < OMNI_KEYS; key++) {
        const struct omni_setting *setting = &omni_table[key];
        if (omni_is_default(settings, key))
            continue;
        if (omni_list_has(setting->categories, "lacking"))
            omni_warn(invocation, "%s%s has no effect: %s", settings->product->prefix,
                      setting->name, setting->description);
        else if (omni_list_has(setting->categories, "ignored") && key != OMNI_DEBUG)
            omni_log_needless(invocation, setting->name);
    }
}

static bool polls_interfaces(const struct omni_settings *settings)
{
    return omni_on(settings, OMNI_USE_AINIC) || (*omni_text(settings, OMNI_SAMPLING_AINICS) &&
                                                 !omni_is_default(settings, OMNI_SAMPLING_AINICS));
}

void implications_warn(const struct omni_invocation *invocation)
{
    const struct omni_settings *settings = &invocation->settings;
    const char *prefix = settings->product->prefix;
    warn_of_settings(invocation);
    warn_of_terms(invocation, OMNI_ROCM_DOMAINS, omni_domains);
    warn_of_terms(invocation, OMNI_ROCM_SMI_METRICS, omni_sensors);
    SCOPED(text_vec_free)
    text_vec ids = omni_split(omni_text(settings, OMNI_TIMEMORY_COMPONENTS), OMNI_NAME_SEPARATORS);
    VEC_EACH (id, ids)
        if (!component_find(*id))
            omni_warn(invocation, "%sTIMEMORY_COMPONENTS: %s is not available, and is left out",
                      prefix, *id);
    if (strcasestr(omni_text(settings, OMNI_TRACE_PERIOD_CLOCK_ID), "cputime") ||
        omni_is(settings, OMNI_TRACE_PERIOD_CLOCK_ID, "2") ||
        strcasestr(omni_text(settings, OMNI_TRACE_PERIODS), "cputime"))
        omni_warn(invocation,
                  "%sTRACE_PERIOD_CLOCK_ID: windows go by elapsed time, not by CPU time", prefix);
    if (polls_interfaces(settings))
        omni_warn(invocation,
                  "%sSAMPLING_AINICS: kymo polls the kernel's counts of bytes and packets, which "
                  "lack RDMA traffic",
                  prefix);
    if (omni_on(settings, OMNI_USE_UNIFIED_MEMORY_PROFILING) && !omni_xnack_is_on())
        omni_warn(invocation,
                  "%sUSE_UNIFIED_MEMORY_PROFILING: an AMD GPU reports nothing without HSA_XNACK=1",
                  prefix);
    if (omni_on(settings, OMNI_TRACE_LEGACY))
        omni_log(invocation, 0, " %sTRACE_LEGACY: the trace is written when the program has ended",
                 prefix);
}

static void default_to(struct omni_settings *settings, enum omni_key key, bool value)
{
    omni_set_default(settings, key, value ? "true" : "false");
}

// A switch of Omnitrace's that was set by name holds against the domains.
static void apply_domains(struct omni_settings *settings)
{
    static const enum omni_key of_rocm[] = {OMNI_USE_ROCTRACER,     OMNI_USE_ROCPROFILER,
                                            OMNI_USE_ROCTX,         OMNI_USE_RCCLP,
                                            OMNI_ROCTRACER_HSA_API, OMNI_ROCTRACER_HSA_ACTIVITY};
    if (*omni_text(settings, OMNI_ROCM_DOMAINS) || settings->product->is_successor) {
        default_to(settings, OMNI_ROCTRACER_HIP_API,
                   omni_domain_is_listed(settings, "hip_runtime_api"));
        default_to(settings, OMNI_ROCTRACER_HIP_ACTIVITY,
                   omni_domain_is_listed(settings, "kernel_dispatch") ||
                       omni_domain_is_listed(settings, "memory_copy"));
        default_to(settings, OMNI_ROCTRACER_HSA_API,
                   omni_domain_is_listed(settings, "hsa_core_api") ||
                       omni_domain_is_listed(settings, "hsa_amd_ext_api"));
        default_to(settings, OMNI_USE_ROCTX, omni_domain_is_listed(settings, "marker_api"));
    }
    if (omni_domain_is_listed(settings, "rccl_api"))
        omni_set_truth(settings, OMNI_USE_RCCLP, true);
    if (omni_domain_is_listed(settings, "ompt"))
        omni_set_truth(settings, OMNI_USE_OMPT, true);
    for (size_t i = 0; !omni_on(settings, OMNI_USE_ROCM) && i < COUNT_OF(of_rocm); i++)
        omni_set_truth(settings, of_rocm[i], false);
}

static void apply_polling(struct omni_settings *settings)
{
    const char *cpus = omni_text(settings, OMNI_SAMPLING_CPUS);
    if (settings->product->is_successor && *cpus && !omni_list_has("none off", cpus))
        omni_set_truth(settings, OMNI_CPU_FREQ_ENABLED, true);
    if (!omni_is_default(settings, OMNI_CPU_METRICS))
        default_to(settings, OMNI_CPU_FREQ_ENABLED, true);
    if (settings->values[OMNI_CPU_FREQ_ENABLED] && omni_on(settings, OMNI_CPU_FREQ_ENABLED))
        omni_set_default(settings, OMNI_SAMPLING_CPUS, "");
    if (omni_on(settings, OMNI_USE_AINIC) && omni_is_default(settings, OMNI_SAMPLING_AINICS))
        omni_set(settings, OMNI_SAMPLING_AINICS, "all");
    if (omni_number(settings, OMNI_PROCESS_SAMPLING_FREQ) <= 0 &&
        settings->values[OMNI_AMD_SMI_FREQ])
        omni_set(settings, OMNI_PROCESS_SAMPLING_FREQ, settings->values[OMNI_AMD_SMI_FREQ]);
    if (*omni_text(settings, OMNI_SAMPLING_TIMER))
        omni_set_truth(settings,
                       omni_is(settings, OMNI_SAMPLING_TIMER, "realtime") ? OMNI_SAMPLING_REALTIME
                                                                          : OMNI_SAMPLING_CPUTIME,
                       true);
}

void implications_apply(struct omni_settings *settings)
{
    static const enum omni_key timelines[] = {OMNI_TRACE, OMNI_PROFILE, OMNI_USE_ROCPD,
                                              OMNI_USE_SAMPLING, OMNI_USE_PROCESS_SAMPLING};
    apply_domains(settings);
    apply_polling(settings);
    if (omni_on(settings, OMNI_USE_CAUSAL))
        omni_set(settings, OMNI_MODE, "causal");
    bool is_causal = omni_is(settings, OMNI_MODE, "causal"),
         is_coverage = omni_is(settings, OMNI_MODE, "coverage");
    omni_set_default(settings, OMNI_USE_SAMPLING,
                     omni_is(settings, OMNI_MODE, "sampling") ? "true" : NULL);
    omni_set_default(settings, OMNI_USE_CODE_COVERAGE, is_coverage ? "true" : NULL);
    omni_set_truth(settings, OMNI_USE_CAUSAL, is_causal);
    for (size_t i = 0; (is_causal || is_coverage) && i < COUNT_OF(timelines); i++)
        omni_set_truth(settings, timelines[i], false);
}
