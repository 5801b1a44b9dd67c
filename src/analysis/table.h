// What every analysis gives: rows of named, typed columns. All output formats print these.
#pragma once
#include "base/error.h"
#include "base/string_table.h"

enum value_type {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_FLAG,
    VALUE_ID,
    VALUE_COUNT,
    VALUE_NS,
    VALUE_BYTES,
    VALUE_SIGNED, // from a query; `number` holds its bits
    VALUE_PERCENT,
    VALUE_REAL,
    VALUE_DOUBLE // from a query; every digit counts
};

enum column_role {
    COLUMN_PLAIN,
    COLUMN_MINOR,  // left out of text unless all is asked for
    COLUMN_LABEL,  // names the row
    COLUMN_ALWAYS, // shown even if it is all zeros
};

struct column {
    const char *name;
    enum value_type type; // VALUE_NONE if it differs from row to row
    enum column_role role;
};

struct cell {
    enum value_type type;
    enum value_type unit; // how people would like it to be shown, if it matters
    union {
        uint64_t number;
        double real; // from VALUE_PERCENT on
        const char *text;
    };
};

struct table_row {
    size_t first_cell;
    double rank; // the default order, largest first
    unsigned indent;
    bool minor;
    bool is_of_whole_run; // the report's filters do not narrow it
};

struct table {
    VEC(struct column) columns;
    VEC(struct table_row) rows;
    VEC(struct cell) cells;
    struct strings texts;
    size_t rows_cut; // that it would have beyond these
};

void table_add_columns(struct table *table, const struct column *columns, size_t count);
#define TABLE_COLUMNS(table, ...)                                  \
    table_add_columns(table, (const struct column[]){__VA_ARGS__}, \
                      sizeof((const struct column[]){__VA_ARGS__}) / sizeof(struct column))
void table_free(struct table *table);

// Begins a row. Its cells follow in the order of the columns, and take their types.
struct table_row *table_add_row(struct table *table, double rank);
// NULL gives an empty cell.
void table_put_text(struct table *table, const char *text);
void table_put_number(struct table *table, uint64_t number);
void table_put_number_if(struct table *table, bool known, uint64_t number);
void table_put_real(struct table *table, double real, enum value_type unit);
void table_put_cell(struct table *table, struct cell cell);

static inline const struct cell *table_cell(const struct table *table, const struct table_row *row,
                                            size_t column)
{
    return &table->cells.items[row->first_cell + column];
}

// SIZE_MAX if there is none.
size_t table_column(const struct table *table, const char *name);

static inline const struct cell *cell_named(const struct table *table, const struct table_row *row,
                                            const char *column)
{
    return table_cell(table, row, table_column(table, column));
}

static inline uint64_t number_named(const struct table *table, const struct table_row *row,
                                    const char *column)
{
    return cell_named(table, row, column)->number;
}

// Keeps the first rows, and counts the others.
void table_cut(struct table *table, size_t count);
void table_sort_by_rank(struct table *table);
// Sorts by rank, and makes all but the first rows minor.
void table_keep_major(struct table *table, size_t count);
MUST_USE struct error *table_sort_by(struct table *table, const char *column_name);
