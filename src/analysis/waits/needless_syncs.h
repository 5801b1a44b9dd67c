// Finds the waits for a device that served nothing: all that a thread waited for stayed on the
// device, and its next launch was a kernel on the same queue, which would have come after that
// work anyway.
#pragma once
#include "analysis/summaries/profile.h"
#include "capture/event.h"

// Without the wait, the device could have worked between these times.
struct needless_sync {
    uint32_t queue, stack, call; // of the catalog
    uint64_t from_ns, to_ns;
};

struct sync_scan {
    const struct profile_part *part;
    void (*take)(void *context, const struct needless_sync *sync);
    void *context;
    struct sync_state *state;
};

// For all events of the part, in the order of time.
void sync_scan_take(struct sync_scan *scan, const struct event *event);
void sync_scan_free(struct sync_scan *scan);
