#include "export/html/page.h"

// These keep a page with every view under 5 MB, together with the budgets in page.h.
#define MOST_TEXT_BYTES 300
#define NAME_BYTES_PER_NODE 150

#define REAL_DIGITS 6

#define EMBED(name, path) \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection")

extern const char web_frame[], web_style[], web_script[];
EMBED(web_frame, KYMO_WEB_FOLDER "/index.html");
EMBED(web_style, KYMO_WEB_STYLE);
EMBED(web_script, KYMO_WEB_BUNDLE);

#define STYLE_MARK "/* style */"
#define DATA_MARK "/* data */"
#define SCRIPTS_MARK "/* scripts */"

static void write_between(FILE *out, const char *after, const char *before)
{
    const char *start = after ? strstr(web_frame, after) + strlen(after) : web_frame;
    fwrite(start, 1, before ? (size_t)(strstr(start, before) - start) : strlen(start), out);
}

struct json_writer page_begin(FILE *out, const char *title)
{
    write_between(out, NULL, STYLE_MARK);
    fputs(web_style, out);
    write_between(out, STYLE_MARK, DATA_MARK);
    struct json_writer json = {.out = out};
    json_begin_object(&json, NULL);
    page_write_text(&json, "title", title);
    return json;
}

void page_end(struct json_writer *json)
{
    json_end_object(json);
    write_between(json->out, DATA_MARK, SCRIPTS_MARK);
    fputs(web_script, json->out);
    write_between(json->out, SCRIPTS_MARK, NULL);
}

// The end of a path or a stack says most.
void page_write_text(struct json_writer *json, const char *key, const char *text)
{
    size_t size = strlen(text);
    SCOPED_MEMORY char *cut =
        size > 2 * MOST_TEXT_BYTES
            ? text_format("%.*s ... %s", MOST_TEXT_BYTES, text, text + size - MOST_TEXT_BYTES)
            : NULL;
    json_put_text(json, key, cut ? cut : text);
}

void page_write_texts(struct json_writer *json, const char *key, char *const *texts, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        page_write_text(json, NULL, texts[i]);
    json_end_array(json);
}

void page_write_numbers(struct json_writer *json, const char *key, const uint64_t *numbers,
                        size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_put_number(json, NULL, numbers[i]);
    json_end_array(json);
}

static const char *unit_name(enum value_type type)
{
    static const char *const names[] = {
        [VALUE_NONE] = "",       [VALUE_TEXT] = "text",   [VALUE_FLAG] = "flag",
        [VALUE_ID] = "id",       [VALUE_COUNT] = "count", [VALUE_NS] = "ns",
        [VALUE_BYTES] = "bytes", [VALUE_SIGNED] = "id",   [VALUE_PERCENT] = "percent",
        [VALUE_REAL] = "real",   [VALUE_DOUBLE] = "real",
    };
    return names[type];
}

static void write_cell(struct json_writer *json, const struct column *column,
                       const struct cell *cell)
{
    enum value_type unit = cell->unit ? cell->unit : cell->type;
    bool has_own_unit = unit != column->type && cell->type > VALUE_TEXT;
    if (has_own_unit)
        json_begin_array(json, NULL);
    if (cell->type == VALUE_TEXT)
        page_write_text(json, NULL, cell->text);
    else if (cell->type == VALUE_NONE)
        json_put_null(json, NULL);
    else if (cell->type >= VALUE_PERCENT)
        json_put_real(json, NULL, cell->real, REAL_DIGITS);
    else
        json_put_number(json, NULL, cell->number);
    if (has_own_unit) {
        json_put_text(json, NULL, unit_name(unit));
        json_end_array(json);
    }
}

static void write_columns(struct json_writer *json, const struct table *table)
{
    json_begin_array(json, "columns");
    VEC_EACH (column, table->columns) {
        json_begin_object(json, NULL);
        json_put_text(json, "name", column->name);
        json_put_text(json, "unit", unit_name(column->type));
        json_put_number(json, "minor", column->role == COLUMN_MINOR);
        json_put_number(json, "label", column->role == COLUMN_LABEL);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_rows(struct json_writer *json, const struct table *table, size_t budget_bytes)
{
    json_begin_array(json, "rows");
    size_t limit_bytes = json->written_bytes + budget_bytes;
    size_t row = 0;
    for (; row < table->rows.count && json->written_bytes < limit_bytes; row++) {
        if (row)
            json_break_line(json);
        json_begin_array(json, NULL);
        for (size_t i = 0; i < table->columns.count; i++)
            write_cell(json, &table->columns.items[i],
                       table_cell(table, &table->rows.items[row], i));
        json_end_array(json);
    }
    json_end_array(json);
    while (row && !table->rows.items[row - 1].indent)
        row--;
    json_begin_array(json, "indents");
    for (size_t i = 0; i < row; i++)
        json_put_number(json, NULL, table->rows.items[i].indent);
    json_end_array(json);
}

void page_write_table(struct json_writer *json, const char *name, const char *description,
                      const struct table *table, size_t budget_bytes)
{
    SCOPED_MEMORY char *key = text_format("view:%s", name);
    json_break_line(json);
    json_begin_object(json, key);
    json_put_text(json, "description", description);
    json_put_number(json, "count", table->rows.count + table->rows_cut);
    write_columns(json, table);
    write_rows(json, table, budget_bytes);
    json_end_object(json);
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

void page_fit_flame(struct flame *flame, size_t most_nodes)
{
    size_t most = most_nodes;
    for (flame_prune(flame, most);
         most > 1 && names_bytes(flame) > most_nodes * NAME_BYTES_PER_NODE;)
        flame_prune(flame, most /= 2);
}

// Zeros at the end are left out.
static void write_node(struct json_writer *json, const struct flame_node *node)
{
    uint64_t numbers[4 + 2 * FLAME_MEASURES] = {node->parent, node->name, node->module,
                                                node->is_own};
    memcpy(numbers + 4, node->self_ns, sizeof node->self_ns);
    size_t count = COUNT_OF(numbers);
    while (count > 4 && !numbers[count - 1])
        count--;
    page_write_numbers(json, NULL, numbers, count);
}

void page_write_flame(struct json_writer *json, const char *key, const struct flame *flame)
{
    json_break_line(json);
    json_begin_object(json, key);
    json_begin_array(json, "names");
    json_put_text(json, NULL, "");
    VEC_EACH (name, flame->names.texts)
        page_write_text(json, NULL, *name);
    json_end_array(json);
    json_begin_array(json, "nodes");
    VEC_EACH (node, flame->nodes)
        write_node(json, node);
    json_end_array(json);
    json_end_object(json);
}
