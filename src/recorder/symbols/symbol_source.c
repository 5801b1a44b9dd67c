#include "recorder/symbols/symbol_source.h"

#include "binary/elf/debug_file.h"
#include "binary/elf/elf_packed.h"
#include "binary/elf/extra_rules.h"
#include "binary/symbols/names.h"
#include "binary/symbols/symbol_units.h"

// Compilers write a byte of unwind rules for every 5 to 15 bytes of code.
#define MOST_CODE_PER_RULE_BYTE 50

struct symbol_source {
    struct elf_image debug, shared;
    struct rule_table *extra_rules;
    lookup_vec pending;
    // The rest belongs to the worker.
    bool is_read;
    struct code_map map;
    struct source_map *lines;
    struct symbol_units units; // read when a function first has no DWARF
    bool has_units;
};

static const struct elf_image *dwarf_of(const struct module_file *file)
{
    return file->symbols->debug.file.size ? &file->symbols->debug : &file->image;
}

void symbol_source_begin(struct module_file *file, const struct settings *settings)
{
    struct symbol_source *source = file->symbols = NEW(struct symbol_source);
    const struct elf_image *image = &file->image;
    if (!image->file.size)
        return;
    debug_file_find(&source->debug, image, settings);
    // The program waits for debuginfod only if its stacks cannot be unwound without it.
    const Elf64_Shdr *code = elf_section(image, ".text"), *rules = elf_section(image, ".eh_frame");
    if (settings->debuginfod && !source->debug.file.size && code &&
        (!rules || rules->sh_size < code->sh_size / MOST_CODE_PER_RULE_BYTE))
        debug_file_fetch(&source->debug, image, settings);
    if (image->root)
        debug_file_find_shared(&source->shared, dwarf_of(file), image, settings);
    source->extra_rules = extra_rules_gather(image, &source->debug);
}

const struct rule_table *symbol_source_rules(const struct symbol_source *source)
{
    return source->extra_rules;
}

struct mapping symbol_source_mapping(struct module_file *file,
                                     const struct module_identity *identity)
{
    struct mapping mapping = {.start = identity->start,
                              .end = identity->end,
                              .file = file,
                              .unwind = {.tables = file->image.unwind, .bias = identity->bias}};
    mapping.unwind.tables.address += identity->bias;
    mapping.unwind.tables.header_address +=
        mapping.unwind.tables.header_address ? identity->bias : 0;
    mapping.unwind.extra_rules = symbol_source_rules(file->symbols);
    return mapping;
}

lookup_vec *symbol_source_pending(struct symbol_source *source)
{
    return &source->pending;
}

static void source_read(const struct module_file *file, const struct settings *settings)
{
    struct symbol_source *source = file->symbols;
    const struct elf_image *image = &file->image;
    if (EXCHANGE(source->is_read, true) || !image->file.size)
        return;
    if (!source->debug.file.size)
        debug_file_fetch(&source->debug, image, settings);
    code_map_read(&source->map, image, &source->debug);
    source->lines = source_map_open(dwarf_of(file));
    if (source->lines && (source->shared.file.size ||
                          debug_file_find_shared(&source->shared, dwarf_of(file), image, settings)))
        source_map_share(source->lines, &source->shared);
}

void symbol_source_free(struct symbol_source *source)
{
    if (!source)
        return;
    source_map_close(source->lines);
    symbol_units_free(&source->units);
    code_map_free(&source->map);
    elf_image_close(&source->debug);
    elf_image_close(&source->shared);
    free(source->extra_rules);
    VEC_FREE(source->pending);
    free(source);
}

static char *plt_name(struct code_map *map, uint64_t address)
{
    code_map_read_imports(map);
    // A stub takes 16 bytes, or 8 in .plt.got.
    const char *symbol = code_map_plt_symbol(map, ALIGN_DOWN(address, 8));
    if (!symbol)
        symbol = code_map_plt_symbol(map, ALIGN_DOWN(address, 16));
    SCOPED_MEMORY char *name = name_readable(symbol ? symbol : "");
    return text_format("%s@plt", name);
}

// lld and mold write no unwind rules for the PLT, so it need not be a known range.
static bool is_in_plt(const struct elf_image *image, uint64_t address)
{
    VEC_EACH (section, image->sections)
        if (address - section->sh_addr < section->sh_size &&
            text_after(elf_section_name(image, section), ".plt"))
            return true;
    return false;
}

static char *function_name(const struct module_file *file, uint64_t address,
                           const struct source_frame *outer)
{
    struct code_map *map = &file->symbols->map;
    const struct code_range *range = code_map_find(map, address);
    if (outer->outer_symbol &&
        !(range && (*range->symbol || map_get(&file->scopes_by_extent, range->start))))
        return name_readable(outer->outer_symbol);
    if (!range && is_in_plt(&file->image, address))
        return plt_name(map, address);
    if (!range) {
        // All between two known ranges is one row.
        size_t rank = VEC_RANK(map->ranges, start, address);
        return name_by_address(file->name, rank ? map->ranges.items[rank - 1].end : 0);
    }
    if (range->in_plt)
        return plt_name(map, address);
    // The planner knows best which function a cold part belongs to.
    uint64_t scope = map_get(&file->scopes_by_extent, range->start);
    const struct probe_table *probe_table = &file->plan.probe_table;
    const char *symbol =
        scope ? probe_table_text(probe_table, probe_table->scopes.items[scope - 1].name)
              : range->symbol;
    return *symbol ? name_readable(symbol) : name_by_address(file->name, range->start);
}

