// An ELF file in memory. Its headers are checked once, and it never changes, so threads share it.
#pragma once
#include <elf.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"
#include "unwind/eh_frame.h"

struct elf_image {
    char *path;
    struct bytes file;
    struct stat status; // all zero if it is not a file
    Elf64_Ehdr header;
    VEC(Elf64_Phdr) segments;
    VEC(Elf64_Shdr) sections;
    struct bytes build_id;
    struct eh_frame unwind;
    uint64_t eh_frame_address; // 0 if there is none
    uint64_t start, end;       // of all that is loaded
    uint8_t *memory;           // if it owns `file`
    // If its process has another root: the path of that, and its own path in there.
    char *root, *path_in_root;
};

// Close the image even if these fail.
MUST_USE struct error *elf_image_open(struct elf_image *image, const char *path);
MUST_USE struct error *elf_image_over(struct elf_image *image, struct bytes memory,
                                      const char *name);
// A copy of a loaded file's segments, each at its offset. It takes over `memory`.
MUST_USE struct error *elf_image_of_loaded(struct elf_image *image, uint8_t *memory, size_t size,
                                           uint64_t bias, const char *name);
// Of a debug file only the sections count: its segments may be missing, or be the program's.
MUST_USE struct error *elf_debug_open(struct elf_image *image, const char *path);
MUST_USE struct error *elf_debug_over(struct elf_image *image, uint8_t *memory, size_t size,
                                      const char *name);
void elf_image_close(struct elf_image *image);

// Empty where the file lacks them.
struct bytes elf_file_bytes(const struct elf_image *image, uint64_t offset, uint64_t size);
struct bytes elf_section_bytes(const struct elf_image *image, const Elf64_Shdr *section);
// From `address` to the end of what its segment has in the file.
struct bytes elf_bytes_at(const struct elf_image *image, uint64_t address);

const Elf64_Phdr *elf_segment(const struct elf_image *image, uint32_t type);
const Elf64_Phdr *elf_segment_around(const struct elf_image *image, uint64_t address);
const Elf64_Shdr *elf_section(const struct elf_image *image, const char *name);
const Elf64_Shdr *elf_section_of_type(const struct elf_image *image, uint32_t type);
const char *elf_section_name(const struct elf_image *image, const Elf64_Shdr *section);
// "" unless a whole string lies there.
const char *elf_string(struct bytes table, uint64_t offset);

bool elf_find_note(const struct elf_image *image, const char *owner, uint32_t type,
                   struct bytes *content);

// Copies the item at `index` of a table that may not be aligned. False past the end.
static inline bool elf_table_item(struct bytes table, size_t index, void *item, size_t item_bytes)
{
    if (index >= table.size / item_bytes)
        return false;
    memcpy(item, table.data + index * item_bytes, item_bytes);
    return true;
}
#define ELF_ITEM(table, index, item) elf_table_item(table, index, item, sizeof *(item))
