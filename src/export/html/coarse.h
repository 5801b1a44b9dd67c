// What lets report.html select without a server: the stacks and source lines of each of a few parts
// of the run's time and of its ranks. The page adds up the parts that are selected.
#pragma once
#include "export/html/sources.h"

void page_write_coarse(struct json_writer *json, const struct profile *profile,
                       const struct sources *sources);
