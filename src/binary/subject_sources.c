#include "binary/subject_sources.h"

#include <inttypes.h>

#include "bare/text.h"
#include "base/map.h"
#include "binary/names.h"

static source_row_vec rows_of(const struct catalogue *catalogue, const struct subject *subject,
                              struct source_map *sources)
{
    source_row_vec rows = {0};
    for (uint32_t i = 0; i < subject->span_count; i++) {
        const struct span *span = &catalogue->spans.items[subject->first_span + i];
        source_rows_between(sources, span->start, span->end, &rows);
    }
    return rows;
}

static bool same_function(const struct source_frame *a, const struct source_frame *b)
{
    return a->function_line == b->function_line && a->file && b->file &&
           strcmp(a->file, b->file) == 0;
}

// The loop is written in the deepest inlined function that all its code has in common.
static char *loop_place(const struct catalogue *catalogue, const struct subject *loop,
                        struct source_map *sources)
{
    source_row_vec rows = rows_of(catalogue, loop, sources);
    source_frame_vec home = {0}, frames = {0};
    source_frames_at(sources, loop->address, &home);
    VEC_EACH (row, rows) {
        source_frames_at(sources, row->address, &frames);
        size_t shared = 1;
        while (shared < MIN(home.count, frames.count) &&
               same_function(&home.items[shared], &frames.items[shared]))
            shared++;
        home.count = shared;
    }
    const struct source_frame *frame = &VEC_LAST(home);
    unsigned first = frame->line, last = frame->line;
    VEC_EACH (row, rows) {
        source_frames_at(sources, row->address, &frames);
        const struct source_frame *other = &frames.items[home.count - 1];
        if (other->line && same_function(frame, other)) {
            first = first ? MIN(first, other->line) : other->line;
            last = MAX(last, other->line);
        }
    }
    char *place = !frame->file ? text_format("0x%" PRIx64, loop->address)
                  : first == last
                      ? text_format("%s:%u", text_base_name(frame->file), first)
                      : text_format("%s:%u-%u", text_base_name(frame->file), first, last);
    VEC_FREE(rows);
    VEC_FREE(home);
    VEC_FREE(frames);
    return place;
}

void subjects_label_loops(struct catalogue *catalogue, struct source_map *sources)
{
    VEC_EACH (subject, catalogue->subjects) {
        if (subject->kind != SUBJECT_LOOP)
            continue;
        SCOPED_MEMORY char *function = name_without_parameters(
            catalogue_text(catalogue, catalogue->subjects.items[subject->function].name));
        SCOPED_MEMORY char *place = loop_place(catalogue, subject, sources);
        SCOPED_MEMORY char *label = text_format("loop at %s in %s", place, function);
        subject->name = catalogue_add_text(catalogue, label);
    }
}

static void add_line(struct catalogue *catalogue, struct map *files, uint32_t subject,
                     const char *path, unsigned line)
{
    uint64_t key = path ? hash_bytes(path, strlen(path)) : 0;
    uint32_t file = (uint32_t)map_get(files, key);
    if (!file && (file = catalogue_add_text(catalogue, path)))
        map_put(files, key, file);
    for (size_t i = catalogue->lines.count; i-- && catalogue->lines.items[i].subject == subject;)
        if (catalogue->lines.items[i].file == file && catalogue->lines.items[i].line == line)
            return;
    VEC_PUSH(catalogue->lines, {subject, file, line});
}

void subjects_list_lines(struct catalogue *catalogue, struct source_map *sources)
{
    SCOPED(map_free) struct map files = {0};
    source_frame_vec frames = {0};
    for (uint32_t i = 0; i < catalogue->subjects.count; i++) {
        const struct subject *subject = &catalogue->subjects.items[i];
        if (subject->kind == SUBJECT_FUNCTION) {
            source_frames_at(sources, subject->address, &frames);
            add_line(catalogue, &files, i, frames.items[0].function_file,
                     frames.items[0].function_line);
            continue;
        }
        source_row_vec rows = rows_of(catalogue, subject, sources);
        VEC_EACH (row, rows)
            add_line(catalogue, &files, i, row->file, row->line);
        if (!rows.count)
            add_line(catalogue, &files, i, NULL, 0);
        VEC_FREE(rows);
    }
    VEC_FREE(frames);
}
