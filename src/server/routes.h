// What the server answers. A route writes its answer to the request's stream.
#pragma once
#include "server/request.h"

enum route_pace {
    ROUTE_AT_ONCE, // reads no events, and runs beside all others
    ROUTE_IN_TURN, // bounds its own work, and has the opening's kept object to itself
    ROUTE_SLOW,    // runs in a worker process; see worker.h
};

struct route {
    const char *path, *type;
    const char *parameters; // spaces separate them. NULL if the route checks their names itself
    enum route_pace pace;
    bool is_prefix;
    struct error *(*answer)(const struct request *request);
};

// NULL if there is none.
const struct route *route_find(const char *path);
