// Turns a stream of entries and exits into slices that nest on each thread.
//
// Programs leave functions without an exit (exceptions, longjmp), switch stacks, and end regions
// out of order. A call that has to make way for an outer one's end is cut, and goes on as a further
// piece: so pieces always nest, and the call still counts once.
#pragma once
#include "capture/catalog.h"
#include "capture/event.h"

struct moment {
    uint64_t ns;
    uint64_t net_ns; // by a clock of the thread's that stands still inside probes
};

struct slice {
    uint32_t function;
    uint32_t node; // for the sink's own use
    uint64_t sp;
    struct moment start; // of the present piece
    uint64_t earlier_ns; // in earlier pieces, for the sink to keep
    uint16_t tail_chain; // how many frames below it jumped to it, and end with it
    uint8_t kind;
    bool continued;
    bool counted;   // for the sink's own use
    bool open_tail; // it jumped to a function that left no trace
};

struct slice_sink {
    void (*open)(void *context, uint32_t track, struct slice *slice, const struct slice *parent,
                 struct bytes arguments);
    void (*close)(void *context, uint32_t track, struct slice *slice, struct moment end,
                  struct bytes arguments);
    // After a call's last piece. May be NULL.
    void (*finish)(void *context, const struct slice *slice);
    void *context;
};

struct track_nesting;
struct suspended;

struct nesting {
    const struct catalog *catalog;
    struct slice_sink sink;
    uint64_t probe_cost_ps;
    VEC(struct track_nesting *) tracks;
    struct map suspended; // coroutines that were switched away from, by their innermost frame
    struct map demoted;   // by process and function
    bool has_stopped;     // any track, at any time
};

// Takes events of any kind.
void nesting_take(struct nesting *nesting, const struct event *event);
// NULL if nothing is open.
const struct slice *nesting_innermost(struct nesting *nesting, uint32_t track);
// Ends what is still open, and frees everything.
void nesting_end(struct nesting *nesting, uint64_t end_ns);
