// Omnitrace's JSON files. Each function gives a new reference.
#pragma once
#include <jansson.h>

#include "export/omnitrace/profile.h"

#define SCOPED_JSON SCOPED(json_release_at) json_t
static inline void json_release_at(json_t **variable)
{
    json_decref(*variable);
}

// Takes any bytes.
json_t *json_text(const char *text);
void json_print(FILE *out, const json_t *json);
// The member at a path of keys, which a NULL ends; or NULL. It gives no new reference.
json_t *json_at(const json_t *json, ...);

// Adds the component under "timemory".
void omni_json_add_report(json_t *root, const struct omni_report *report);
// Takes an earlier profile's figures off those of the same rows. False if it lacks the component.
bool omni_json_subtract(struct omni_report *report, const json_t *earlier);
json_t *omni_json_functions(const struct omni_profile *profile);

json_t *omni_json_setting(const struct omni_settings *settings, enum omni_key key);
// `outputs` lists the files that were written.
json_t *omni_json_metadata(const struct omni_run *run, json_t *outputs);

// NULL if the run has none.
json_t *omni_json_coverage(const struct omni_run *run);
// The table of its member "coverage".
void omni_coverage_print(FILE *out, const json_t *coverage);

// Adds the capture's experiments to `root`, which may be an empty object.
void omni_json_add_experiments(json_t *root, const struct omni_brand *brand,
                               const struct capture *capture);
