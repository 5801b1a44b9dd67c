// The pages beside export_html's, and the report that the page of kymo view asks for.
#pragma once
#include <stdio.h>

#include "analysis/diff/difference.h"
#include "analysis/scaling/scaling.h"

// `paths` are those of the old and the new run.
void page_write_difference(FILE *out, char *const *paths, const struct profile *old,
                           const struct profile *new, const struct difference *difference);
void page_write_scaling(FILE *out, const struct scaling *scaling, const struct table *table);

// The report on a selection, as a JSON text sequence (RFC 7464) with the quickest parts first.
// `unselected` are the settings without the selection, which the page describes itself.
MUST_USE struct error *page_stream_report(FILE *out, const struct run *run,
                                          const struct settings *settings,
                                          const struct settings *unselected);
