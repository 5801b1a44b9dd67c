// One HTML file: the sources under web/, around the data as one JSON object. web/types.d.ts
// describes that object.
#pragma once
#include "analysis/summaries/flame.h"
#include "base/json_writer.h"

// These keep a file with every view under 5 MB. A served page may have more, since it is not kept.
#define FILE_TABLE_BYTES (100 * KIB)
#define FILE_FLAME_NODES 8000

// The object's members are written between these two.
struct json_writer page_begin(FILE *out, const char *title);
void page_end(struct json_writer *json);

// Long texts are cut.
void page_write_text(struct json_writer *json, const char *key, const char *text);
void page_write_texts(struct json_writer *json, const char *key, char *const *texts, size_t count);
void page_write_numbers(struct json_writer *json, const char *key, const uint64_t *numbers,
                        size_t count);
// As many of its first rows as fit.
void page_write_table(struct json_writer *json, const char *name, const char *description,
                      const struct table *table, size_t budget_bytes);
// Prunes it to so many nodes, or fewer if their names are long.
void page_fit_flame(struct flame *flame, size_t most_nodes);
void page_write_flame(struct json_writer *json, const char *key, const struct flame *flame);
