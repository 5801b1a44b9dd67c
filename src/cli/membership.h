// Under a launcher, the ranks on a node share one recorder. The first to bind its socket starts it.
#pragma once
#include "cli/background.h"
#include "cli/placement.h"

struct membership {
    struct placement placement;
    struct ticket ticket;
    char *folder;
    int fd;
};

// Free it even on failure.
MUST_USE struct error *membership_join(struct membership *membership,
                                       const struct settings *settings, const char *path,
                                       const char *command);
// For a program that the agent cannot enter.
void membership_announce(const struct membership *membership, int pid, const char *path,
                         enum loadable verdict);
// Waits for the node's other ranks, but not for long: they may be waiting for the launcher to hear
// that this one has failed. The first rank then prints the summary.
void membership_finish(struct membership *membership, const struct settings *settings,
                       int wait_status);
void membership_free(struct membership *membership);
