// The writer's part that sums all events, written or not, and says where epochs end.
#pragma once
#include "capture/epochs/index.h"
#include "capture/sums/accumulator.h"

struct edges;

struct summed_chunk {
    uint64_t first_ns, last_ns;
    uint32_t events;
    bool is_written;
};

struct epoch_summing {
    const struct catalog *catalog;
    struct grouped_merger merger;
    struct accumulator sums;  // of the open epoch; it keeps the nodes of all
    struct accumulator whole; // of the closed ones
    struct epoch open;
    uint64_t work, most_work;        // of reading the open epoch's events; in events
    uint64_t due_ns;                 // its end by the calendar; 0 until the first events are summed
    VEC(struct summed_chunk) chunks; // that are not yet counted in an epoch
    bool is_by_time;                 // all tracks are summed in one order
};

void epochs_begin(struct epoch_summing *epochs, const struct catalog *catalog);
void epochs_free(struct epoch_summing *epochs);

// Takes over `content`. The chunk has no offset if it is not written.
void epochs_add_chunk(struct epoch_summing *epochs, const struct chunk *chunk, uint32_t events,
                      struct buffer *content);

// The time up to which there are `*events` to sum, or a few less, which are taken off them.
// UINT64_MAX if all are fewer.
uint64_t epochs_time_for(struct epoch_summing *epochs, uint64_t *events);

// Sums the events before `settled_ns`, and stops early where an epoch is to end: then it is true.
// Either way, `open` is the epoch up to there, without its offsets.
bool epochs_sum_until(struct epoch_summing *epochs, uint64_t settled_ns);
// The same, but ends no epoch.
void epochs_sum_on(struct epoch_summing *epochs, uint64_t settled_ns);
// Sums all that is left, in an epoch that ends at `end_ns`.
void epochs_sum_rest(struct epoch_summing *epochs, uint64_t end_ns);
// Begins the next epoch. The edges and totals are the open one's, and took `bytes` when coded.
void epochs_advance(struct epoch_summing *epochs, const struct edges *edges, struct totals *totals,
                    uint64_t bytes);
