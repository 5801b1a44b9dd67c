// Turns a stream of entries and exits into slices that nest on each thread.
//
// Programs leave functions without an exit (exceptions, longjmp), switch stacks, and end regions
// out of order. A call that has to make way for an outer one's end is cut, and goes on as a further
// piece: so pieces always nest, and the call still counts once. While recording is off, calls are
// followed, but have no pieces.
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
    uint32_t crossing;   // for the sink's own use
    uint16_t tail_chain; // how many frames below it jumped to it, and end with it
    uint8_t kind;
    bool continued;
    bool is_unseen;      // it began while recording was off, and has had no piece yet
    bool began_in_pause; // so its time counts, but not the call
    bool counted;        // for the sink's own use
    bool open_tail;      // it jumped to a function that left no trace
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
    struct map suspended; // coroutines by their innermost frame, and fibers by their identity
    struct map demoted;   // by process and function
    bool has_stopped;     // any track, at any time, with STOPPED_WITHOUT_CALLS
};

// Takes events of any kind.
void nesting_take(struct nesting *nesting, const struct event *event);
// The state of a track, which is begun if there is none.
struct track_nesting *nesting_track(struct nesting *nesting, uint32_t track);
// NULL if nothing is open, or recording is off.
const struct slice *nesting_innermost(struct nesting *nesting, uint32_t track);
// Ends what is still open, and frees everything.
void nesting_end(struct nesting *nesting, uint64_t end_ns);
// Forgets what is open, and tells the sink nothing. It can take events again.
void nesting_clear(struct nesting *nesting);

// Signs that a coroutine has moved between threads: one thread has left calls open on a stack that
// is not its own, and another of its process has returned from a call that it did not make.
struct stack_switches {
    id_vec suspending, returning; // tracks
};

// Before nesting_end.
void stack_switches_add(struct stack_switches *switches, const struct nesting *nesting);
bool stack_switches_cross_threads(const struct stack_switches *switches,
                                  const struct catalog *catalog);
void stack_switches_free(struct stack_switches *switches);
