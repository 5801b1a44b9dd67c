// The writer's part that puts epochs, their index and the drafts into the file.
#pragma once
#include "capture/epochs/slots.h"
#include "capture/epochs/summing.h"

struct writer;

struct epoch_writing {
    struct root root;
    uint64_t slot_bytes[DRAFT_SLOTS];
    size_t next_slot;
    uint64_t draft_due_ns;
    uint64_t summable_ns, spare_events; // for writer_sum_some
    struct index_entry entry;           // of the open epoch
    struct map event_bytes;             // likewise, by track
    size_t count;                       // of the epochs that are written
    bool is_out_of_room;                // under --max-size, so the open epoch is the last
};

void writer_begin_epochs(struct writer *writer);
// For the index: each chunk that is appended.
void writer_list_chunk(struct writer *writer, const struct chunk *chunk);
// Sums the events before `settled_ns`, and writes the epochs that end by then. Unless it
// `is_awaited`, a flood of events is left to writer_sum_some, or else to the next call.
void writer_write_epochs(struct writer *writer, uint64_t settled_ns, bool is_awaited);
// Sums about that many of those.
void writer_sum_some(struct writer *writer, uint64_t events);
// Unless it `is_awaited`, a large draft is written less often. False if none was.
bool writer_write_draft(struct writer *writer, uint64_t settled_ns, bool is_awaited);
void writer_end_epochs(struct writer *writer, uint64_t end_ns);
void writer_free_epochs(struct writer *writer);
