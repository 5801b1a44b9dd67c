// The `kymo run` of each rank that shares this recorder. Each stays connected until it has the
// result.
#pragma once
#include <limits.h>
#include <poll.h>

#include "recorder/process/process.h"

// The answer to HANDSHAKE_RANK.
struct rank_reply {
    struct endpoint endpoint;
    bool leads;
    char capture_path[PATH_MAX];
};

struct rank_client {
    int fd, pid;
    int rank;       // -1 if unknown
    uint32_t ranks; // 0 if unknown
    bool has_ended;
};

typedef VEC(struct pollfd) pollfd_vec;

struct endings;
struct ranks;
struct recording;

struct rank_clients *rank_clients_new(struct sink *out, const struct recording *recording,
                                      struct processes *processes, struct ranks *ranks,
                                      struct endings *endings);
void rank_clients_free(struct rank_clients *clients);

// Takes over the client's descriptor.
void rank_clients_admit(struct rank_clients *clients, struct rank_client client);
void rank_clients_add_polled(const struct rank_clients *clients, pollfd_vec *polled);
// Reads what the clients have sent, without waiting.
void rank_clients_receive(struct rank_clients *clients);
// If a client has started the process, offers it that client's rank and says so.
bool rank_clients_offer_rank(struct rank_clients *clients, struct process *process);
// Whether all have ended, and no more are expected.
bool rank_clients_are_done(const struct rank_clients *clients);
// The connection of the client that is to deliver the result; -1 if it is on another node. That is
// rank 0, or where ranks are unknown the first on each node. If some of this node's ranks run
// without kymo, rank 0 may be among them, and the first client is asked in its place.
int rank_clients_leader(const struct rank_clients *clients);
// Closes the connections, which tells the clients that the result is there.
void rank_clients_close(struct rank_clients *clients);
