// Regions whose names have come after the agent's bound; see bare/bounds.h. Each is reported as
// OTHER_REGIONS, with its name as its first argument. Its beginning is held back until it has ended
// or lasted a while. So a long region gets a row of its own, even if it runs only once.
#pragma once
#include "recorder/process/process.h"

struct wire_names;

// Takes over a beginning or an end of OTHER_REGIONS.
void late_region_take(struct sink *out, struct wire_names *names, struct traced_thread *thread,
                      unsigned lane, struct event event);
// For an end that names no region. The caller emits it.
void late_regions_end_innermost(struct sink *out, struct wire_names *names,
                                struct traced_thread *thread, uint64_t ns);
// Lets go of the beginnings that cannot wait any longer.
void late_regions_release(struct sink *out, struct wire_names *names,
                          const struct processes *processes);
void late_regions_end_thread(struct sink *out, struct traced_thread *thread);
