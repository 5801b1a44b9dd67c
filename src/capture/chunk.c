#include "capture/chunk.h"

#include <libdeflate.h>

#include "base/files.h"

#define CHECKED_HEADER_BYTES (CHUNK_HEADER_BYTES - 4)
#define WORTH_SPLITTING_BYTES (2 * KIB)
#define MOSTLY_TIMES_BYTES (128 * KIB)
// Its header names this only for programs that link it statically.
#define ZSTD_LITERAL_COMPRESSION ZSTD_c_experimentalParam5

static uint32_t checksum_of(const uint8_t *data, size_t size)
{
    return libdeflate_crc32(0, data, size);
}

// The times of probes are noise, in which the search for repeats is slow and finds nothing. So they
// get a frame of their own, with only Huffman codes.
static void pack_noise(ZSTD_CCtx *packer, struct bytes noise, ZSTD_outBuffer *packed)
{
    ZSTD_CCtx_setParameter(packer, ZSTD_c_targetLength, (int)(64 * KIB));
    ZSTD_CCtx_setParameter(packer, ZSTD_LITERAL_COMPRESSION, 1);
    ZSTD_compressStream2(packer, packed, &(ZSTD_inBuffer){noise.data, noise.size, 0}, ZSTD_e_end);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_targetLength, 0);
    ZSTD_CCtx_setParameter(packer, ZSTD_LITERAL_COMPRESSION, 0);
}

void chunk_pack(ZSTD_CCtx *packer, struct chunk *chunk, struct bytes content, size_t split,
                struct buffer *out)
{
    size_t room = ZSTD_compressBound(content.size) + 256;
    out->count = 0;
    ZSTD_outBuffer packed = {buffer_room(out, CHUNK_HEADER_BYTES + room) + CHUNK_HEADER_BYTES, room,
                             0};
    if (split >= MOSTLY_TIMES_BYTES) {
        ZSTD_compressStream2(packer, &packed, &(ZSTD_inBuffer){content.data, split, 0}, ZSTD_e_end);
        pack_noise(packer, (struct bytes){content.data + split, content.size - split}, &packed);
    } else if (content.size) {
        // A zstd block has one table of codes, so each column gets blocks of its own.
        ZSTD_inBuffer in = {content.data, split, 0};
        ZSTD_CCtx_setPledgedSrcSize(packer, content.size);
        if (split >= WORTH_SPLITTING_BYTES)
            ZSTD_compressStream2(packer, &packed, &in, ZSTD_e_flush);
        in.size = content.size;
        ZSTD_compressStream2(packer, &packed, &in, ZSTD_e_end);
    }
    chunk->packed_bytes = (uint32_t)packed.pos;
    chunk->content_bytes = (uint32_t)content.size;
    chunk->checksum = checksum_of(packed.dst, packed.pos);

    buffer_fixed(out, chunk->kind, 4);
    buffer_fixed(out, chunk->track, 4);
    buffer_fixed(out, chunk->first_ns, 8);
    buffer_fixed(out, chunk->last_ns, 8);
    buffer_fixed(out, chunk->packed_bytes, 4);
    buffer_fixed(out, chunk->content_bytes, 4);
    buffer_fixed(out, chunk->checksum, 4);
    fixed_write(out->items + out->count, checksum_of(out->items, CHECKED_HEADER_BYTES), 4);
    out->count = CHUNK_HEADER_BYTES + packed.pos;
}

enum chunk_state chunk_read_header(int fd, uint64_t offset, uint64_t file_bytes,
                                   struct chunk *chunk)
{
    uint8_t header[CHUNK_HEADER_BYTES];
    if (offset + sizeof header > file_bytes || !fd_read_at(fd, header, sizeof header, offset))
        return CHUNK_UNFINISHED;
    struct cursor in = cursor_over((struct bytes){header, sizeof header});
    chunk->offset = offset;
    chunk->kind = (uint32_t)cursor_fixed(&in, 4);
    chunk->track = (uint32_t)cursor_fixed(&in, 4);
    chunk->first_ns = cursor_fixed(&in, 8);
    chunk->last_ns = cursor_fixed(&in, 8);
    chunk->packed_bytes = (uint32_t)cursor_fixed(&in, 4);
    chunk->content_bytes = (uint32_t)cursor_fixed(&in, 4);
    chunk->checksum = (uint32_t)cursor_fixed(&in, 4);
    if (cursor_fixed(&in, 4) != checksum_of(header, CHECKED_HEADER_BYTES))
        return CHUNK_DAMAGED;
    return chunk_end(chunk) <= file_bytes ? CHUNK_WHOLE : CHUNK_UNFINISHED;
}

bool chunk_read_content(int fd, const struct chunk *chunk, ZSTD_DCtx *unpacker,
                        struct buffer *content)
{
    if (chunk->content_bytes > CHUNK_MAX_BYTES || chunk->packed_bytes > CHUNK_MAX_BYTES)
        return false;
    SCOPED_BUFFER(packed);
    if (!fd_read_at(fd, buffer_room(&packed, chunk->packed_bytes), chunk->packed_bytes,
                    chunk->offset + CHUNK_HEADER_BYTES) ||
        checksum_of(packed.items, chunk->packed_bytes) != chunk->checksum)
        return false;
    content->count = 0;
    uint8_t *room = buffer_room(content, chunk->content_bytes);
    content->count = chunk->content_bytes;
    return ZSTD_decompressDCtx(unpacker, room, content->count, packed.items, chunk->packed_bytes) ==
           content->count;
}
