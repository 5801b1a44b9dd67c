// Writes a capture. After the first failure it writes nothing more, and keeps the error.
//
// The file only grows, unless it has to stay small: then it is replaced, now and then, by a copy
// without its oldest events or outdated totals. The writer holds a lock on it throughout.
#pragma once
#include "base/error.h"
#include "capture/facts.h"
#include "capture/totals.h"

struct writer_limits {
    bool summary_only;
    uint64_t keep_ns, keep_bytes, max_bytes; // 0: no limit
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
    struct buffer content, packed;
    VEC(struct chunk) history; // for a flight recorder: the chunks of events and marks in the file
    uint64_t compacted_bytes;
    struct merger merger; // these two sum up events instead of storing them
    struct totals totals;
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
// Completes the file and frees the writer. Gives its error, if it had one.
MUST_USE struct error *writer_close(struct writer *writer, uint64_t end_ns);
