// Merges chunks of events by time. It holds only the chunks that overlap the present moment.
#pragma once
#include "capture/catalog.h"
#include "capture/chunk.h"
#include "capture/event.h"

struct event_sink {
    void (*take)(void *context, const struct event *event);
    void *context;
};

struct pending_chunk;

struct merger {
    const struct catalog *catalog;
    struct event_sink sink;
    int fd;              // where the chunks that came without content are
    ZSTD_DCtx *unpacker; // for those
    VEC(struct pending_chunk *) heap;
    uint64_t added, damaged_chunks;
};

// Takes over `content`, if there is any.
void merger_add(struct merger *merger, const struct chunk *chunk, struct buffer *content);
// Hands on the events up to `until_ns`. Their references into the catalog are valid.
void merger_run(struct merger *merger, uint64_t until_ns);
// UINT64_MAX if it holds none.
uint64_t merger_next_ns(const struct merger *merger);
void merger_free(struct merger *merger);
