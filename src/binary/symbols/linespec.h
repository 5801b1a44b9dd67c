// Linespecs, as in gdb: a function or FILE:LINE, written by a user.
//
// A function goes by its symbol, or by its qualified name. Leaving out the parameters or the
// template arguments means all overloads and instances. A symbol's version is ignored.
#pragma once
#include "binary/elf/elf_image.h"

bool linespec_is_line(const char *spec);
bool linespec_names_line(const char *spec, const char *file, unsigned line);
// `symbol` is "" if the function at `start` has none.
bool linespec_names_function(const char *spec, const char *symbol, const char *module_name,
                             uint64_t start);
// Appends the addresses of the functions that it names, by any of their aliases.
void linespec_find_functions(const char *spec, const struct elf_image *image,
                             number_vec *addresses);

#define MOST_SUGGESTIONS 4

// The few names that are nearest to a linespec that was not found, the best first.
struct suggestions {
    const char *spec;
    struct suggestion {
        char *name;
        size_t distance;
    } best[MOST_SUGGESTIONS];
};

void suggestions_consider_functions(struct suggestions *suggestions, const struct elf_image *image);
void suggestions_consider_line(struct suggestions *suggestions, const char *file, unsigned line);
// "; did you mean ...?", or "" if nothing is near.
char *suggestions_text(const struct suggestions *suggestions);
void suggestions_free(struct suggestions *suggestions);
