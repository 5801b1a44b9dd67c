#include "binary/code_search.h"

#include "bare/text.h"
#include "binary/debug_file.h"
#include "binary/names.h"

struct error *code_search_open(struct code_search *search, const char *path,
                               const struct settings *settings)
{
    *search = (struct code_search){0};
    TRY(elf_image_open(&search->image, path));
    bool is_split = debug_file_open(&search->debug, &search->image, settings);
    code_map_read(&search->map, &search->image, &search->debug);
    search->lines = source_map_open(is_split ? &search->debug : &search->image);
    return NULL;
}

void code_search_close(struct code_search *search)
{
    source_map_close(search->lines);
    code_map_free(&search->map);
    elf_image_close(&search->debug);
    elf_image_close(&search->image);
}

bool place_is_line(const char *place)
{
    const char *colon = strrchr(place, ':');
    return colon && colon > place && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
}

bool place_names_line(const char *place, const char *file, unsigned line)
{
    if (!file || !place_is_line(place) || strtoul(strrchr(place, ':') + 1, NULL, 10) != line)
        return false;
    size_t size = (size_t)(strrchr(place, ':') - place), file_size = strlen(file);
    const char *tail = file + excess(file_size, size);
    return size <= file_size && memcmp(tail, place, size) == 0 && (tail == file || tail[-1] == '/');
}

bool place_names_function(const char *place, const char *symbol, const char *module_name,
                          uint64_t start)
{
    SCOPED_MEMORY char *full =
                           *symbol ? name_readable(symbol) : name_by_address(module_name, start),
                       *bare = name_without_parameters(symbol);
    return text_equal(place, full) || text_equal(place, bare);
}

static bool is_named(const char *symbol, const char *name)
{
    SCOPED_MEMORY char *readable = name_readable(symbol);
    return text_equal(readable, name);
}

static void add_rows(struct code_search *search, const struct code_range *range,
                     const char *location, bool is_line, span_vec *found)
{
    source_row_vec rows = {0};
    source_frame_vec frames = {0};
    source_rows_between(search->lines, range->start, range->end, &rows);
    VEC_EACH (row, rows) {
        struct span span = {MAX(row->address, range->start),
                            row < &VEC_LAST(rows) ? row[1].address : range->end};
        bool matches = false;
        if (span.start >= span.end)
            continue;
        source_frames_at(search->lines, span.start, &frames);
        VEC_EACH (frame, frames)
            matches |= is_line ? place_names_line(location, frame->file, frame->line)
                               : frame->symbol && is_named(frame->symbol, location);
        if (matches)
            VEC_PUSH(*found, span);
    }
    VEC_FREE(rows);
    VEC_FREE(frames);
}

static bool shares_stem(const char *symbol, const char *other)
{
    size_t size = strcspn(symbol, ".");
    return size && strncmp(symbol, other, size) == 0 && (!other[size] || other[size] == '.');
}

static int span_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct span *)a)->start, ((const struct span *)b)->start);
}

span_vec code_search_find(struct code_search *search, const char *location, bool is_line,
                          const number_vec *homes)
{
    span_vec found = {0};
    VEC_EACH (address, *homes) {
        const struct code_range *home = code_map_find(&search->map, *address);
        VEC_EACH (range, search->map.ranges) {
            if (!home || (range != home && !shares_stem(home->symbol, range->symbol)))
                continue;
            if (!is_line && (*range->symbol ? is_named(range->symbol, location)
                                            : strstr(location, "+0x") != NULL))
                VEC_PUSH(found, {range->start, range->end});
            else
                add_rows(search, range, location, is_line, &found);
        }
    }
    VEC_SORT(found, span_order);
    size_t kept = 0;
    VEC_EACH (span, found) {
        if (kept && span->start <= found.items[kept - 1].end)
            found.items[kept - 1].end = MAX(found.items[kept - 1].end, span->end);
        else
            found.items[kept++] = *span;
    }
    found.count = kept;
    return found;
}
