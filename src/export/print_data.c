// The formats that programs read. They hold every row and column, with exact numbers.
#include <inttypes.h>
#include <math.h>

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

static void print_csv_string(FILE *out, const char *text)
{
    if (!strpbrk(text, ",\"\r\n")) {
        fputs(text, out);
        return;
    }
    fputc('"', out);
    for (; *text; text++)
        fprintf(out, *text == '"' ? "%c\"" : "%c", *text);
    fputc('"', out);
}

void print_csv(FILE *out, const struct table *table, UNUSED struct print_options options)
{
    for (size_t column = 0; column < table->columns.count; column++)
        fprintf(out, "%s%c", table->columns.items[column].name,
                column + 1 < table->columns.count ? ',' : '\n');
    VEC_EACH (row, table->rows) {
        for (size_t column = 0; column < table->columns.count; column++) {
            print_value(out, table_cell(table, row, column), print_csv_string, "");
            fputc(column + 1 < table->columns.count ? ',' : '\n', out);
        }
    }
}

// The length of the well-formed UTF-8 character at `text`, or 0.
static size_t character_bytes(const uint8_t *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *text < 0x80   ? 1
                  : *text < 0xc0 ? 0
                  : *text < 0xe0 ? 2
                  : *text < 0xf0 ? 3
                  : *text < 0xf8 ? 4
                                 : 0;
    uint32_t code = *text & (0xffu >> (size + 1));
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    return code < least[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : size;
}

void print_json_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        size_t size = character_bytes(at);
        if (!size)
            fputs("\\ufffd", out);
        else if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < ' ')
            fprintf(out, "\\u%04x", *at);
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
            fprintf(out, "%s\"%s\": ", column ? ", " : "", table->columns.items[column].name);
            print_value(out, table_cell(table, row, column), print_json_string, "null");
        }
        fputc('}', out);
    }
    fputs(table->rows.count ? "\n]\n" : "]\n", out);
}
