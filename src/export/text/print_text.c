// Tables for people: figures first and labels last, rounded, without what is minor or empty.
#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bare/text.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/units.h"
#include "export/text/print.h"

#define GAP "  "
#define INNER_TEXT_WIDTH ((size_t)48)
#define LEAST_LABEL_WIDTH ((size_t)32)
#define MAX_INDENT 40u

struct shown_column {
    size_t index, width;
    bool is_text, is_of_devices;
};

unsigned terminal_width(FILE *out)
{
    struct winsize size = {0};
    return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void print_title(FILE *out, const char *text)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    bool is_bold =
        isatty(fileno(out)) && !(refusal && *refusal) && terminal && strcmp(terminal, "dumb") != 0;
    SCOPED_BUFFER(line);
    escape_for_terminal(&line, text);
    fprintf(out, is_bold ? "\033[1m%s\033[0m\n" : "%s\n", buffer_text(&line));
}

static void format_count(struct buffer *out, uint64_t count)
{
    if (count >= 1000)
        format_count(out, count / 1000);
    buffer_print(out, count >= 1000 ? ",%03" PRIu64 : "%" PRIu64, count % 1000);
}

static void format_cell(struct buffer *out, const struct cell *cell)
{
    bool is_real = cell->type >= VALUE_PERCENT;
    double value = is_real                      ? cell->real
                   : cell->type == VALUE_SIGNED ? (double)(int64_t)cell->number
                                                : (double)cell->number;
    enum value_type type = cell->unit ? cell->unit : cell->type;
    if (type == VALUE_TEXT)
        escape_for_terminal(out, cell->text);
    else if (type == VALUE_FLAG)
        buffer_print(out, cell->number ? "yes" : "no");
    else if (type == VALUE_ID)
        buffer_print(out, "%" PRIu64, cell->number);
    else if (type == VALUE_SIGNED)
        buffer_print(out, "%" PRId64, (int64_t)cell->number);
    else if (type == VALUE_DOUBLE)
        buffer_print(out, "%s", format_double(value).text);
    else if (type == VALUE_NS || type == VALUE_BYTES)
        buffer_print(
            out, "%s%s", value < 0 ? "-" : "",
            value == 0
                ? "0"
                : (type == VALUE_NS ? format_ns(fabs(value)) : format_bytes(fabs(value))).text);
    else if (type == VALUE_PERCENT)
        buffer_print(out, "%.1f%%", value);
    else if (type == VALUE_COUNT || (is_real && value >= 1000 && value < 1e18))
        format_count(out, is_real ? (uint64_t)llround(value) : cell->number);
    else if (is_real)
        buffer_print(out, "%.4g", value);
}

static const char *cell_text(struct buffer *out, const struct table *table,
                             const struct table_row *row, size_t column)
{
    const struct column *kind = &table->columns.items[column];
    out->count = 0;
    if (!row) {
        // The figures show their unit.
        escape_for_terminal(out, kind->name);
        out->count -=
            kind->type >= VALUE_NS && text_ends_with(kind->name, "_ns") ? strlen("_ns") : 0;
        out->count -=
            kind->type == VALUE_PERCENT && text_ends_with(kind->name, "_pct") ? strlen("_pct") : 0;
        return buffer_text(out);
    }
    const struct cell *cell = table_cell(table, row, column);
    if (kind->role == COLUMN_LABEL)
        buffer_print(out, "%*s", (int)MIN(row->indent, MAX_INDENT), "");
    if (kind->role == COLUMN_LABEL && row->indent > MAX_INDENT)
        buffer_print(out, "[%u] ", row->indent);
    if (kind->type != VALUE_FLAG || cell->number)
        format_cell(out, cell);
    return buffer_text(out);
}

static size_t text_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

