// The part of a run that a report is about: what lies within --from and --to, was kept by a flight
// recorder, and was recorded at all. A figure is of that window, or its row is marked.
#pragma once
#include "analysis/summaries/profile.h"

// Nodes run side by side, and causal runs one after the other.
uint64_t profile_wall_ns(const struct profile *profile);
// CPU time of the chosen processes or threads.
uint64_t profile_cpu_ns(const struct profile *profile);

// The same for the time that tallies cover. They are kept by process, and a range narrows them
// only in a run that is long against its epochs.
uint64_t profile_tallied_wall_ns(const struct profile *profile);
uint64_t profile_tallied_cpu_ns(const struct profile *profile);
bool profile_cuts_tallies(const struct profile *profile);

// By --from, --to or a flight recorder.
bool part_cuts_time_range(const struct profile_part *part);
// Whether that is so, and yet its tallies are those of the whole run.
bool part_cuts_tallies(const struct profile_part *part);
// Whether some of the run's time is left out.
bool profile_cuts_time(const struct profile *profile);
// Such as "--from 1 --thread worker; recorded with --delay 2". NULL if there is no filter
// and no window. The caller frees it.
char *profile_filter_text(const struct profile *profile);

enum usage_figure {
    USAGE_CPU_NS,
    USAGE_USER_NS,
    USAGE_SYSTEM_NS,
    USAGE_FAULTS,
    USAGE_SWITCHES,
    USAGE_PEAK_BYTES,
    USAGE_READY_NS, // able to run, but without a core
    USAGE_FIGURES
};

struct usage {
    uint64_t values[USAGE_FIGURES];
    bool known[USAGE_FIGURES];
};

// For each track of the part, within the window. The caller frees them.
struct usage *usage_of_tracks(const struct profile_part *part);
