// Tables with rules, as Omnitrace prints them.
#pragma once
#include <stdio.h>

#include "base/buffer.h"

// The first row is the heading.
struct grid {
    text_vec cells;
    size_t columns;
};

// A cell that begins with this is set to the right.
#define GRID_RIGHT "\x01"

PRINTF_LIKE(2) void grid_put(struct grid *grid, const char *format, ...);
void grid_end_heading(struct grid *grid);
// `title` may be NULL. Cells are cut at `most_width`, unless that is 0.
void grid_print(FILE *out, const struct grid *grid, const char *title, size_t most_width);
void grid_print_markdown(FILE *out, const struct grid *grid);
void grid_print_separated(FILE *out, const struct grid *grid, const char *separator);
void grid_free(struct grid *grid);
