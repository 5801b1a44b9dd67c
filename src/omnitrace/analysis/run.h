// A run as Omnitrace divides it: each rank, or else the program with its descendants, has files of
// its own.
#pragma once
#include "capture/reader.h"
#include "omnitrace/settings/settings.h"

#define ALL_GROUPS UINT32_MAX
#define NO_GROUP (UINT32_MAX - 1) // of a track that gets into no file

struct omni_group {
    uint64_t pid, rank, ranks; // `ranks` is 0 for a program outside MPI
    uint32_t threads, processes;
    bool is_muted; // its files are not announced
};

struct omni_span {
    uint64_t from_ns, to_ns;
};
typedef VEC(struct omni_span) omni_span_vec;

struct omni_track {
    uint32_t group;
    uint32_t number;        // of a thread in its group, by the order of creation
    omni_span_vec selected; // see selection.h
};

// One capture of the run.
struct omni_part {
    struct capture *capture;
    struct omni_track *tracks;
};

struct omni_run {
    const struct omni_settings *settings;
    VEC(struct omni_group) groups; // by rank
    VEC(struct omni_part) parts;
};

void omni_run_make(struct omni_run *run, const struct run *captures,
                   const struct omni_settings *settings);
// `keeps` has an entry for each group.
void omni_run_keep_groups(struct omni_run *run, const bool *keeps);
void omni_run_free(struct omni_run *run);

// The system's track is in every group.
static inline bool omni_part_has(const struct omni_part *part, uint32_t track, uint32_t group)
{
    return (group == ALL_GROUPS && part->tracks[track].group != NO_GROUP) ||
           part->tracks[track].group == group || part->tracks[track].group == ALL_GROUPS;
}
