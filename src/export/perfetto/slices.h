// One row of nested slices. A slice's beginning is held back until it is known to be long enough to
// keep.
#pragma once
#include "export/perfetto/trace.h"

enum category {
    CATEGORY_FUNCTION = 1,
    CATEGORY_REGION,
    CATEGORY_LOOP,
    CATEGORY_INSTANT,
    CATEGORY_PROGRESS,
    CATEGORY_SAMPLE,
    CATEGORY_BLOCKED,
    CATEGORY_SOURCES, // plus the string that names the source
};

struct open_slice {
    uint64_t start_ns;
    uint32_t name; // for trace_text
    uint32_t category;
    size_t arguments_end; // in the row's `arguments`
};

struct slice_row {
    uint32_t track;
    char *title;       // of a row of its own below the track; NULL for the track's own row
    uint32_t sequence; // 0 until something is written
    uint64_t clock_ns;
    VEC(struct open_slice) open;
    size_t written; // so many of the open ones have been begun in the file
    struct buffer arguments;
};

void slice_row_open(struct slice_row *row, uint32_t name, uint32_t category, uint64_t ns,
                    struct bytes arguments);
void slice_row_close(struct trace *trace, struct slice_row *row, uint64_t ns,
                     struct bytes arguments);
// For an EVENT_INSTANT, EVENT_DETAIL or EVENT_LOSS.
void slice_row_mark(struct trace *trace, struct slice_row *row, const struct event *event);
void slice_row_free(struct slice_row *row);

static inline uint32_t category_of(const struct function_item *function)
{
    if (function->source)
        return CATEGORY_SOURCES + (uint32_t)function->source;
    return function->kind <= FUNCTION_PROGRESS ? (uint32_t)function->kind + 1 : CATEGORY_REGION;
}
