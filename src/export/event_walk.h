// Replays some tracks of a capture for an exporter: slices that nest, with all their arguments, cut
// to the filter's time range. Times are on the capture's clock.
#pragma once
#include "analysis/summaries/filter.h"

// The type of a mark between the arguments of a slice's beginning, its details and its end.
#define ARGUMENT_NEXT_RECORD ARGUMENT_TYPES

struct walked_slice {
    uint32_t track, function;
    uint64_t number;           // counts the slices of its track from 1, alike in every walk
    uint64_t start_ns, end_ns; // within the range
    bool is_cut_at_start, is_cut_at_end;
    uint64_t mark;          // for the sink's own use
    size_t arguments_start; // for the walk's own use
};

struct walk_sink {
    // `parent` may be NULL.
    void (*open)(void *context, struct walked_slice *slice, const struct walked_slice *parent);
    void (*close)(void *context, const struct walked_slice *slice,
                  const struct walked_slice *parent, struct bytes arguments);
    // Takes the events that make no slices, also from outside the range. May be NULL.
    void (*take)(void *context, const struct event *event);
    void *context;
    const bool *has_failed; // ends the walk early
};

// `tracks` says for each whether it is wanted.
void event_walk(const struct capture *capture, const struct filter *filter, const bool *tracks,
                struct walk_sink sink);

// Cuts a time to the filter's range. False if it lies outside.
bool filter_cut(const struct filter *filter, uint64_t *start_ns, uint64_t *end_ns);

// A sample stands for the time before it. Whether it follows on from one that reached until then:
// a small gap is jitter, but after a longer one nothing is known to have gone on.
bool sample_follows_on(const struct event *sample, uint64_t until_ns);
