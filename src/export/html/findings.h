// The findings with their ways into the rest of the page, the critical path's stacks, and the
// steps.
#pragma once
#include "export/html/sources.h"

// Adds the lines that they name to `sources`.
void page_write_findings(struct json_writer *json, const struct profile *profile,
                         struct sources *sources);
void page_write_steps(struct json_writer *json, const struct profile *profile);
