#include "capture/chunk.h"
#include "capture/chunk_block.h"

#include <libdeflate.h>
#include <zstd_errors.h>

#include "base/files.h"

#define CHECKED_HEADER_BYTES (CHUNK_HEADER_BYTES - 4)
// Below this, a second table of codes costs more than it saves.
#define WORTH_SPLITTING_BYTES (2 * KIB)
// Only chunks of probes get this large.
#define MOSTLY_TIMES_BYTES (128 * KIB)
// The least that zstd allows to be spent on looking for repeats.
#define NOISE_HASH_LOG 6
#define NOISE_MIN_MATCH 7

static uint32_t checksum_of(const uint8_t *data, size_t size)
{
    return libdeflate_crc32(0, data, size);
}

static struct error *checked(size_t result)
{
    return ZSTD_isError(result) ? error_new("cannot compress: %s", ZSTD_getErrorName(result))
                                : NULL;
}

static struct error *compress(ZSTD_CCtx *packer, struct bytes content, ZSTD_EndDirective ending,
                              ZSTD_outBuffer *packed)
{
    size_t left = ZSTD_compressStream2(
        packer, packed, &(ZSTD_inBuffer){.src = content.data, .size = content.size, .pos = 0},
        ending);
    TRY(checked(left));
    return left ? error_new("cannot compress: the result is larger than zstd's bound") : NULL;
}

// The times of probes are noise, in which the search for repeats finds nothing. So they get a frame
// of their own, with little more than Huffman codes. A parameter of 0 is zstd's default.
static struct error *expect_noise(ZSTD_CCtx *packer, bool is_noise)
{
    TRY(checked(ZSTD_CCtx_setParameter(packer, ZSTD_c_hashLog, is_noise ? NOISE_HASH_LOG : 0)));
    return checked(ZSTD_CCtx_setParameter(packer, ZSTD_c_minMatch, is_noise ? NOISE_MIN_MATCH : 0));
}

static struct error *pack_content(ZSTD_CCtx *packer, struct bytes content, size_t split,
                                  ZSTD_outBuffer *packed)
{
    if (!packer)
        return error_new("cannot compress: out of memory");
    // The last call may have failed in the middle of a frame.
    TRY(checked(ZSTD_CCtx_reset(packer, ZSTD_reset_session_only)));
    TRY(expect_noise(packer, false));
    struct bytes first = {content.data, split}, rest = {content.data + split, content.size - split};
    if (split >= MOSTLY_TIMES_BYTES) {
        TRY(compress(packer, first, ZSTD_e_end, packed));
        TRY(expect_noise(packer, true));
        return compress(packer, rest, ZSTD_e_end, packed);
    }
    if (split < WORTH_SPLITTING_BYTES)
        return compress(packer, content, ZSTD_e_end, packed);
    // A zstd block has one table of codes, so each column gets blocks of its own.
    TRY(checked(ZSTD_CCtx_setPledgedSrcSize(packer, content.size)));
    TRY(compress(packer, first, ZSTD_e_flush, packed));
    return compress(packer, rest, ZSTD_e_end, packed);
}

void chunk_write_header(const struct chunk *chunk, struct buffer *out)
{
    out->count = 0;
    buffer_fixed(out, chunk->kind, 4);
    buffer_fixed(out, chunk->track, 4);
    buffer_fixed(out, chunk->first_ns, 8);
    buffer_fixed(out, chunk->last_ns, 8);
    buffer_fixed(out, chunk->packed_bytes, 4);
    buffer_fixed(out, chunk->content_bytes, 4);
    buffer_fixed(out, chunk->checksum, 4);
    buffer_fixed(out, checksum_of(out->items, CHECKED_HEADER_BYTES), 4);
}

