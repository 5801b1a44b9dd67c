// Copies the totals of files into the catalog, and applies the path filters.
#pragma once
#include "recorder/process/process.h"

struct file_totals *file_totals_new(struct sink *out);
void file_totals_free(struct file_totals *files);

// Whether the path filters let it through. `path` is a string of the catalog.
bool file_is_wanted(struct file_totals *files, uint64_t path);

// `id` is 0 the first time. Gives the item, or 0 if there is none for it. The sites in `values`
// are stacks of the catalog by now, and the times nanoseconds.
uint32_t file_totals_store(struct file_totals *files, struct process *process, uint32_t id,
                           uint32_t path, const uint64_t values[FILE_VALUES]);
