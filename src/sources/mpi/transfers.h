// What one call or request does: a send, a receive, a collective, or the first two at once. These
// functions add to the call's arguments; see bare/vocabulary.h.
#pragma once
#include "sources/mpi/volume.h"

struct transfer {
    struct group *group;
    uint64_t group_id; // which tells whether the group still exists
    bool sends, receives, is_collective;
    bool is_persistent, is_active;
    uint8_t pattern;
    int destination, send_tag, source, receive_tag;
    struct volume volume;
    uint64_t match_id; // of the send or collective; 0 if the others cannot know it
    uint64_t posted_ticks;
    bool is_numbered;    // the receive has its place in the channel
    uint32_t number;     // there, or of the collective in its group
    uint64_t awaited_id; // of the message, if the receive was numbered when it was posted
};

void transfer_describe(struct transfer *transfer, const struct mpi_call *call);
// For the send or the collective.
void transfer_arrive(struct transfer *transfer, struct mpi_call *call);
// After that, or for a request: adds what it waits for to the thread's open call.
void transfer_add_needs(const struct transfer *transfer, struct open_call *open);
void transfer_withdraw(struct transfer *transfer);
void transfer_complete(const struct transfer *transfer, struct mpi_call *call);

void transfer_post_receive(struct transfer *transfer, uint64_t ticks);
// `status` is NULL if it will never be known.
void transfer_finish_receive(struct transfer *transfer, struct mpi_call *call,
                             const struct mpi_status *status);
// With `takes`, the probe has removed the message from the queue.
void transfer_probe(struct transfer *transfer, struct mpi_call *call, struct mpi_status status,
                    bool takes);

void call_add_volume(struct mpi_call *call, struct volume volume);
