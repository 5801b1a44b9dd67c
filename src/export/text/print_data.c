// The formats that programs read. They hold every row and column, with exact numbers.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/escape.h"
#include "base/json_writer.h"
#include "base/units.h"
#include "export/text/print.h"

struct error *printer_find(const char *format, table_printer **printer)
{
    *printer = !*format || strcmp(format, "text") == 0 ? print_text
               : strcmp(format, "csv") == 0            ? print_csv
               : strcmp(format, "json") == 0           ? print_json
                                                       : NULL;
    return *printer ? NULL : error_usage("unknown format %s; use text, csv or json", format);
}

// A spreadsheet would take a cell that begins like a formula for one, even in quotes.
static void print_csv_string(FILE *out, const char *text)
{
    SCOPED_BUFFER(cell);
    buffer_print(&cell, "%s", *text && strchr("=+-@\t\r", *text) ? "'" : "");
    escape_as_utf8(&cell, text);
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    fputs(quote, out);
    for (const char *at = buffer_text(&cell); *at; at++) {
        if (*at == '"')
            fputc_unlocked('"', out);
        fputc_unlocked(*at == '\033' ? '?' : *at, out);
    }
    fputs(quote, out);
}

static void print_csv_cell(FILE *out, const struct cell *cell)
{
    if (cell->type == VALUE_NONE || (cell->type >= VALUE_PERCENT && !isfinite(cell->real)))
        return;
    if (cell->type == VALUE_TEXT)
        print_csv_string(out, cell->text);
    else if (cell->type == VALUE_FLAG)
        fputs(cell->number ? "true" : "false", out);
    else if (cell->type == VALUE_SIGNED)
        fprintf(out, "%" PRId64, (int64_t)cell->number);
    else if (cell->type == VALUE_DOUBLE)
        fputs(format_double(cell->real).text, out);
    else if (cell->type >= VALUE_PERCENT)
        fprintf(out, "%.*g", DBL_DIG, cell->real);
    else
        fprintf(out, "%" PRIu64, cell->number);
}

void print_csv(FILE *out, const struct table *table, UNUSED struct print_options options)
{
    for (size_t column = 0; column < table->columns.count; column++) {
        print_csv_string(out, table->columns.items[column].name);
        fputc(column + 1 < table->columns.count ? ',' : '\n', out);
    }
    VEC_EACH (row, table->rows) {
        for (size_t column = 0; column < table->columns.count; column++) {
            print_csv_cell(out, table_cell(table, row, column));
            fputc(column + 1 < table->columns.count ? ',' : '\n', out);
        }
    }
}

static void put_json_cell(struct json_writer *json, const char *key, const struct cell *cell)
{
    if (cell->type == VALUE_NONE)
        json_put_null(json, key);
    else if (cell->type == VALUE_TEXT)
        json_put_text(json, key, cell->text);
    else if (cell->type == VALUE_FLAG)
        json_put_flag(json, key, cell->number);
    else if (cell->type == VALUE_SIGNED)
        json_put_signed(json, key, (int64_t)cell->number);
    else if (cell->type == VALUE_DOUBLE)
        json_put_double(json, key, cell->real);
    else if (cell->type >= VALUE_PERCENT)
        json_put_real(json, key, cell->real, DBL_DIG);
    else
        json_put_number(json, key, cell->number);
}

void print_json(FILE *out, const struct table *table, UNUSED struct print_options options)
{
    struct json_writer json = {.out = out, .is_spaced = true};
    json_begin_array(&json, NULL);
    VEC_EACH (row, table->rows) {
        json_break_line(&json);
        json_begin_object(&json, NULL);
        for (size_t column = 0; column < table->columns.count; column++)
            put_json_cell(&json, table->columns.items[column].name, table_cell(table, row, column));
        json_end_object(&json);
        json_break_line(&json);
    }
    json_end_array(&json);
    fputc('\n', out);
}
