#include "cli/top/display.h"

#include "bare/text.h"
#include "base/escape.h"
#include "base/units.h"
#include "cli/top/screen.h"
#include "export/text/print.h"

#define ESCAPE 27
#define LEAST_WINDOW_NS (NS_PER_S + NS_PER_S / 4)
#define MOST_WINDOW_NS (80 * NS_PER_S)
#define PRINTED_ROWS 10
#define PRINTED_WIDTH 160
#define LIST_KEYS "q quit  Tab pane  Enter open  s sort  z zoom  +/- seconds  Space pause"
#define DETAIL_KEYS "Esc back  q quit"

// The line of the columns' names, and one for each row.
static text_vec table_lines(const struct table *table, struct print_options options)
{
    SCOPED_MEMORY char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    text_vec lines = {0};
    if (out) {
        print_text(out, table, options);
        fclose(out);
    }
    for (char *rest = text; lines.count <= table->rows.count;)
        VEC_PUSH(lines, text_copy(rest ? strsep(&rest, "\n") : ""));
    return lines;
}

static void sort_pane(struct display *display, size_t pane)
{
    struct table *table = &display->frame->panes[pane].table;
    struct pane_view *view = &display->views[pane];
    table_sort_by_rank(table);
    if (view->sort && table_column(table, view->sort) != SIZE_MAX)
        error_free(table_sort_by(table, view->sort));
    view->row = MIN(view->row, excess(table->rows.count, 1));
}

void display_set_frame(struct display *display, struct frame *frame)
{
    frame_free(display->frame);
    display->frame = frame;
    for (size_t pane = 0; pane < PANES; pane++)
        sort_pane(display, pane);
}

// Each pane gets its line of names and one row, while there is room. The other lines are dealt out
// in turn, two to the pane in focus.
static void share_lines(const struct display *display, size_t lines, size_t heights[PANES])
{
    for (size_t before = SIZE_MAX; lines != before;) {
        before = lines;
        for (size_t turn = 0; turn <= PANES; turn++) {
            size_t pane = (display->focus + turn) % PANES,
                   rows = display->frame->panes[pane].table.rows.count,
                   more = heights[pane] || !rows ? 1 : 2;
            bool is_shown = pane == display->focus || (rows && !display->is_zoomed);
            if (is_shown && heights[pane] <= rows && more <= lines) {
                heights[pane] += more;
                lines -= more;
            }
        }
    }
}

static void draw_pane(struct display *display, size_t index, unsigned line, size_t height,
                      unsigned width)
{
    const struct pane *pane = &display->frame->panes[index];
    struct pane_view *view = &display->views[index];
    size_t rows = height - 1, count = pane->table.rows.count;
    bool has_focus = index == display->focus;
    view->first_row = MIN(MIN(view->first_row, view->row), excess(count, rows));
    view->first_row = MAX(view->first_row, excess(view->row + 1, MAX(rows, 1)));
    SCOPED(text_vec_free)
    text_vec lines = table_lines(&pane->table, (struct print_options){.width = width});
    SCOPED_MEMORY char *title = text_format(" [%zu] %s%s%s", index + 1, pane->title,
                                            view->sort ? " by " : "", view->sort ? view->sort : "");
    screen_put(line, STYLE_UNDERLINED, count ? lines.items[0] : "nothing", title);
    for (size_t i = 0, row = view->first_row; i < rows && row < count; i++, row++)
        screen_put(line + 1 + (unsigned)i,
                   has_focus && row == view->row ? STYLE_REVERSED : STYLE_PLAIN,
                   lines.items[row + 1], NULL);
    if (has_focus)
        display->page_rows = rows;
}

// Long lines are broken at a space.
static void draw_details(struct display *display, size_t lines, unsigned width)
{
    size_t line = 0;
    for (size_t i = display->first_detail; i < display->details.count; i++) {
        const char *rest = display->details.items[i];
        do {
            size_t size = strnlen(rest, width);
            const char *space = rest[size] ? memrchr(rest + 1, ' ', size) : NULL;
            size = space ? (size_t)(space - rest) : size;
            SCOPED_MEMORY char *part = text_copy_part(rest, size);
            if (line < lines)
                screen_put((unsigned)++line, STYLE_PLAIN, part, NULL);
            rest += size;
        } while (*rest && line < lines);
    }
    display->page_rows = lines;
}

void display_draw(struct display *display)
{
    struct screen_size size = screen_begin();
    const struct frame *frame = display->frame;
    size_t lines = excess(size.lines, 2), heights[PANES] = {0};
    SCOPED_MEMORY char *heading = text_format("kymo top: %s", frame ? frame->heading : "reading");
    screen_put(0, STYLE_BOLD, heading, display->is_paused ? " PAUSED" : NULL);
    if (display->details.count)
        draw_details(display, lines, size.columns);
    else if (frame)
        share_lines(display, lines, heights);
    for (size_t pane = 0, line = 1; pane < PANES; line += heights[pane++])
        if (heights[pane])
            draw_pane(display, pane, (unsigned)line, heights[pane], size.columns);
    if (size.lines > 1)
        screen_put(size.lines - 1, STYLE_BOLD, display->details.count ? DETAIL_KEYS : LIST_KEYS,
                   NULL);
    screen_show();
}

