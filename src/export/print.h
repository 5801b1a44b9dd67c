// Prints tables as text, CSV and JSON.
#pragma once
#include <stdio.h>

#include "analysis/table.h"

struct print_options {
    bool all;        // in text, minor rows and columns too
    bool is_excerpt; // in text, without the line that says how many rows are left out
    unsigned width;  // that text keeps to, by shortening labels; 0 is no limit
};

typedef void table_printer(FILE *out, const struct table *table, struct print_options options);

table_printer print_text, print_csv, print_json;
// For that view only.
table_printer print_findings;
// "" means text.
MUST_USE struct error *printer_find(const char *format, table_printer **printer);

// With its quotes, and valid whatever the bytes are, even inside a script element.
void print_json_string(FILE *out, const char *text);

// A line that is bold on a terminal, unless NO_COLOR is set.
void print_title(FILE *out, const char *text);
// 0 unless it is a terminal.
unsigned terminal_width(FILE *out);
