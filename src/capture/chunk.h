// A capture is a short header and a row of chunks, each a header and one zstd frame. The recorder
// can be killed while writing, so an unfinished last chunk is not an error.
#pragma once
#include <zstd.h>

#include "base/buffer.h"
#include "base/error.h"

#define CAPTURE_MAGIC "KYMOCAP\n"
#define BUNDLE_MAGIC "KYMORUN\n"
#define BUNDLE_SIZE_BYTES 8u
#define CAPTURE_MAGIC_BYTES 8u
#define CAPTURE_VERSION 2u
#define CAPTURE_HEADER_BYTES 12u // the magic and the version
#define CAPTURE_SUFFIX ".kymo"

#define CHUNK_HEADER_BYTES 40u
#define CHUNK_MAX_BYTES (16 * MIB)

enum chunk_kind {
    CHUNK_CATALOG = 1,
    CHUNK_EVENTS,
    CHUNK_MARK,   // all events before last_ns precede it; first_ns is that moment by the calendar
    CHUNK_END,    // likewise, and the recording is complete
    CHUNK_TOTALS, // these three are of an epoch: see epochs/index.h
    CHUNK_EDGES,
    CHUNK_INDEX,
    CHUNK_SLOT, // room that is overwritten, and so has no checksum: see epochs/slots.h
};

struct chunk {
    uint32_t kind, track;
    uint64_t first_ns, last_ns;
    uint32_t packed_bytes, content_bytes, checksum;
    uint64_t offset; // of its header in the file; not stored
};

static inline uint64_t chunk_end(const struct chunk *chunk)
{
    return chunk->offset + CHUNK_HEADER_BYTES + chunk->packed_bytes;
}

// Makes the whole chunk in `out`. The content before `split` is compressed apart from the rest.
// After an error, `out` is empty.
MUST_USE struct error *chunk_pack(ZSTD_CCtx *packer, struct chunk *chunk, struct bytes content,
                                  size_t split, struct buffer *out);

// Makes only its header in `out`.
void chunk_write_header(const struct chunk *chunk, struct buffer *out);

enum chunk_state { CHUNK_WHOLE, CHUNK_UNFINISHED, CHUNK_DAMAGED };

enum chunk_state chunk_read_header(int fd, uint64_t offset, uint64_t file_bytes,
                                   struct chunk *chunk);
// False unless the checksum holds.
MUST_USE bool chunk_read_packed(int fd, const struct chunk *chunk, struct buffer *packed);
MUST_USE bool chunk_read_content(int fd, const struct chunk *chunk, ZSTD_DCtx *unpacker,
                                 struct buffer *content);