static void add_stack_lines(text_vec *lines, const char *stack)
{
    SCOPED_MEMORY char *frames = text_copy(stack);
    VEC_PUSH(*lines, text_copy(""));
    VEC_PUSH(*lines, text_copy("stack, innermost first:"));
    for (char *last; (last = strrchr(frames, ';')); *last = '\0')
        VEC_PUSH(*lines, text_format("  %s", last + 1));
    VEC_PUSH(*lines, text_format("  %s", frames));
}

// A line for each of its cells, in full, and then its stack.
static void open_row(struct display *display)
{
    const struct table *table = &display->frame->panes[display->focus].table;
    if (!table->rows.count)
        return;
    const struct table_row *row = &table->rows.items[display->views[display->focus].row];
    const char *stack = NULL;
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct cell *cell = table_cell(table, row, i);
        if (!cell->type || (cell->type == VALUE_TEXT && !*cell->text))
            continue;
        if (text_equal(table->columns.items[i].name, "stack")) {
            stack = cell->text;
            continue;
        }
        SCOPED(table_free) struct table one = {0};
        table_add_columns(&one, &table->columns.items[i], 1);
        table_add_row(&one, 0);
        table_put_cell(&one, *cell);
        SCOPED(text_vec_free)
        text_vec lines = table_lines(&one, (struct print_options){.all = true});
        VEC_PUSH(display->details,
                 text_format("%s: %s", lines.items[0] + strspn(lines.items[0], " "),
                             lines.items[1] + strspn(lines.items[1], " ")));
    }
    if (stack)
        add_stack_lines(&display->details, stack);
    display->first_detail = 0;
}

static bool is_sortable(const struct table *table, size_t column)
{
    bool has_value = false;
    VEC_EACH (row, table->rows)
        has_value |= table_cell(table, row, column)->type != VALUE_NONE;
    return has_value && table->columns.items[column].role != COLUMN_MINOR;
}

// The pane's own order lies between the last column and the first.
static void sort_by_next(struct display *display, bool backwards)
{
    const struct table *table = &display->frame->panes[display->focus].table;
    struct pane_view *view = &display->views[display->focus];
    size_t count = table->columns.count,
           column = MIN(view->sort ? table_column(table, view->sort) : count, count);
    do
        column = (column + (backwards ? count : 1)) % (count + 1);
    while (column < count && !is_sortable(table, column));
    *view = (struct pane_view){.sort = column < count ? table->columns.items[column].name : NULL};
    sort_pane(display, display->focus);
}

static void focus_next(struct display *display, bool backwards)
{
    for (size_t tried = 0; tried < PANES; tried++) {
        display->focus = (display->focus + (backwards ? PANES - 1 : 1)) % PANES;
        if (display->frame->panes[display->focus].table.rows.count)
            return;
    }
}

static size_t moved(const struct display *display, size_t place, size_t count, int key)
{
    place = key == PRESSED_UP || key == 'k'     ? excess(place, 1)
            : key == PRESSED_DOWN || key == 'j' ? place + 1
            : key == PRESSED_PAGE_UP            ? excess(place, display->page_rows)
            : key == PRESSED_PAGE_DOWN          ? place + display->page_rows
            : key == PRESSED_HOME               ? 0
            : key == PRESSED_END                ? count
                                                : place;
    return MIN(place, excess(count, 1));
}

bool display_take_key(struct display *display, int key)
{
    if (key == 'q' || !display->frame)
        return key != 'q';
    if (display->details.count) {
        display->first_detail = moved(display, display->first_detail, display->details.count, key);
        if (key == ESCAPE || key == '\n' || key == PRESSED_LEFT)
            text_vec_free(&display->details);
        return true;
    }
    struct pane_view *view = &display->views[display->focus];
    view->row =
        moved(display, view->row, display->frame->panes[display->focus].table.rows.count, key);
    if (key == '\t' || key == PRESSED_BACK_TAB)
        focus_next(display, key != '\t');
    else if (key >= '1' && key < '1' + PANES)
        display->focus = (size_t)(key - '1');
    else if (key == '\n' || key == PRESSED_RIGHT)
        open_row(display);
    else if (key == 's' || key == '>' || key == 'S' || key == '<')
        sort_by_next(display, key == 'S' || key == '<');
    else if (key == 'z' || key == ESCAPE)
        display->is_zoomed = key == 'z' && !display->is_zoomed;
    else if (key == '+' || key == '=')
        display->window_ns = MIN(2 * display->window_ns, MOST_WINDOW_NS);
    else if (key == '-')
        display->window_ns = MAX(display->window_ns / 2, LEAST_WINDOW_NS);
    else if (key == ' ')
        display->is_paused = !display->is_paused;
    return true;
}

void display_free(struct display *display)
{
    frame_free(display->frame);
    text_vec_free(&display->details);
}

void frame_print(FILE *out, struct frame *frame)
{
    fputs("kymo top: ", out);
    print_line(out, frame->heading);
    for (size_t i = 0; i < PANES; i++) {
        struct pane *pane = &frame->panes[i];
        if (!pane->table.rows.count)
            continue;
        table_cut(&pane->table, PRINTED_ROWS);
        fprintf(out, "\n%s\n", pane->title);
        print_text(out, &pane->table,
                   (struct print_options){.width = i == PANE_FINDINGS ? 0 : PRINTED_WIDTH});
    }
}
