#include "binary/elf/elf_packed.h"

#include <endian.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#include "bare/text.h"

enum { COMPRESSED_BY_ZSTD = 2 }; // older headers lack the name

// Deflate can do no better. A file that claims more could exhaust the recorder's memory.
#define MAX_EXPANSION 1032
#define XZ_MEMORY_BYTES (256 * MIB) // xz -9 needs 65 MiB to decompress

const Elf64_Shdr *elf_debug_section(const struct elf_image *image, const char *name)
{
    SCOPED_MEMORY char *plain = text_format(".debug_%s", name),
                       *packed = text_format(".zdebug_%s", name);
    const Elf64_Shdr *section = elf_section(image, plain);
    return section ? section : elf_section(image, packed);
}

static bool unpack(uint32_t method, struct bytes packed, uint8_t *to, size_t size)
{
    if (method == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(to, size, packed.data, packed.size) == size;
    struct libdeflate_decompressor *inflater =
        method == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
    bool done = inflater && libdeflate_zlib_decompress(inflater, packed.data, packed.size, to, size,
                                                       NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return done;
}

struct bytes elf_section_content(const struct elf_image *image, const Elf64_Shdr *section,
                                 struct buffer *unpacked)
{
    struct bytes stored = elf_section_bytes(image, section);
    struct cursor in = cursor_over(stored);
    Elf64_Chdr header = {.ch_type = ELFCOMPRESS_ZLIB};
    if (section && section->sh_flags & SHF_COMPRESSED) {
        ELF_ITEM(cursor_bytes(&in, sizeof header), 0, &header);
    } else if (section && text_after(elf_section_name(image, section), ".zdebug")) {
        cursor_bytes(&in, strlen("ZLIB"));
        header.ch_size = be64toh(cursor_fixed(&in, 8));
    } else {
        return stored;
    }
    // Without memory for it the names are poorer, but the recording goes on.
    uint8_t *memory = header.ch_size && header.ch_size / MAX_EXPANSION <= stored.size
                          ? malloc(header.ch_size)
                          : NULL;
    if (!memory ||
        !unpack(header.ch_type, cursor_bytes(&in, cursor_left(&in)), memory, header.ch_size)) {
        free(memory);
        return (struct bytes){0};
    }
    buffer_free(unpacked);
    *unpacked =
        (struct buffer){.items = memory, .count = header.ch_size, .capacity = header.ch_size};
    return buffer_bytes(unpacked);
}

bool elf_open_mini_debug(struct elf_image *mini, const struct elf_image *image)
{
    *mini = (struct elf_image){0};
    struct bytes packed = elf_section_bytes(image, elf_section(image, ".gnu_debugdata"));
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    if (!packed.size || lzma_stream_decoder(&stream, XZ_MEMORY_BYTES, 0) != LZMA_OK)
        return false;
    struct buffer content = {0};
    lzma_ret status;
    do {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_room(&content, stream.avail_out);
        status = lzma_code(&stream, LZMA_FINISH);
        content.count = stream.total_out;
    } while (status == LZMA_OK && content.count / MAX_EXPANSION <= packed.size);
    lzma_end(&stream);
    struct error *error = elf_debug_over(mini, content.items, content.count, image->path);
    bool opened = !error && status == LZMA_STREAM_END;
    if (!opened)
        elf_image_close(mini);
    error_free(error);
    return opened;
}
