// The summary that ends a run: where the time went, and what the profile lacks.
#pragma once
#include <stdio.h>

#include "analysis/summaries/profile.h"

void summary_print(FILE *out, const struct profile *whole);
