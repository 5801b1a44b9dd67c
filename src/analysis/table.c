#include "analysis/table.h"

#include "base/spelling.h"

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(table->columns, columns[i]);
}

void table_free(struct table *table)
{
    VEC_FREE(table->columns);
    VEC_FREE(table->rows);
    VEC_FREE(table->cells);
    strings_free(&table->texts);
}

struct table_row *table_add_row(struct table *table, double rank)
{
    VEC_PUSH(table->rows, {table->cells.count, rank});
    return &VEC_LAST(table->rows);
}

static enum value_type next_type(const struct table *table)
{
    return table->columns.items[table->cells.count - VEC_LAST(table->rows).first_cell].type;
}

void table_put_cell(struct table *table, struct cell cell)
{
    if (cell.type == VALUE_TEXT)
        cell.text = strings_text(&table->texts, strings_add(&table->texts, cell.text));
    VEC_PUSH(table->cells, cell);
}

void table_put_text(struct table *table, const char *text)
{
    table_put_cell(table, (struct cell){.type = text ? VALUE_TEXT : VALUE_NONE, .text = text});
}

void table_put_number_if(struct table *table, bool known, uint64_t number)
{
    table_put_cell(table, known ? (struct cell){.type = next_type(table), .number = number}
                                : (struct cell){0});
}

void table_put_number(struct table *table, uint64_t number)
{
    table_put_number_if(table, true, number);
}

void table_put_real(struct table *table, double real, enum value_type unit)
{
    table_put_cell(table, (struct cell){.type = next_type(table), .real = real, .unit = unit});
}

size_t table_column(const struct table *table, const char *name)
{
    VEC_EACH (column, table->columns)
        if (strcmp(column->name, name) == 0)
            return (size_t)(column - table->columns.items);
    return SIZE_MAX;
}

static int rank_order(const void *left, const void *right)
{
    const struct table_row *a = left, *b = right;
    return a->rank != b->rank ? ORDER_OF(b->rank, a->rank) : ORDER_OF(a->first_cell, b->first_cell);
}

void table_cut(struct table *table, size_t count)
{
    table->rows_cut += excess(table->rows.count, count);
    table->rows.count = MIN(table->rows.count, count);
}

void table_sort_by_rank(struct table *table)
{
    VEC_SORT(table->rows, rank_order);
}

struct sorting {
    const struct table *table;
    size_t column;
};

// Numbers go largest first, and texts by the alphabet.
static int cell_order(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    const struct cell *a = table_cell(sorting->table, left, sorting->column),
                      *b = table_cell(sorting->table, right, sorting->column);
    int order = a->type != b->type         ? ORDER_OF(b->type, a->type)
                : a->type == VALUE_NONE    ? 0
                : a->type == VALUE_TEXT    ? strcmp(a->text, b->text)
                : a->type >= VALUE_PERCENT ? ORDER_OF(b->real, a->real)
                                           : ORDER_OF(b->number, a->number);
    return order ? order : rank_order(left, right);
}

struct error *table_sort_by(struct table *table, const char *column_name)
{
    struct sorting sorting = {table, table_column(table, column_name)};
    if (sorting.column == SIZE_MAX) {
        struct nearest nearest = {.typed = column_name};
        VEC_EACH (column, table->columns)
            nearest_consider(&nearest, column->name);
        return error_unknown("column", &nearest, "the first line of --format csv has this view's");
    }
    if (table->rows.count)
        qsort_r(table->rows.items, table->rows.count, sizeof *table->rows.items, cell_order,
                &sorting);
    VEC_EACH (row, table->rows)
        row->minor = false;
    return NULL;
}

void table_keep_major(struct table *table, size_t count)
{
    table_sort_by_rank(table);
    for (size_t i = count; i < table->rows.count; i++)
        table->rows.items[i].minor = true;
}