// The compiler's own names for the bodies of OpenMP constructs say nothing.
static struct answer place_answer(const struct module_file *file, uint64_t address,
                                  const source_frame_vec *frames)
{
    SCOPED_MEMORY char *outer = function_name(file, address, frames->items);
    char *body_mark = strstr(outer, " [clone ._omp_fn");
    body_mark = body_mark ? body_mark : strstr(outer, "._omp_fn");
    struct source_frame chosen = body_mark ? frames->items[0] : VEC_LAST(*frames), *frame = &chosen;
    // Of the lines that begin at a body's entry, the first is the directive's.
    source_row_vec rows = {0};
    if (body_mark && frame->file)
        source_rows_between(file->symbols->lines, address, address + 1, &rows);
    if (rows.count) {
        frame->file = rows.items[0].file;
        frame->line = rows.items[0].line;
    }
    VEC_FREE(rows);
    if (body_mark)
        *body_mark = '\0';
    SCOPED_MEMORY char *name =
        frame->symbol ? name_without_parameters(frame->symbol) : text_copy(outer);
    SCOPED_MEMORY char *place = frame->file
                                    ? text_format("%s:%u", text_base_name(frame->file), frame->line)
                                    : name_by_address(file->name, address);
    bool is_named = *name != '.' && !strstr(name, "omp_outlined") && !strstr(name, "+0x");
    return (struct answer){.lookup = 0,
                           .name = is_named ? text_format("in %s (%s)", name, place)
                                            : text_format("at %s", place),
                           .frame = {.function_file = frame->file, .function_line = frame->line}};
}

static const char *unit_of(const struct module_file *file, uint64_t start)
{
    struct symbol_source *source = file->symbols;
    if (!EXCHANGE(source->has_units, true))
        symbol_units_read(&source->units, elf_section_of_type(&file->image, SHT_SYMTAB)
                                              ? &file->image
                                              : &source->debug);
    return symbol_unit_at(&source->units, start);
}

static uint64_t place_of(const struct source_frame *frame)
{
    const char *path = frame->function_file;
    return path ? hash_bytes(path, strlen(path)) ^
                      key_pair(frame->function_line, frame->function_column)
                : 0;
}

static struct answer outer_answer(const struct module_file *file, uint64_t address,
                                  const struct source_frame *frame)
{
    struct answer answer = {.name = function_name(file, address, frame), .frame = *frame};
    const struct code_range *range = code_map_find(&file->symbols->map, address);
    if (!range || range->in_plt) {
        answer.place = place_of(frame);
        return answer;
    }
    uint64_t scope = map_get(&file->scopes_by_extent, range->start);
    answer.place = scope ? file->plan.probe_table.scopes.items[scope - 1].address : range->start;
    answer.unit = frame->function_file ? NULL : unit_of(file, answer.place);
    return answer;
}

static struct answer inlined_answer(const struct module_file *file,
                                    const struct source_frame *frame)
{
    // An inlined function is named like its copy that is not inlined, so that the two are one row.
    const struct code_range *copy =
        frame->copy_address ? code_map_find(&file->symbols->map, frame->copy_address) : NULL;
    SCOPED_MEMORY char *symbol = copy && text_after(copy->symbol, "_Z")
                                     ? text_copy_part(copy->symbol, strcspn(copy->symbol, "."))
                                     : text_copy(frame->symbol);
    return (struct answer){
        .name = name_readable(symbol), .frame = *frame, .place = place_of(frame)};
}

bool symbol_source_look_up(const struct module_file *file, const struct settings *settings,
                           const lookup_vec *lookups, answer_vec *answers)
{
    source_read(file, settings);

    source_frame_vec frames = {0};
    for (size_t i = 0; i < lookups->count; i++) {
        const struct lookup *lookup = &lookups->items[i];
        source_frames_at(file->symbols->lines, lookup->address, &frames);
        if (lookup->function) {
            VEC_PUSH(*answers, lookup->prefix ? place_answer(file, lookup->address, &frames)
                                              : outer_answer(file, lookup->address, frames.items));
            VEC_LAST(*answers).lookup = i;
            continue;
        }
        // glibc inlines some functions into themselves, under their inner name.
        VEC_EACH (frame, frames) {
            if (frame->symbol && text_after(frame->symbol, "__GI_"))
                continue;
            VEC_PUSH(*answers, frame->symbol ? inlined_answer(file, frame)
                                             : outer_answer(file, lookup->address, frame));
            VEC_LAST(*answers).lookup = i;
        }
    }
    VEC_FREE(frames);
    return file->symbols->lines || !elf_debug_section(dwarf_of(file), "line");
}
