// An epoch is a span of a capture's time with its sums. Each has a chunk of totals, a chunk of
// edges (see edges.h) and a chunk of the index, which leads to the one before and to the catalog's
// chunks in between. So a reader needs to visit no other chunk.
#pragma once
#include "capture/chunk.h"

// The epochs of a run's first seconds are of this length, and there are twice EPOCHS_PER_DOUBLING
// of them. Then they double, so that none is a large part of the time before it, up to a length of
// about an hour. A week has some 530.
#define SHORTEST_EPOCH_NS NS_PER_S
#define EPOCHS_PER_DOUBLING 32
#define LONGEST_EPOCH_NS (4096 * NS_PER_S)

// Offsets count from the capture's first byte. An offset of 0 is none.
struct epoch_chunks {
    uint64_t totals, edges;
};

struct epoch {
    uint64_t start_ns, end_ns; // the end is the next one's start
    uint64_t reach_ns;         // the earliest time that it adds to
    uint64_t catalog_ns;       // the time that the catalog before its index is of
    uint64_t events;           // of the chunks that were written
    bool has_detail;           // all its events are in the file
    bool is_split;             // see struct edges
    bool is_inexact;           // a coroutine moved between threads that were summed apart
    struct epoch_chunks own;
    struct epoch_chunks so_far; // now and then: this and all earlier epochs as one
    // An event belongs to this epoch or an earlier one if it is before the end, and its chunk is
    // before `closed_at`. Others are in the chunks from `later_events` on.
    uint64_t closed_at, later_events;
    size_t catalog_chunks; // how many precede its end; not stored
};

typedef VEC(struct epoch) epoch_vec;

// The index of the epoch that holds that time. What follows the last has their count.
static inline size_t epoch_at(const epoch_vec *epochs, uint64_t ns)
{
    return VEC_RANK(*epochs, end_ns, ns);
}

struct track_bytes {
    uint64_t track, bytes;
};

// The content of a chunk of the index. Its lists are of what came since the one before.
struct index_entry {
    uint64_t previous;
    uint64_t latest_ns; // of any event or mark so far
    struct epoch epoch;
    number_vec catalog_chunks;
    VEC(struct track_bytes) event_bytes; // unpacked
};

void epoch_encode(const struct epoch *epoch, struct buffer *out);
void epoch_decode(struct epoch *epoch, struct cursor *in);
void index_entry_encode(const struct index_entry *entry, struct buffer *out);
// Free it even on failure.
MUST_USE bool index_entry_decode(struct index_entry *entry, struct bytes encoded);
void index_entry_free(struct index_entry *entry);

// What is too long for one chunk takes several in a row, whose `track` counts down to 0.
#define LONG_CONTENT_PART_BYTES (4 * MIB)
// Gives the offset behind them, or 0 if they are damaged or of another kind.
uint64_t long_content_read(int fd, uint64_t offset, uint64_t file_bytes, enum chunk_kind kind,
                           struct buffer *content);
