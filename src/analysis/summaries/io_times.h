// How long I/O was under way, with calls that ran side by side counted once.
//
// Slices give that exactly. What the overhead cap left off the timeline is spread over the times at
// which the file's other slices were made, or else between its first call and its last.
#pragma once
#include "analysis/summaries/profile.h"

enum io_calls { IO_TRANSFERS = 1, IO_METADATA = 2 };

// One process's I/O on one file.
struct io_member {
    const struct profile_part *part;
    const struct file_item *item;
};

typedef VEC(struct io_member) io_member_vec;

// For profile_load_with, so that io_covered_ns needs no pass of its own.
profile_consumer io_times_consumer;

// `calls` has bits of enum io_calls. No filter narrows it.
uint64_t io_covered_ns(const struct profile *profile, const io_member_vec *members, unsigned calls);
// From 1, if the members' processes were at it all at once, to their number, if they took turns.
double io_turns(const io_member_vec *members, unsigned calls);
