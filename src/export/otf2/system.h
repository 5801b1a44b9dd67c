// The system tree: nodes, processes and threads.
#pragma once
#include "export/otf2/trace.h"

// Defines them, and gives for each capture the places of its tracks. The caller frees them all.
struct otf2_place **otf2_system_define(struct otf2_trace *trace, const struct run *run,
                                       const struct filter *filters);
