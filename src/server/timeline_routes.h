// The timeline's routes: each checks its parameters against the run, and has export/timeline
// answer.
#pragma once
#include "server/request.h"

#define WINDOW_PARAMETERS "from to columns"

MUST_USE struct error *answer_timeline_lanes(const struct request *request);
MUST_USE struct error *answer_timeline_window(const struct request *request);
MUST_USE struct error *answer_timeline_heat_map(const struct request *request);
MUST_USE struct error *answer_timeline_slice(const struct request *request);
MUST_USE struct error *answer_timeline_stack(const struct request *request);
MUST_USE struct error *answer_timeline_outline(const struct request *request);
