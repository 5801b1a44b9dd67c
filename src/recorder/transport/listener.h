// Accepts connections at the recorder's socket: agents, ranks, and readers that ask for a flush.
#pragma once
#include "recorder/transport/rank_clients.h"

struct control;
struct drain;
struct lifecycle;
struct processes;
struct rank_clients;
struct ranks;
struct recording;

struct listener *listener_new(struct sink *out, const struct recording *recording,
                              struct control *control, struct processes *processes,
                              struct ranks *ranks, struct rank_clients *clients,
                              struct drain *drain, struct lifecycle *lifecycle);
void listener_free(struct listener *listener);

// Adds the connections whose handshake has not come yet.
void listener_add_polled(const struct listener *listener, pollfd_vec *polled);
// Never waits. `is_readable` is what poll has said of the listening socket.
void listener_receive(struct listener *listener, bool is_readable);
// Whether a kymo has told of a signal that cancels the job, since the last call.
bool listener_take_cancel(struct listener *listener);
bool listener_wants_flush(const struct listener *listener);
void listener_answer_flushes(struct listener *listener);
// Refuses further connections. Those that wait for a flush stay open.
void listener_close(struct listener *listener);
