// One HTML file: the sources under web/, around the data as one JSON object.
#pragma once
#include "analysis/flame.h"
#include "export/print.h"

// Members are written between these two, each beginning with a comma.
void page_begin(FILE *out, const char *title);
void page_end(FILE *out);

// Long texts are cut.
void page_write_text(FILE *out, const char *text);
// As many of its first rows as fit.
void page_write_table(FILE *out, const char *name, const char *description,
                      const struct table *table);
void page_write_flame(FILE *out, struct flame *flame);
void page_write_sources(FILE *out, const struct profile *profile);
void page_write_overview(FILE *out, const struct profile *profile);

void page_write_difference(FILE *out, const struct profile *old, const struct profile *new,
                           const struct table *changes);
