// Keeps the events in a capture within a size, however long the run turns out to be.
//
// The first quarter is written as it comes. From then on the latest events are held back, and those
// that have to make room are thinned to stretches: some by the calendar, ever more rarely as the
// run ages, and those of its slowest steps. At the end, what is left is spent on what is still
// held.
#pragma once
#include "capture/detail/backlog.h"
#include "capture/detail/gap_filter.h"
#include "capture/detail/slow_steps.h"

enum release_cause {
    RELEASE_FOR_ROOM,
    RELEASE_FOR_READER, // which wants the last seconds
    RELEASE_FOR_RESULT, // the run seems to be over, but may go on
    RELEASE_AT_END,
};

struct chunk_output {
    // Takes the encoder's events, and charges them.
    void (*write)(void *context, uint32_t track, struct event_encoder *encoder);
    void *context;
};

struct detail_budget {
    struct catalog *catalog;
    struct chunk_output output;
    uint64_t limit_bytes; // may be lowered at any time
    uint64_t spent_bytes;
    double unpacked_bytes, packed_bytes; // of late

    bool is_holding;
    uint64_t released_ns; // the file has all that it will get before this
    struct backlog backlog;
    struct slow_steps slow;
    stretch_vec wanted;   // slow steps and stalls that are still held
    stretch_vec mpi_gaps; // that are still held
    double credit_bytes;  // for the wanted ones

    struct stretch next;  // by the calendar; it may have begun
    double next_bytes;    // at which it ends early
    double stop_bytes;    // when so much is spent, the present stretch ends
    uint32_t gap, chosen; // the catalog's latest items of those kinds
    struct gap_filter filter;
    VEC(struct event_encoder) encoders; // by track
    id_vec unwritten;                   // the tracks whose encoders have events
    uint64_t unwritten_bytes;
};

void detail_budget_open(struct detail_budget *budget, struct catalog *catalog, uint64_t limit_bytes,
                        struct chunk_output output);
// False if the caller is to write the chunk now, and to charge it.
bool detail_budget_holds(struct detail_budget *budget, const struct chunk *chunk,
                         struct bytes content);
void detail_budget_charge(struct detail_budget *budget, uint64_t unpacked_bytes,
                          uint64_t packed_bytes);
// Asks that the time is kept, as far as it is still held and can be afforded.
void detail_budget_want(struct detail_budget *budget, struct stretch stretch);
// Records that the agents leave out MPI's slices then.
void detail_budget_note_mpi_gap(struct detail_budget *budget, struct stretch gap);
// All events before `settled_ns` have come. Gives the time before which the file lacks no more.
uint64_t detail_budget_release(struct detail_budget *budget, enum release_cause cause,
                               uint64_t settled_ns);
void detail_budget_free(struct detail_budget *budget);
