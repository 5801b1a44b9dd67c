// Imbalance, as Scalasca has it: what a group does on the critical path, beyond the mean of what
// its members do in that time. Sharing the work evenly would gain that much.
//
// Only useful work counts, so a member that was late for want of a core is no imbalance.
#pragma once
#include "analysis/findings/work/work.h"

// A track's part in it. Groups are numbered from 1.
struct group_role {
    uint32_t group; // whose time it is while the path is on this track; or 0
    bool is_member; // it counts in that group's mean
    bool is_guest;  // it is no member, but shared out, its work on the path would count too
};

struct group_balance {
    uint32_t width;   // set by the caller: what the members' sum is divided by
    double path_ns;   // all the time that the path was on the group
    double busy_ns;   // the mean time in which a member did not wait, meanwhile
    double excess_ns; // the sum of its rows'
    double stretch;   // the wall time gained for each unit of that; over 1 if cores are short
};

struct balance {
    VEC(struct group_balance) groups;
    // For each row: its time while the path was on its group, and what it adds to the imbalance.
    // The second leaves out what findings explain already.
    double *beside_ns, *excess_ns;
};

// `roles` is for each track.
void balance_measure(struct balance *balance, const struct work *work,
                     const struct group_role *roles);
void balance_free(struct balance *balance);
