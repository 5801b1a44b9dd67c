// Omnitrace's JSON files. A function that returns JSON gives a new reference.
#pragma once

#include "omnitrace/analysis/profile.h"
#include "omnitrace/export/json.h"

// Adds the component under "timemory".
void omni_json_add_report(json_t *root, const struct omni_report *report);
// Takes an earlier profile's figures off those of the same rows. False if it lacks the component.
bool omni_json_subtract(struct omni_report *report, const json_t *earlier);
json_t *omni_json_functions(const struct omni_profile *profile);

json_t *omni_json_setting(const struct omni_settings *settings, enum omni_key key);
// `outputs` lists the files that were written.
json_t *omni_json_metadata(const struct omni_run *run, json_t *outputs);

// NULL if the run has no coverage.
json_t *omni_json_coverage(const struct omni_run *run);
// Prints coverage.txt from the member "coverage" of that document.
void omni_coverage_print(FILE *out, const json_t *coverage);

// Adds the capture's experiments to `root`, which may be an empty object.
void omni_json_add_experiments(json_t *root, const struct omni_product *product,
                               const struct capture *capture);