// A path, a module+0x1a40 or a device with its address loses its beginning, and anything else its
// end.
static void print_fitted(struct buffer *line, const char *text, const struct shown_column *column)
{
    size_t width = text_width(text);
    if (width <= column->width) {
        int padding = (int)(column->width - width);
        buffer_print(line, "%*s%s%*s", column->is_text ? 0 : padding, "", text,
                     column->is_text ? padding : 0, "");
        return;
    }
    const char *cut = text, *offset = strstr(text, "+0x");
    bool keeps_end = (column->is_of_devices && strstr(text, " (")) || *text == '/' ||
                     (offset && !strchr(offset, ' '));
    for (size_t kept = column->width - 3, skipped = keeps_end ? width - kept : kept;
         skipped || (*cut & 0xc0) == 0x80; cut++)
        skipped -= (*cut & 0xc0) != 0x80;
    if (keeps_end)
        buffer_print(line, "...%s", cut);
    else
        buffer_print(line, "%.*s...", (int)(cut - text), text);
}

static bool is_shown(const struct table_row *row, struct print_options options)
{
    return options.all || !row->minor;
}

// Gives a width of 0 if there is nothing to see in it.
static struct shown_column measure(const struct table *table, size_t index,
                                   struct print_options options)
{
    SCOPED_BUFFER(scratch);
    const struct column *kind = &table->columns.items[index];
    struct shown_column column = {index, text_width(cell_text(&scratch, table, NULL, index)),
                                  kind->type <= VALUE_TEXT, text_equal(kind->name, "device")};
    bool any = options.all || !table->rows.count || kind->role == COLUMN_ALWAYS;
    VEC_EACH (row, table->rows) {
        const char *text = is_shown(row, options) ? cell_text(&scratch, table, row, index) : "";
        any |= *text != '\0';
        size_t width = text_width(text);
        column.width = MAX(column.width, width);
    }
    column.width = any && (options.all || kind->role != COLUMN_MINOR) ? column.width : 0;
    return column;
}

static void print_row(FILE *out, const struct table *table, const struct table_row *row,
                      const struct shown_column *columns, size_t count)
{
    SCOPED_BUFFER(scratch);
    SCOPED_BUFFER(line);
    for (size_t i = 0; i < count; i++) {
        struct shown_column column = columns[i];
        const char *text = cell_text(&scratch, table, row, column.index);
        if (i + 1 == count && column.is_text)
            column.width = MIN(column.width, text_width(text));
        buffer_print(&line, i ? GAP : "");
        print_fitted(&line, text, &column);
    }
    while (line.count && VEC_LAST(line) == ' ')
        line.count--;
    fprintf(out, "%s\n", buffer_text(&line));
}

void print_text(FILE *out, const struct table *table, struct print_options options)
{
    SCOPED_MEMORY struct shown_column *columns =
        NEW_ARRAY(struct shown_column, table->columns.count);
    size_t count = 0, used = 0, hidden = 0;
    for (int group = 0; group < 3; group++) {
        for (size_t i = 0; i < table->columns.count; i++) {
            const struct column *kind = &table->columns.items[i];
            if (group == (kind->role == COLUMN_LABEL ? 2 : kind->type == VALUE_TEXT) &&
                (columns[count] = measure(table, i, options)).width)
                count++;
        }
    }
    for (size_t i = 0; i + 1 < count; i++) {
        columns[i].width = options.all ? columns[i].width : MIN(columns[i].width, INNER_TEXT_WIDTH);
        used += columns[i].width + strlen(GAP);
    }
    // What is prose is never cut.
    if (count && options.width && !options.all &&
        table->columns.items[columns[count - 1].index].type == VALUE_TEXT)
        columns[count - 1].width =
            MIN(columns[count - 1].width, MAX(excess(options.width, used), LEAST_LABEL_WIDTH));

    print_row(out, table, NULL, columns, count);
    VEC_EACH (row, table->rows) {
        if (is_shown(row, options))
            print_row(out, table, row, columns, count);
        hidden += !is_shown(row, options);
    }
    size_t all = table->rows.count + table->rows_cut;
    if (table->rows_cut)
        fprintf(out, "(%zu of %zu rows)\n", table->rows.count - hidden, all);
    else if (hidden)
        fprintf(out, "(%zu minor rows of %zu are left out; --all prints them)\n", hidden, all);
}
