// Finds all the code of a function or a source line, inlined copies and cold parts included.
#pragma once
#include "binary/planner/probe_table.h"
#include "binary/symbols/code_map.h"
#include "binary/symbols/linespec.h"
#include "binary/symbols/source_map.h"
#include "settings/settings.h"

struct code_search {
    struct elf_image image, debug;
    struct code_map map;
    struct source_map *lines;
    struct map shared_names; // hashes of the names that several functions have
    bool knows_shared_names;
};

typedef VEC(struct extent) extent_vec;

// Close it even if this fails.
MUST_USE struct error *code_search_open(struct code_search *search, const char *path,
                                        const struct settings *settings);
void code_search_close(struct code_search *search);

// The location of a function: its name, with its file and line if another has that name too.
char *code_search_location(struct code_search *search, const char *name, const char *file,
                           uint64_t line);

// Looks in the functions around `addresses`. `location` is a function's, as above, or FILE:LINE.
// The result is sorted.
extent_vec code_search_find(struct code_search *search, const char *location, bool is_line,
                            const number_vec *addresses);
