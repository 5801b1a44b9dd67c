// What an export of events cannot have, because the captures lack it.
#pragma once
#include "analysis/summaries/filter.h"
#include "capture/detail/calendar.h"

// Takes each time within the filter's range that lacks events, on the capture's clock.
void capture_each_gap(const struct capture *capture, const struct filter *filter,
                      void (*take)(void *context, struct stretch gap, const char *name),
                      void *context);

// A sentence for an export's remark, or NULL if nothing is lacking. The caller frees it.
char *omissions_describe(const struct run *run, const struct filter *filters);
// Adds a part to such a sentence.
PRINTF_LIKE(2) void remark_add(char **remark, const char *format, ...);
