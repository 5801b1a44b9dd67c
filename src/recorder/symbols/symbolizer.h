// Gives addresses their functions, inlined frames and lines, on a thread of its own.
#pragma once
#include "recorder/symbols/symbol_source.h"

struct frames;
struct module_table;

struct symbolizer *symbolizer_new(struct sink *out, struct module_table *modules,
                                  struct frames *frames, int wake_fd);
void symbolizer_free(struct symbolizer *symbolizer);

static inline void symbolizer_request(struct module_file *file, struct lookup lookup)
{
    VEC_PUSH(*symbol_source_pending(file->symbols), lookup);
}

// Hands the worker the addresses that have come up since the last call.
void symbolizer_submit(struct symbolizer *symbolizer);
bool symbolizer_is_busy(const struct symbolizer *symbolizer);
// Stores the names that are ready in the catalog, or with `all` waits for every one.
void symbolizer_collect(struct symbolizer *symbolizer, bool all);
