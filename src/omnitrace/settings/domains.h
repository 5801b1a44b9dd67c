// The successor's words for what is recorded of GPUs and libraries, and its filters on their calls.
#pragma once
#include "omnitrace/settings/settings.h"

struct omni_term {
    const char *name, *other_names;
    const char *description; // NULL if kymo does not record it
};
// The values of ROCM_DOMAINS and of AMD_SMI_METRICS. Each list ends with an empty entry.
extern const struct omni_term omni_domains[], omni_sensors[];

// By any of its names. NULL if there is none.
const struct omni_term *omni_term_find(const struct omni_term *terms, const char *name);
// Every word of `list` must be a term.
MUST_USE struct error *omni_terms_check(const struct omni_term *terms, const char *list);
// Whether the list names that term, by any of its names.
bool omni_terms_have(const struct omni_term *terms, const char *list, const char *name);

// Whether ROCM_DOMAINS names the domain, or one that holds it.
bool omni_domain_is_listed(const struct omni_settings *settings, const char *domain);
// Whether a call, a copy or a construct passes its domain's OPERATIONS and OPERATIONS_EXCLUDE.
bool omni_operation_passes(const struct omni_settings *settings, enum omni_key included,
                           enum omni_key excluded, const char *name);
// The value of such a setting must consist of patterns.
MUST_USE struct error *omni_operations_check(const char *list);
bool omni_shmem_call_passes(const struct omni_settings *settings, const char *name);
