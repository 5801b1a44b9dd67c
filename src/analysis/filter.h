// The processes, threads and times of a run that a report or export is about.
#pragma once
#include "capture/reader.h"
#include "settings/settings.h"

struct filter {
    bool *tracks; // whether each is wanted
    uint64_t from_ns, to_ns;
};

// One for each capture. Fails if a filter is malformed or matches nothing.
MUST_USE struct error *filters_make(struct filter **filters, const capture_vec *run,
                                    const struct settings *settings);
void filters_free(struct filter *filters, size_t count);
