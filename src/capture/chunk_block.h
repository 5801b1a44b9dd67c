// Reads chunks that follow each other. Those of quiet tracks are so small that a system call for
// each would take most of the time. The functions are in chunk.c.
#pragma once
#include "capture/chunk.h"

#define CHUNK_BLOCK_BYTES 4096

// A part of the file. A zeroed one is empty.
struct chunk_block {
    uint64_t offset;
    size_t size;
    uint8_t bytes[CHUNK_BLOCK_BYTES];
};

// As chunk_read_header. It reads the block anew unless that has the header.
enum chunk_state chunk_block_header(struct chunk_block *block, int fd, uint64_t offset,
                                    uint64_t file_bytes, struct chunk *chunk);
// For the chunk whose header was read last. False unless it is sound and all in the block.
MUST_USE bool chunk_block_content(const struct chunk_block *block, const struct chunk *chunk,
                                  ZSTD_DCtx **unpacker, struct buffer *content);
