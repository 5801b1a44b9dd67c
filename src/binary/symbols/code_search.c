#include "binary/symbols/code_search.h"

#include <inttypes.h>

#include "bare/text.h"
#include "binary/elf/debug_file.h"
#include "binary/symbols/names.h"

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
    map_free(&search->shared_names);
    source_map_close(search->lines);
    code_map_free(&search->map);
    elf_image_close(&search->debug);
    elf_image_close(&search->image);
}

static char *with_definition(const char *name, const char *file, uint64_t line)
{
    return text_format("%s (%s:%" PRIu64 ")", name, text_base_name(file), line);
}

// A hash of where it is defined; 0 if that is unknown.
static uint64_t definition_of(struct code_search *search, const struct code_range *range,
                              source_frame_vec *frames)
{
    source_frames_at(search->lines, range->start, frames);
    const char *path = frames->items->function_file, *file = path ? text_base_name(path) : NULL;
    return file ? hash_word(hash_bytes(file, strlen(file)) + frames->items->function_line) | 1 : 0;
}

// Only symbols that occur twice are demangled, or looked up in DWARF.
static void find_shared_names(struct code_search *search)
{
    SCOPED(map_free) struct map by_symbol = {0};
    source_frame_vec frames = {0};
    VEC_EACH (range, search->map.ranges) {
        if (!*range->symbol)
            continue;
        uint64_t key = hash_bytes(range->symbol, name_size_without_suffixes(range->symbol));
        const struct code_range *other = (const struct code_range *)map_get(&by_symbol, key);
        map_put(&by_symbol, key, (uintptr_t)range);
        if (!other)
            continue;
        uint64_t first = definition_of(search, other, &frames),
                 second = definition_of(search, range, &frames);
        SCOPED_MEMORY char *name = name_readable(range->symbol);
        if (first && second && first != second)
            map_put(&search->shared_names, hash_bytes(name, strlen(name)), 1);
    }
    VEC_FREE(frames);
}

char *code_search_location(struct code_search *search, const char *name, const char *file,
                           uint64_t line)
{
    if (!EXCHANGE(search->knows_shared_names, true))
        find_shared_names(search);
    return map_get(&search->shared_names, hash_bytes(name, strlen(name)))
               ? with_definition(name, file, line)
               : text_copy(name);
}

static bool is_named(const char *symbol, const struct source_frame *frame, const char *location)
{
    SCOPED_MEMORY char *name = name_readable(symbol),
                       *exact = frame->function_file ? with_definition(name, frame->function_file,
                                                                       frame->function_line)
                                                     : text_copy(name);
    return text_equal(name, location) || text_equal(exact, location);
}

// An inlined function without a linkage name goes by that of its out-of-line copy.
static bool is_inlined_from(const struct code_search *search, const struct source_frame *frame,
                            const char *location)
{
    const struct code_range *copy =
        frame->copy_address ? code_map_find(&search->map, frame->copy_address) : NULL;
    return frame->symbol && (is_named(frame->symbol, frame, location) ||
                             (copy && is_named(copy->symbol, frame, location)));
}

static bool is_part_of(struct code_search *search, const struct code_range *range,
                       const char *location)
{
    if (!*range->symbol)
        return strstr(location, "+0x") != NULL;
    source_frame_vec frames = {0};
    source_frames_at(search->lines, range->start, &frames);
    bool is_part = is_named(range->symbol, frames.items, location);
    VEC_FREE(frames);
    return is_part;
}

static void add_rows(struct code_search *search, const struct code_range *range,
                     const char *location, bool is_line, extent_vec *found)
{
    source_row_vec rows = {0};
    source_frame_vec frames = {0};
    source_rows_between(search->lines, range->start, range->end, &rows);
    VEC_EACH (row, rows) {
        struct extent extent = {.start = MAX(row->address, range->start),
                                .end = row < &VEC_LAST(rows) ? row[1].address : range->end};
        bool matches = false;
        if (extent.start >= extent.end)
            continue;
        source_frames_at(search->lines, extent.start, &frames);
        VEC_EACH (frame, frames)
            matches |= is_line ? linespec_names_line(location, frame->file, frame->line)
                               : is_inlined_from(search, frame, location);
        if (matches)
            VEC_PUSH(*found, extent);
    }
    VEC_FREE(rows);
    VEC_FREE(frames);
}

static bool shares_stem(const char *symbol, const char *other)
{
    size_t size = strcspn(symbol, ".");
    return size && strncmp(symbol, other, size) == 0 && (!other[size] || other[size] == '.');
}

static int extent_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct extent *)a)->start, ((const struct extent *)b)->start);
}

extent_vec code_search_find(struct code_search *search, const char *location, bool is_line,
                            const number_vec *addresses)
{
    extent_vec found = {0};
    VEC_EACH (address, *addresses) {
        const struct code_range *containing = code_map_find(&search->map, *address);
        VEC_EACH (range, search->map.ranges) {
            if (!containing ||
                (range != containing && !shares_stem(containing->symbol, range->symbol)))
                continue;
            if (!is_line && is_part_of(search, range, location))
                VEC_PUSH(found, {.start = range->start, .end = range->end});
            else
                add_rows(search, range, location, is_line, &found);
        }
    }
    VEC_SORT(found, extent_order);
    size_t kept = 0;
    VEC_EACH (extent, found) {
        if (kept && extent->start <= found.items[kept - 1].end)
            found.items[kept - 1].end = MAX(found.items[kept - 1].end, extent->end);
        else
            found.items[kept++] = *extent;
    }
    found.count = kept;
    return found;
}
