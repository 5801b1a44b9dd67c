#include "omnitrace/export/grid.h"

#include <stdarg.h>

#include "base/escape.h"

#define CUT_MARK "..."

void grid_put(struct grid *grid, const char *format, ...)
{
    SCOPED_MEMORY char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    text = vasprintf(&text, format, arguments) < 0 ? NULL : text;
    va_end(arguments);
    SCOPED_BUFFER(cell);
    bool is_right = *format == *GRID_RIGHT;
    buffer_append(&cell, GRID_RIGHT, is_right);
    escape_for_terminal(&cell, text ? text + is_right : "");
    VEC_PUSH(grid->cells, text_copy(buffer_text(&cell)));
}

void grid_end_heading(struct grid *grid)
{
    grid->columns = grid->cells.count;
}

static const char *content_of(const char *cell)
{
    return cell + (*cell == *GRID_RIGHT);
}

static void print_rule(FILE *out, const size_t *widths, size_t count, char joint)
{
    for (size_t column = 0; column < count; column++) {
        fputc(column ? joint : '|', out);
        for (size_t i = 0; i < widths[column] + 2; i++)
            fputc('-', out);
    }
    fputs("|\n", out);
}

static void print_cell(FILE *out, const char *cell, size_t width, bool is_centred)
{
    const char *text = content_of(cell);
    size_t size = strlen(text), room = excess(width, size),
           before = is_centred     ? room / 2
                    : text != cell ? room
                                   : 0;
    if (size <= width) {
        fprintf(out, "| %*s%s%*s ", (int)before, "", text, (int)(room - before), "");
        return;
    }
    for (size = excess(width, strlen(CUT_MARK)); size && (text[size] & 0xc0) == 0x80;)
        size--;
    fprintf(out, "| %.*s%-*s ", (int)size, text, (int)(width - size), CUT_MARK);
}

static size_t *measure(const struct grid *grid, size_t most_width)
{
    size_t *widths = NEW_ARRAY(size_t, grid->columns);
    for (size_t i = 0; i < grid->cells.count; i++) {
        size_t size = strlen(content_of(grid->cells.items[i]));
        widths[i % grid->columns] =
            MAX(widths[i % grid->columns],
                most_width && i >= grid->columns ? MIN(size, most_width) : size);
    }
    return widths;
}

static void print_rows(FILE *out, const struct grid *grid, const size_t *widths)
{
    for (size_t i = 0; grid->columns && i < grid->cells.count; i++) {
        print_cell(out, grid->cells.items[i], widths[i % grid->columns], i < grid->columns);
        if ((i + 1) % grid->columns == 0)
            fputs("|\n", out);
        if (i + 1 == grid->columns)
            print_rule(out, widths, grid->columns, '|');
    }
}

void grid_print(FILE *out, const struct grid *grid, const char *title, size_t most_width)
{
    SCOPED_MEMORY size_t *widths = measure(grid, most_width);
    size_t whole = 3 * (grid->columns - 1);
    for (size_t column = 0; column < grid->columns; column++)
        whole += widths[column];
    size_t lacking = excess(title ? strlen(title) : 0, whole);
    widths[0] += lacking;
    print_rule(out, widths, grid->columns, '-');
    if (title) {
        print_cell(out, title, whole + lacking, true);
        fputs("|\n", out);
        print_rule(out, widths, grid->columns, '-');
    }
    print_rows(out, grid, widths);
    print_rule(out, widths, grid->columns, '-');
}

void grid_print_markdown(FILE *out, const struct grid *grid)
{
    SCOPED_MEMORY size_t *widths = measure(grid, 0);
    print_rows(out, grid, widths);
}

void grid_print_separated(FILE *out, const struct grid *grid, const char *separator)
{
    for (size_t i = 0; i < grid->cells.count; i++) {
        const char *text = content_of(grid->cells.items[i]),
                   *quote = strstr(text, separator) ? "\"" : "";
        fprintf(out, "%s%s%s%s%s", quote, text, quote, separator,
                (i + 1) % grid->columns ? "" : "\n");
    }
}

void grid_free(struct grid *grid)
{
    text_vec_free(&grid->cells);
}
