// Keeps plans on disk, by all that they depend on. A cache that cannot be used only costs time.
#pragma once
#include "binary/planner/planner.h"

void plan_cached(const struct plan_request *request, struct module_plan *result);
