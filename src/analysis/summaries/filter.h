// The processes, threads and times of a run that a report or export is about.
#pragma once
#include "capture/reader.h"
#include "settings/settings.h"

struct filter {
    bool *tracks; // whether each is wanted
    uint64_t from_ns, to_ns;
    uint64_t early_ns, late_ns; // how much wider they are than was asked, for lack of detail
    bool narrows_tallies;       // to that range; see capture/epochs/tallies.h
};

static inline bool filter_chooses_processes(const struct settings *settings)
{
    return settings->process.count || settings->rank.count;
}

static inline bool filter_chooses_tracks(const struct settings *settings)
{
    return filter_chooses_processes(settings) || settings->thread.count;
}

// One for each capture. Fails if a filter is malformed or matches nothing.
MUST_USE struct error *filters_make(struct filter **filters, const struct run *run,
                                    const struct settings *settings);
void filters_free(struct filter *filters, size_t count);
