// Writes a capture. After the first failure it writes nothing more, and keeps the error.
//
// It sums all events into epochs, and the file only grows. A flight recorder has no epochs; its
// file is replaced, now and then, by a copy without the oldest events. The writer holds a lock on
// the file throughout.
#pragma once
#include "base/error.h"
#include "capture/detail/budget.h"
#include "capture/epochs/writing.h"
#include "capture/facts.h"

struct writer_limits {
    bool summary_only;
    uint64_t keep_ns, keep_bytes, max_bytes, detail_bytes; // 0: no limit
};

// Events of one track that come in the order of time. A track can have several streams.
struct stream {
    struct event_encoder encoder;
    uint32_t track;
    bool listed;   // among the writer's streams with events
    bool released; // the writer frees it at the next flush
};

struct writer {
    char *path;
    int fd;
    uint64_t size_bytes;
    struct error *error;
    bool full; // it has reached `max_bytes`
    struct catalog catalog;
    struct writer_limits limits;
    uint64_t events, lost_events;

    VEC(struct stream *) streams;
    ZSTD_CCtx *packer;
    struct buffer content, events_content, packed;
    VEC(struct chunk) history; // for a flight recorder: the chunks of events and marks in the file
    uint64_t compacted_bytes;
    uint64_t marked_bytes; // the size behind the last mark
    uint64_t settled_ns;
    struct epoch_summing epochs;
    struct epoch_writing index;
    struct detail_budget detail;
    uint64_t space_checked_bytes; // its size when the free space was last looked at
};

// Takes over `fd`, a new and empty file at `path`.
void writer_open(struct writer *writer, int fd, const char *path, struct writer_limits limits);

struct stream *stream_open(uint32_t track);
// Writes the stream's events out if they are many. Call it after using its encoder directly.
void stream_settle(struct writer *writer, struct stream *stream);
void stream_emit(struct writer *writer, struct stream *stream, const struct event *event);
void stream_release(struct stream *stream);

// Writes everything so far. No event before `settled_ns` is expected any more.
void writer_flush(struct writer *writer, uint64_t settled_ns);
// The same for a reader who waits, and must get all totals however large they are.
void writer_flush_for_reader(struct writer *writer, uint64_t settled_ns);
// Likewise, when the run is over as far as that reader goes.
void writer_flush_for_result(struct writer *writer, uint64_t settled_ns);
// Completes the file and frees the writer. Gives its error, if it had one.
MUST_USE struct error *writer_close(struct writer *writer, uint64_t end_ns);

// For the writer's own parts. A chunk is made in `packed`, and appending it gives its offset.
void writer_pack(struct writer *writer, struct chunk *chunk, struct bytes content, size_t split);
uint64_t writer_append_packed(struct writer *writer, struct chunk chunk);
// From then on only the epochs tell the totals.
static inline bool writer_leaves_events_out(const struct writer *writer)
{
    return writer->limits.summary_only || writer->detail.is_holding;
}

// All that is new or changed.
void writer_write_catalog(struct writer *writer);
