// The table of functions that Go's runtime needs, and that stripping therefore keeps: .gopclntab,
// from Go 1.18 on.
#pragma once
#include "binary/elf/elf_image.h"

struct go_table {
    size_t count; // 0 if the file has none
    uint64_t text_start;
    struct bytes names, values, functions;
    size_t flags_offset;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    // Pairs of LEB128 numbers: a change of the frame's size, which begins at -1, and the bytes of
    // code that it holds for.
    struct cursor frame_sizes;
    bool is_outermost, switches_stacks;
};

struct go_table go_table_read(const struct elf_image *image);
struct go_function go_table_function(const struct go_table *table, size_t index);
