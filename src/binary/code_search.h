// Finds all the code of a function or a source line, inlined copies and cold parts included.
#pragma once
#include "binary/catalogue.h"
#include "binary/code_map.h"
#include "binary/source_map.h"
#include "settings/settings.h"

struct code_search {
    struct elf_image image, debug;
    struct code_map map;
    struct source_map *lines;
};

typedef VEC(struct span) span_vec;

// Close it even if this fails.
MUST_USE struct error *code_search_open(struct code_search *search, const char *path,
                                        const struct settings *settings);
void code_search_close(struct code_search *search);

// Looks in the functions around `homes`. `location` is a function's name, or FILE:LINE. The result
// is sorted.
span_vec code_search_find(struct code_search *search, const char *location, bool is_line,
                          const number_vec *homes);

// Whether `place`, as a user writes it, is FILE:LINE; and whether it means that line.
bool place_is_line(const char *place);
bool place_names_line(const char *place, const char *file, unsigned line);
// Whether it means that function.
bool place_names_function(const char *place, const char *symbol, const char *module_name,
                          uint64_t start);