struct error *chunk_pack(ZSTD_CCtx *packer, struct chunk *chunk, struct bytes content, size_t split,
                         struct buffer *out)
{
    size_t room = ZSTD_compressBound(content.size) + 256;
    out->count = 0;
    ZSTD_outBuffer packed = {.dst =
                                 buffer_room(out, CHUNK_HEADER_BYTES + room) + CHUNK_HEADER_BYTES,
                             .size = room,
                             .pos = 0};
    if (content.size)
        TRY(pack_content(packer, content, split, &packed));
    chunk->packed_bytes = (uint32_t)packed.pos;
    chunk->content_bytes = (uint32_t)content.size;
    chunk->checksum = checksum_of(packed.dst, packed.pos);

    chunk_write_header(chunk, out);
    out->count = CHUNK_HEADER_BYTES + packed.pos;
    return NULL;
}

static enum chunk_state decode_header(const uint8_t *header, uint64_t offset, uint64_t file_bytes,
                                      struct chunk *chunk)
{
    struct cursor in = cursor_over((struct bytes){header, CHUNK_HEADER_BYTES});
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

enum chunk_state chunk_read_header(int fd, uint64_t offset, uint64_t file_bytes,
                                   struct chunk *chunk)
{
    uint8_t header[CHUNK_HEADER_BYTES];
    if (offset + sizeof header > file_bytes || !fd_read_at(fd, header, sizeof header, offset))
        return CHUNK_UNFINISHED;
    return decode_header(header, offset, file_bytes, chunk);
}

enum chunk_state chunk_block_header(struct chunk_block *block, int fd, uint64_t offset,
                                    uint64_t file_bytes, struct chunk *chunk)
{
    if (offset < block->offset || offset + CHUNK_HEADER_BYTES > block->offset + block->size) {
        block->offset = offset;
        block->size = MIN(excess(file_bytes, offset), sizeof block->bytes);
        if (block->size < CHUNK_HEADER_BYTES ||
            !fd_read_at(fd, block->bytes, block->size, offset)) {
            block->size = 0;
            return chunk_read_header(fd, offset, file_bytes, chunk);
        }
    }
    return decode_header(block->bytes + (offset - block->offset), offset, file_bytes, chunk);
}

bool chunk_read_packed(int fd, const struct chunk *chunk, struct buffer *packed)
{
    packed->count = 0;
    return chunk->packed_bytes <= CHUNK_MAX_BYTES &&
           fd_read_at(fd, buffer_room(packed, chunk->packed_bytes), chunk->packed_bytes,
                      chunk->offset + CHUNK_HEADER_BYTES) &&
           checksum_of(packed->items, chunk->packed_bytes) == chunk->checksum;
}

static bool unpack(const uint8_t *packed, const struct chunk *chunk, ZSTD_DCtx *unpacker,
                   struct buffer *content)
{
    if (chunk->content_bytes > CHUNK_MAX_BYTES)
        return false;
    content->count = 0;
    uint8_t *room = buffer_room(content, chunk->content_bytes);
    content->count = chunk->content_bytes;
    size_t size =
        unpacker ? ZSTD_decompressDCtx(unpacker, room, content->count, packed, chunk->packed_bytes)
                 : ZSTD_decompress(room, content->count, packed, chunk->packed_bytes);
    // The chunk is sound, and must not be called damaged.
    if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation)
        alloc_fail();
    return size == content->count;
}

bool chunk_read_content(int fd, const struct chunk *chunk, ZSTD_DCtx *unpacker,
                        struct buffer *content)
{
    SCOPED_BUFFER(packed);
    return chunk_read_packed(fd, chunk, &packed) && unpack(packed.items, chunk, unpacker, content);
}

bool chunk_block_content(const struct chunk_block *block, const struct chunk *chunk,
                         ZSTD_DCtx **unpacker, struct buffer *content)
{
    // What unpacks to much more waits until its events are due, which bounds memory.
    if (chunk_end(chunk) > block->offset + block->size || chunk->content_bytes > CHUNK_BLOCK_BYTES)
        return false;
    if (!*unpacker)
        *unpacker = ZSTD_createDCtx();
    const uint8_t *packed = block->bytes + (chunk->offset - block->offset) + CHUNK_HEADER_BYTES;
    return checksum_of(packed, chunk->packed_bytes) == chunk->checksum &&
           unpack(packed, chunk, *unpacker, content);
}
