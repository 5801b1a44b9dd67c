// Orders samples and waits for a row in which they follow one another. A wait is reported at its
// end, after the samples taken inside it: a signal handler's, or one that came as the call
// returned. They would cut it short, so it is passed on in pieces that fill the gaps between them.
#pragma once
#include "capture/replay.h"

struct wait_order {
    struct event_sink sink;
    VEC(struct held_samples) tracks;
};

// For an EVENT_SAMPLE or EVENT_BLOCKED. The pieces of a wait add up to its length.
void wait_order_take(struct wait_order *order, const struct event *event);
// Passes on what is still held back, and frees the rest.
void wait_order_end(struct wait_order *order);
