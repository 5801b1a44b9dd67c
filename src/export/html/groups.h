// What the threads of a job that is stuck, cancelled or still running were last doing, in the
// groups of kymo status.
#pragma once
#include "export/html/sources.h"

// Writes nothing for a run that ended by itself, unless it hung. Adds the groups' lines to
// `sources`.
void page_write_groups(struct json_writer *json, const struct profile *profile, bool has_hung,
                       struct sources *sources);
