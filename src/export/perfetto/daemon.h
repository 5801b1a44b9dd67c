// A producer's connection to traced: calls and commands on a socket, and a buffer that both share.
#pragma once
#include "base/error.h"
#include "export/perfetto/proto.h"

struct daemon {
    int fd, shared_fd;
    char *path;
    struct buffer binding, frame;
    uint64_t requests, commands_request;
    uint8_t *shared;
    size_t page_bytes;
    uint64_t target_buffer; // 0 until a session has started our source
    bool is_stopped;
};

// Waits for a session to start the source. Disconnect even on failure.
MUST_USE struct error *daemon_connect(struct daemon *daemon);
// Calls a method of the producer port, and waits for its answer.
MUST_USE struct error *daemon_call(struct daemon *daemon, const char *method, struct bytes request);
void daemon_disconnect(struct daemon *daemon);
