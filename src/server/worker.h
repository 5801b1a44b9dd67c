// A slow route runs in a forked process of low priority, and its answer is passed on as it comes.
// So it holds up no other request, can be stopped when its client has gone, and gives all of its
// memory back.
#pragma once
#include <sys/types.h>

#include "server/routes.h"

struct worker;

// Waits until fewer than the most workers are at work. False if the client has gone meanwhile.
bool worker_reserve(int client_socket);
// Uses the reservation. No other thread may be reading the opening's events.
struct worker *worker_start(const struct route *route, struct request *request, int client_socket);
// Waits for the first byte of the answer, and gives the route's error if that comes instead.
MUST_USE struct error *worker_await(struct worker *worker);
// Gives 0 at the end of a whole answer, and -1 if the worker has failed or the client has gone.
ssize_t worker_read(struct worker *worker, char *into, size_t size);
void worker_end(struct worker *worker);
