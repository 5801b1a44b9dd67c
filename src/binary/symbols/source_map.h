// Source lines and inlined calls by address, from DWARF. Not for several threads at once.
#pragma once
#include "binary/elf/elf_image.h"

struct source_map;

// NULL if the image has no DWARF that can be read.
struct source_map *source_map_open(const struct elf_image *image);
// Names the file that dwz made, before the first lookup. Without this, libdw searches by itself.
void source_map_share(struct source_map *map, const struct elf_image *shared);
void source_map_close(struct source_map *map);

// The texts last as long as the map.
struct source_frame {
    const char *symbol;       // of an inlined function; NULL for the outermost frame
    const char *outer_symbol; // of the outermost frame, in case no symbol table has it
    const char *file;         // NULL if unknown
    unsigned line;
    const char *function_file; // where the function is defined
    unsigned function_line;
    unsigned function_column; // only of a lambda
    // If an inlined C++ function has no linkage name: code of a copy that is not inlined, or 0.
    uint64_t copy_address;
};
typedef VEC(struct source_frame) source_frame_vec;

// Replaces `frames` with those at `address`, outermost first. There is at least one. `map` may be
// NULL.
void source_frames_at(struct source_map *map, uint64_t address, source_frame_vec *frames);

struct source_row {
    uint64_t address;
    const char *file;
    unsigned line;
};
typedef VEC(struct source_row) source_row_vec;

// Appends the rows of the line table that apply between two addresses of one function.
void source_rows_between(struct source_map *map, uint64_t start, uint64_t end,
                         source_row_vec *rows);

// The file that was compiled to give this address, or NULL.
const char *source_unit_at(struct source_map *map, uint64_t address);
