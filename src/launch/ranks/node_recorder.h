// Under a launcher, the ranks on a node share one recorder. The first to bind its socket starts it.
#pragma once
#include "launch/ranks/rank_info.h"
#include "launch/recorder_process.h"

// One rank's connection to that recorder.
struct node_recorder {
    struct rank_info rank_info;
    struct endpoint endpoint;
    char *folder;
    int fd;
    int parent_pid;    // the launcher or its daemon, as a rule
    bool leads;        // this rank prints the summary and writes the exports
    int first_rank_fd; // if so; see first_rank.h
};

// Free it even on failure.
MUST_USE struct error *node_recorder_join(struct node_recorder *node, const struct launch *launch,
                                          const char *path, const char *command);
// Tells the recorder of a program that cannot load the agent.
void node_recorder_announce(const struct node_recorder *node, int pid, const char *path,
                            enum loadable verdict);
// Waits for the node's other ranks, but not for long: they may be waiting for the launcher to hear
// that this one has failed. The first rank then prints the summary.
void node_recorder_finish(struct node_recorder *node, const struct launch *launch,
                          const struct child *child);
void node_recorder_free(struct node_recorder *node);
