#include "export/html/page.h"

#include <inttypes.h>
#include <math.h>

#include "bare/text.h"

// These keep a page with every view under 5 MB.
#define MOST_TEXT_BYTES 300
#define TABLE_BUDGET_BYTES (100 * KIB)
#define MOST_FLAME_NODES 8000
#define FLAME_BUDGET_BYTES (1200 * KIB)

#define EMBED(name, ...)                                                 \
    extern const char name[];                                            \
    __asm__(".pushsection .rodata\n" #name ":\n.irp file, " #__VA_ARGS__ \
            "\n.incbin \"" KYMO_WEB_FOLDER "/\\file\"\n.endr\n.byte 0\n.popsection")

// clang-format off
EMBED(web_frame, index.html);
EMBED(web_style, style.css);
EMBED(web_scripts, dom.js, tables.js, flame.js, charts.js, sections.js, perfetto.js, main.js);
// clang-format on

#define STYLE_MARK "/* style */"
#define DATA_MARK "/* data */"
#define SCRIPTS_MARK "/* scripts */"

static void write_between(FILE *out, const char *after, const char *before)
{
    const char *start = after ? strstr(web_frame, after) + strlen(after) : web_frame;
    fwrite(start, 1, before ? (size_t)(strstr(start, before) - start) : strlen(start), out);
}

void page_begin(FILE *out, const char *title)
{
    write_between(out, NULL, STYLE_MARK);
    fputs(web_style, out);
    write_between(out, STYLE_MARK, DATA_MARK);
    fputs("{\"title\":", out);
    page_write_text(out, title);
}

// The modules become one, so their imports go.
void page_end(FILE *out)
{
    fputc('}', out);
    write_between(out, DATA_MARK, SCRIPTS_MARK);
    for (const char *line = web_scripts, *next; *line; line = next) {
        next = strchr(line, '\n') + 1;
        line = text_after(line, "export ")   ? text_after(line, "export ")
               : text_after(line, "import ") ? next
                                             : line;
        fwrite(line, 1, (size_t)(next - line), out);
    }
    write_between(out, SCRIPTS_MARK, NULL);
}

// The end of a path or a stack says most.
void page_write_text(FILE *out, const char *text)
{
    size_t size = strlen(text);
    SCOPED_MEMORY char *cut =
        size > 2 * MOST_TEXT_BYTES
            ? text_format("%.*s ... %s", MOST_TEXT_BYTES, text, text + size - MOST_TEXT_BYTES)
            : NULL;
    print_json_string(out, cut ? cut : text);
}

static const char *unit_name(enum value_type type)
{
    static const char *const names[] = {"",   "text",  "flag",    "id",  "count",
                                        "ns", "bytes", "percent", "real"};
    return names[type];
}

static void write_cell(FILE *out, const struct column *column, const struct cell *cell)
{
    enum value_type unit = cell->unit ? cell->unit : cell->type;
    bool has_own_unit = unit != column->type && cell->type > VALUE_TEXT;
    fputs(has_own_unit ? "[" : "", out);
    if (cell->type == VALUE_TEXT)
        page_write_text(out, cell->text);
    else if (cell->type == VALUE_NONE || (cell->type >= VALUE_PERCENT && !isfinite(cell->real)))
        fputs("null", out);
    else if (cell->type >= VALUE_PERCENT)
        fprintf(out, "%.6g", cell->real);
    else
        fprintf(out, "%" PRIu64, cell->number);
    if (has_own_unit)
        fprintf(out, ",\"%s\"]", unit_name(unit));
}

void page_write_table(FILE *out, const char *name, const char *description,
                      const struct table *table)
{
    char *rows = NULL;
    size_t size = 0;
    FILE *draft = open_memstream(&rows, &size);
    for (const struct table_row *row = table->rows.items;
         draft && row && row < table->rows.items + table->rows.count &&
         (size_t)ftell(draft) < TABLE_BUDGET_BYTES;
         row++) {
        fputs(row == table->rows.items ? "[" : ",\n[", draft);
        for (size_t i = 0; i < table->columns.count; i++) {
            write_cell(draft, &table->columns.items[i], table_cell(table, row, i));
            fputc(i + 1 < table->columns.count ? ',' : ']', draft);
        }
    }
    if (draft)
        fclose(draft);
    fprintf(out, ",\n\"view:%s\":{\"description\":", name);
    print_json_string(out, description);
    fprintf(out, ",\"count\":%zu,\"columns\":[", table->rows.count);
    VEC_EACH (column, table->columns)
        fprintf(out, "%s{\"name\":\"%s\",\"unit\":\"%s\",\"minor\":%d,\"label\":%d}",
                column == table->columns.items ? "" : ",", column->name, unit_name(column->type),
                column->role == COLUMN_MINOR, column->role == COLUMN_LABEL);
    fprintf(out, "],\"rows\":[%s]}", rows ? rows : "");
    free(rows);
}

// With room for every byte being escaped.
static size_t names_bytes(const struct flame *flame)
{
    size_t size = 0;
    VEC_EACH (name, flame->names.texts)
        for (size_t i = 0; (*name)[i] && i < 2 * MOST_TEXT_BYTES; i++)
            size += (*name)[i] >= ' ' && (*name)[i] < 0x7f ? 1 : 6;
    return size;
}

void page_write_flame(FILE *out, struct flame *flame)
{
    size_t most = MOST_FLAME_NODES;
    for (flame_prune(flame, most); names_bytes(flame) > FLAME_BUDGET_BYTES;)
        flame_prune(flame, most /= 2);
    fputs(",\n\"flame\":{\"names\":[\"\"", out);
    VEC_EACH (name, flame->names.texts) {
        fputc(',', out);
        page_write_text(out, *name);
    }
    fputs("],\"nodes\":[", out);
    VEC_EACH (node, flame->nodes) {
        fprintf(out, "%s[%u,%u,%u,%d", node == flame->nodes.items ? "" : ",", node->parent,
                node->name, node->module, node->is_own);
        for (unsigned k = 0; k < 2 * FLAME_MEASURES; k++)
            fprintf(out, ",%" PRIu64,
                    node->self_ns[k / FLAME_MEASURES][k % FLAME_MEASURES] / NS_PER_US);
        fputc(']', out);
    }
    fputs("]}", out);
}
