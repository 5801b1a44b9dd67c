// Sections that are stored compressed.
#pragma once
#include "base/buffer.h"
#include "binary/elf/elf_image.h"

// .debug_NAME, or else .zdebug_NAME.
const Elf64_Shdr *elf_debug_section(const struct elf_image *image, const char *name);

// The section's content: in the file, or in `unpacked` if it is compressed with zlib or zstd.
// Empty if it is damaged.
struct bytes elf_section_content(const struct elf_image *image, const Elf64_Shdr *section,
                                 struct buffer *unpacked);

// The symbol file in .gnu_debugdata (MiniDebugInfo). On false, `mini` is empty.
bool elf_open_mini_debug(struct elf_image *mini, const struct elf_image *image);
