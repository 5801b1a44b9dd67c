// Prints tables as text, CSV and JSON.
#pragma once
#include <stdio.h>

#include "analysis/table.h"
#include "capture/snapshot/verdict.h"

struct print_options {
    bool all;          // in text, minor rows and columns too
    bool is_excerpt;   // findings: says nothing if there are none
    bool is_of_window; // findings: the report leaves out some of the run's time
    unsigned width;    // that text keeps to, by shortening labels; 0 is no limit
};

typedef void table_printer(FILE *out, const struct table *table, struct print_options options);

table_printer print_text, print_csv, print_json;
// For that view only.
table_printer print_findings;
// In the form of a finding.
void print_verdict(FILE *out, const struct verdict *verdict, unsigned width);
// "" means text.
MUST_USE struct error *printer_find(const char *format, table_printer **printer);

// A line that is bold on a terminal, unless NO_COLOR is set.
void print_title(FILE *out, const char *text);
// 0 unless it is a terminal.
unsigned terminal_width(FILE *out);
