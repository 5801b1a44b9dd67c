// A bundle is one file that holds the captures of a run, each behind its size. Their totals are
// summed up already, so a report without a time range need not replay them.
#pragma once
#include <stdio.h>

#include "capture/reader.h"

void bundle_write_header(FILE *out);
// Sums up the capture's events into its catalog, and appends both. `out` must be a regular file.
MUST_USE struct error *bundle_add(FILE *out, struct capture *capture);
