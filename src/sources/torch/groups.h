// The process groups of torch.distributed. All members give a group the same identity without a
// message: it is made of its name, its members, and how many such groups came before.
#pragma once
#include "sources/waits/communication.h"

// One call's place among those of all members. All is 0 in a group that kymo has not seen made.
struct ticket {
    uint64_t id;     // of the collective or the message
    uint64_t number; // in the group, or for a message in its channel; from 1
    arena_ref group_name;
    int rank, size;   // in the group
    arena_ref group;  // as it is published
    int group_peer;   // of a message, as a rank of the group
    int peer;         // of a message, as a rank of the whole job
    uint64_t channel; // likewise, from 1
    bool sends;
};

// `back_end` is the address of the C++ object.
struct ticket group_next_collective(long back_end, struct wire_collective collective,
                                    bool only_queues);
// `peer` is a rank in the group. If it is PEER_ANY, the ticket has only the group.
struct ticket group_next_message(long back_end, int peer, int tag, bool sends, bool only_queues);
// Takes back the ticket of a call that the back end has refused.
void group_withdraw(long back_end, const struct ticket *ticket);
