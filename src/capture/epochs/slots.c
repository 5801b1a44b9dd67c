#include "capture/epochs/slots.h"

#include "base/files.h"

// Offsets in the root are not to be trusted, and no file is longer.
#define MOST_FILE_BYTES ((uint64_t)1 << 62)

void root_encode(const struct root *root, uint8_t bytes[ROOT_BYTES])
{
    fixed_write(bytes, root->index, 8);
    for (size_t i = 0; i < DRAFT_SLOTS; i++)
        fixed_write(bytes + 8 + 8 * i, root->drafts[i], 8);
}

static bool read_slot_header(int fd, uint64_t offset, struct chunk *slot)
{
    return chunk_read_header(fd, offset, MOST_FILE_BYTES, slot) == CHUNK_WHOLE &&
           slot->kind == CHUNK_SLOT;
}

struct root root_read(int fd, uint64_t start)
{
    struct chunk slot;
    uint8_t bytes[ROOT_BYTES];
    if (!read_slot_header(fd, start + CAPTURE_HEADER_BYTES, &slot) ||
        slot.packed_bytes < sizeof bytes ||
        !fd_read_at(fd, bytes, sizeof bytes, slot.offset + CHUNK_HEADER_BYTES))
        return (struct root){0};
    struct cursor in = cursor_over((struct bytes){bytes, sizeof bytes});
    struct root root = {.index = cursor_fixed(&in, 8) % MOST_FILE_BYTES};
    for (size_t i = 0; i < DRAFT_SLOTS; i++)
        root.drafts[i] = cursor_fixed(&in, 8) % MOST_FILE_BYTES;
    return root;
}

struct draft draft_read(int fd, uint64_t start, const struct root *root)
{
    struct draft newest = {0};
    for (size_t i = 0; i < DRAFT_SLOTS; i++) {
        struct chunk slot, chunk;
        struct buffer content = {0};
        if (root->drafts[i] && read_slot_header(fd, start + root->drafts[i], &slot) &&
            chunk_read_header(fd, slot.offset + CHUNK_HEADER_BYTES, chunk_end(&slot), &chunk) ==
                CHUNK_WHOLE &&
            (chunk.first_ns != newest.size_bytes ? chunk.first_ns > newest.size_bytes
                                                 : chunk.last_ns > newest.settled_ns) &&
            chunk_read_content(fd, &chunk, NULL, &content)) {
            buffer_free(&newest.content);
            newest = (struct draft){
                .size_bytes = chunk.first_ns, .settled_ns = chunk.last_ns, .content = content};
        } else {
            buffer_free(&content);
        }
    }
    return newest;
}
