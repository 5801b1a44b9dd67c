// The recorder's side of the control page, which all agents map: wakeups and signs of life.
#pragma once
#include <pthread.h>

#include "base/error.h"
#include "wire/session.h"

struct control {
    struct control_page *page; // NULL if it could not be made
    int page_fd;
    int wake_fd; // an eventfd, raised when an agent wakes the recorder
    pthread_t wakeup_thread;
    bool has_wakeup_thread, closing;
    uint64_t busy_until_ns;
};

// The calling thread is the one whose death the agents will notice.
MUST_USE struct error *control_open(struct control *control, uint64_t page_bytes);
// Keeps the heartbeat going while the main thread does something long, but not for ever.
void control_set_busy(struct control *control, bool busy);
void control_close(struct control *control);

// A sealed, sparse memfd, or -1. Lowers `*size` to what `ulimit -f` allows.
int shared_memory_create(const char *name, uint64_t *size);
