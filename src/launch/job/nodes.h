// Under a launcher, `kymo attach` runs on many nodes, and perhaps several times on each. One on
// each node records. All begin at the same moment, and the first rank writes the results.
#pragma once
#include "launch/launch.h"
#include "launch/run_folder.h"

struct nodes {
    struct rank_info rank_info; // kymo's own
    struct run_folder folder;
    char *marks;                    // a folder with a file for each rank that is ready
    int election_fd, first_rank_fd; // the first is negative unless this rank records its node
};

// Free it even on failure.
MUST_USE struct error *nodes_join(struct nodes *nodes, const struct settings *settings);
void nodes_mark_ready(const struct nodes *nodes);
// Waits for the other ranks, but not for long, nor once `signal_fd` is readable.
void nodes_await_ready(const struct nodes *nodes, int signal_fd);
// After this node's recording, if it had one.
MUST_USE struct error *nodes_finish(struct nodes *nodes, const struct launch *launch,
                                    int signal_fd);
void nodes_free(struct nodes *nodes);
