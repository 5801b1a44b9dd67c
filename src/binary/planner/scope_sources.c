#include "binary/planner/scope_sources.h"

#include <inttypes.h>

#include "bare/text.h"
#include "base/map.h"
#include "binary/symbols/names.h"

static source_row_vec rows_of(const struct probe_table *probe_table,
                              const struct probe_scope *scope, struct source_map *sources)
{
    source_row_vec rows = {0};
    for (uint32_t i = 0; i < scope->extent_count; i++) {
        const struct extent *extent = &probe_table->extents.items[scope->first_extent + i];
        source_rows_between(sources, extent->start, extent->end, &rows);
    }
    return rows;
}

static bool same_function(const struct source_frame *a, const struct source_frame *b)
{
    return a->function_line == b->function_line && a->file && b->file &&
           strcmp(a->file, b->file) == 0;
}

// The loop is written in the deepest inlined function that all its code has in common.
static char *loop_location(const struct probe_table *probe_table, const struct probe_scope *loop,
                           struct source_map *sources)
{
    source_row_vec rows = rows_of(probe_table, loop, sources);
    source_frame_vec common = {0}, frames = {0};
    source_frames_at(sources, loop->address, &common);
    VEC_EACH (row, rows) {
        source_frames_at(sources, row->address, &frames);
        size_t shared = 1;
        while (shared < MIN(common.count, frames.count) &&
               same_function(&common.items[shared], &frames.items[shared]))
            shared++;
        common.count = shared;
    }
    const struct source_frame *frame = &VEC_LAST(common);
    unsigned first = frame->line, last = frame->line;
    VEC_EACH (row, rows) {
        source_frames_at(sources, row->address, &frames);
        const struct source_frame *other = &frames.items[common.count - 1];
        if (other->line && same_function(frame, other)) {
            first = first ? MIN(first, other->line) : other->line;
            last = MAX(last, other->line);
        }
    }
    char *location = !frame->file ? text_format("0x%" PRIx64, loop->address)
                     : first == last
                         ? text_format("%s:%u", text_base_name(frame->file), first)
                         : text_format("%s:%u-%u", text_base_name(frame->file), first, last);
    VEC_FREE(rows);
    VEC_FREE(common);
    VEC_FREE(frames);
    return location;
}

void scopes_label_loops(struct probe_table *probe_table, struct source_map *sources)
{
    VEC_EACH (scope, probe_table->scopes) {
        if (scope->kind != SCOPE_LOOP)
            continue;
        SCOPED_MEMORY char *function = name_without_parameters(
            probe_table_text(probe_table, probe_table->scopes.items[scope->function].name));
        SCOPED_MEMORY char *location = loop_location(probe_table, scope, sources);
        SCOPED_MEMORY char *label = text_format("loop at %s in %s", location, function);
        scope->name = probe_table_add_text(probe_table, label);
    }
}

static void add_line(struct probe_table *probe_table, struct map *files, uint32_t scope,
                     const char *path, unsigned line)
{
    uint64_t key = path ? hash_bytes(path, strlen(path)) : 0;
    uint32_t file = (uint32_t)map_get(files, key);
    if (!file && (file = probe_table_add_text(probe_table, path)))
        map_put(files, key, file);
    for (size_t i = probe_table->lines.count; i-- && probe_table->lines.items[i].scope == scope;)
        if (probe_table->lines.items[i].file == file && probe_table->lines.items[i].line == line)
            return;
    VEC_PUSH(probe_table->lines, {.scope = scope, .file = file, .line = line});
}

void scopes_list_lines(struct probe_table *probe_table, struct source_map *sources)
{
    SCOPED(map_free) struct map files = {0};
    source_frame_vec frames = {0};
    for (uint32_t i = 0; i < probe_table->scopes.count; i++) {
        const struct probe_scope *scope = &probe_table->scopes.items[i];
        if (scope->kind == SCOPE_FUNCTION) {
            source_frames_at(sources, scope->address, &frames);
            add_line(probe_table, &files, i, frames.items[0].function_file,
                     frames.items[0].function_line);
            continue;
        }
        source_row_vec rows = rows_of(probe_table, scope, sources);
        VEC_EACH (row, rows)
            add_line(probe_table, &files, i, row->file, row->line);
        if (!rows.count)
            add_line(probe_table, &files, i, NULL, 0);
        VEC_FREE(rows);
    }
    VEC_FREE(frames);
}
