// The formats that programs read. They hold every row and column, with exact numbers.
#include <inttypes.h>
#include <math.h>

#include "base/escape.h"
#include "export/print.h"

struct error *printer_find(const char *format, table_printer **printer)
{
    *printer = !*format || strcmp(format, "text") == 0 ? print_text
               : strcmp(format, "csv") == 0            ? print_csv
               : strcmp(format, "json") == 0           ? print_json
                                                       : NULL;
    return *printer ? NULL : error_usage("unknown format %s; use text, csv or json", format);
}

static void print_value(FILE *out, const struct cell *cell,
                        void (*print_string)(FILE *, const char *), const char *none)
{
    bool is_real = cell->type >= VALUE_PERCENT;
    if (cell->type == VALUE_NONE || (is_real && !isfinite(cell->real)))
        fputs(none, out);
    else if (cell->type == VALUE_TEXT)
        print_string(out, cell->text);
    else if (cell->type == VALUE_FLAG)
        fputs(cell->number ? "true" : "false", out);
    else if (is_real)
        fprintf(out, "%.15g", cell->real);
    else
        fprintf(out, "%" PRIu64, cell->number);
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

void print_csv(FILE *out, const struct table *table, UNUSED struct print_options options)
{
    for (size_t column = 0; column < table->columns.count; column++) {
        print_csv_string(out, table->columns.items[column].name);
        fputc(column + 1 < table->columns.count ? ',' : '\n', out);
    }
    VEC_EACH (row, table->rows) {
        for (size_t column = 0; column < table->columns.count; column++) {
            print_value(out, table_cell(table, row, column), print_csv_string, "");
            fputc(column + 1 < table->columns.count ? ',' : '\n', out);
        }
    }
}

void print_json_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        size_t size = character_bytes((const char *)at);
        if (!size)
            fputs("\\ufffd", out);
        else if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0) ||
                 (*at == '<' && (at[1] == '/' || at[1] == '!')))
            fprintf(out, "\\u%04x", at[size - 1]);
        else
            fwrite_unlocked(at, 1, size, out);
        at += MAX(size, 1);
    }
    fputc('"', out);
}

void print_json(FILE *out, const struct table *table, UNUSED struct print_options options)
{
    fputc('[', out);
    VEC_EACH (row, table->rows) {
        fputs(row == table->rows.items ? "\n{" : ",\n{", out);
        for (size_t column = 0; column < table->columns.count; column++) {
            fputs(column ? ", " : "", out);
            print_json_string(out, table->columns.items[column].name);
            fputs(": ", out);
            print_value(out, table_cell(table, row, column), print_json_string, "null");
        }
        fputc('}', out);
    }
    fputs(table->rows.count ? "\n]\n" : "]\n", out);
}
