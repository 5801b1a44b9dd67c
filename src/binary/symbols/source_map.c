#include "binary/symbols/source_map.h"

#include <dwarf.h>

#include "binary/elf/elf_packed.h"
#include "binary/symbols/die_scopes.h"
#include "binary/symbols/split_units.h"

struct die_range {
    uint64_t start, end;
    Dwarf_Die die;
    size_t unit;
};
typedef VEC(struct die_range) die_range_vec;

struct unit {
    Dwarf_Die die;
    bool indexed;
    die_range_vec functions;
    struct split_unit *split; // if libdw could not find it
    uint64_t split_base;      // what the ranges in that are relative to
};

struct source_map {
    struct dwarf_file file, shared;
    struct split_file package;
    VEC(struct unit) units;
    die_range_vec unit_ranges; // clang writes no .debug_aranges
    struct strings paths;
    struct die_scopes scopes;
    struct map copies; // for the DIE that declares a function, an address of its code
};

static int range_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct die_range *)a)->start, ((const struct die_range *)b)->start);
}

struct range_walk {
    ptrdiff_t next;
    Dwarf_Addr base, start, end;
};

static bool next_range(struct range_walk *walk, Dwarf_Die *die, uint64_t split_base)
{
    walk->next = dwarf_ranges(die, walk->next, &walk->base, &walk->start, &walk->end);
    if (split_base && !walk->base && dwarf_hasattr(die, DW_AT_ranges)) {
        walk->start += split_base;
        walk->end += split_base;
    }
    return walk->next > 0;
}

static void add_ranges(die_range_vec *ranges, Dwarf_Die *die, size_t unit, uint64_t split_base)
{
    // The linker gives address 0 to what it discards.
    for (struct range_walk walk = {0}; next_range(&walk, die, split_base);)
        if (walk.start && walk.start < walk.end)
            VEC_PUSH(*ranges, {.start = walk.start, .end = walk.end, .die = *die, .unit = unit});
}

static bool die_holds(Dwarf_Die *die, uint64_t split_base, uint64_t address)
{
    for (struct range_walk walk = {0}; next_range(&walk, die, split_base);)
        if (address >= walk.start && address < walk.end)
            return true;
    return false;
}

static struct die_range *range_around(const die_range_vec *ranges, uint64_t address)
{
    size_t rank = VEC_RANK(*ranges, start, address);
    return rank && address < ranges->items[rank - 1].end ? &ranges->items[rank - 1] : NULL;
}

struct source_map *source_map_open(const struct elf_image *image)
{
    if (!elf_debug_section(image, "line"))
        return NULL;
    struct source_map *map = NEW(struct source_map);
    dwarf_file_open(&map->file, image);
    if (!map->file.dwarf) {
        source_map_close(map);
        return NULL;
    }
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(map->file.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0 && die.addr;) {
        add_ranges(&map->unit_ranges, &die, map->units.count, 0);
        VEC_PUSH(map->units, {.die = die});
    }
    if (elf_debug_section(image, "addr"))
        split_package_open(&map->package, image->path);
    VEC_SORT(map->unit_ranges, range_order);
    return map;
}

void source_map_share(struct source_map *map, const struct elf_image *shared)
{
    dwarf_file_open(&map->shared, shared);
    if (map->shared.dwarf)
        dwarf_setalt(map->file.dwarf, map->shared.dwarf);
}

void source_map_close(struct source_map *map)
{
    if (!map)
        return;
    VEC_EACH (unit, map->units) {
        VEC_FREE(unit->functions);
        if (unit->split)
            split_unit_close(unit->split);
        free(unit->split);
    }
    split_file_close(&map->package);
    VEC_FREE(map->units);
    VEC_FREE(map->unit_ranges);
    strings_free(&map->paths);
    die_scopes_free(&map->scopes);
    map_free(&map->copies);
    dwarf_file_close(&map->file);
    dwarf_file_close(&map->shared);
    free(map);
}

static struct unit *unit_around(struct source_map *map, uint64_t address)
{
    const struct die_range *range = map ? range_around(&map->unit_ranges, address) : NULL;
    return range ? &map->units.items[range->unit] : NULL;
}

static const char *full_path(struct source_map *map, struct unit *unit, const char *file)
{
    const char *folder = file && *file != '/' ? die_text(&unit->die, DW_AT_comp_dir) : NULL;
    if (!folder || *folder != '/')
        return file;
    SCOPED_MEMORY char *path =
        text_format("%s/%s", folder, file + (strncmp(file, "./", 2) == 0 ? 2 : 0));
    return strings_text(&map->paths, strings_add(&map->paths, path));
}

// libdw's own reader takes file 0, which DWARF 5 allows, for "none".
static const char *attribute_file(struct source_map *map, struct unit *unit, Dwarf_Die *die,
                                  unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit_die;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit_die, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(unit->split ? &unit->die : &unit_die, &files, NULL) != 0)
        return NULL;
    return full_path(map, unit, dwarf_filesrc(files, index, NULL, NULL));
}

static unsigned attribute_number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0
               ? (unsigned)value
               : 0;
}

static void index_functions(struct source_map *map, struct unit *unit, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int status = dwarf_child(parent, &die); status == 0 && depth < DIE_MAX_NESTING;
         status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        size_t known = unit->functions.count;
        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &die, 0, unit->split_base);
        if (unit->functions.count > known)
            map_put(&map->copies, (uintptr_t)die_declaration(die).addr,
                    unit->functions.items[known].start);
        if (tag_may_hold_functions(tag))
            index_functions(map, unit, &die, depth + 1);
    }
}

static bool function_around(struct source_map *map, struct unit *unit, uint64_t address,
                            Dwarf_Die *function)
{
    if (!unit->indexed) {
        Dwarf_Die split = {0};
        uint8_t type = 0;
        dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
        if (type == DW_UT_skeleton && !split.addr) {
            unit->split = NEW(struct split_unit);
            dwarf_lowpc(&unit->die, &unit->split_base);
            if (!split_unit_open(unit->split, &map->package, &unit->die, &split))
                split.addr = NULL;
        }
        index_functions(map, unit, split.addr ? &split : &unit->die, 0);
        VEC_SORT(unit->functions, range_order);
        unit->indexed = true;
    }
    const struct die_range *range = range_around(&unit->functions, address);
    if (range)
        *function = range->die;
    return range;
}

// Moves `scope` to its child that holds the address.
static bool descend(const struct unit *unit, Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int status = dwarf_child(scope, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            die_holds(&die, unit->split_base, address)) {
            *scope = die;
            return true;
        }
    }
    return false;
}

static void name_inlined(struct source_map *map, Dwarf_Die *die, struct source_frame *frame)
{
    if ((frame->symbol = die_text(die, DW_AT_linkage_name)) ||
        (frame->symbol = die_text(die, DW_AT_MIPS_linkage_name)))
        return;
    const char *name = die_text(die, DW_AT_name);
    frame->symbol = name && *name ? name : "(inlined)";
    if (die_may_be_cplusplus(die)) {
        frame->symbol = die_qualified_name(&map->scopes, *die, frame->symbol);
        frame->copy_address = map_get(&map->copies, (uintptr_t)die_declaration(*die).addr);
    }
}

// GCC gives the place of a lambda only to its class.
static void find_definition(struct source_map *map, struct unit *unit, Dwarf_Die die,
                            struct source_frame *frame)
{
    Dwarf_Die class = die;
    bool is_lambda = !dwarf_hasattr_integrate(&die, DW_AT_decl_line) &&
                     die_ascend(&map->scopes, &class) && tag_is_class(dwarf_tag(&class));
    Dwarf_Die *place = is_lambda ? &class : &die;
    frame->function_file = attribute_file(map, unit, place, DW_AT_decl_file);
    frame->function_line = attribute_number(place, DW_AT_decl_line);
    frame->function_column = is_lambda ? attribute_number(place, DW_AT_decl_column) : 0;
}

static struct source_row row_of(struct source_map *map, struct unit *unit, Dwarf_Line *line)
{
    struct source_row row = {.file = full_path(map, unit, dwarf_linesrc(line, NULL, NULL))};
    int number = 0;
    dwarf_lineno(line, &number);
    dwarf_lineaddr(line, &row.address);
    row.line = (unsigned)number;
    return row;
}

void source_frames_at(struct source_map *map, uint64_t address, source_frame_vec *frames)
{
    frames->count = 0;
    struct source_frame *frame = VEC_ADD(*frames);
    struct unit *unit = unit_around(map, address);
    if (!unit)
        return;
    Dwarf_Die scope;
    for (bool found = function_around(map, unit, address, &scope);
         found && frames->count < DIE_MAX_NESTING; found = descend(unit, &scope, address)) {
        if (dwarf_tag(&scope) == DW_TAG_lexical_block)
            continue;
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
            frame->file = attribute_file(map, unit, &scope, DW_AT_call_file);
            frame->line = attribute_number(&scope, DW_AT_call_line);
            frame = VEC_ADD(*frames);
            name_inlined(map, &scope, frame);
        } else if (!(frame->outer_symbol = die_text(&scope, DW_AT_linkage_name))) {
            frame->outer_symbol = die_text(&scope, DW_AT_name);
        }
        find_definition(map, unit, scope, frame);
    }
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    if (line) {
        struct source_row row = row_of(map, unit, line);
        frame->file = row.file;
        frame->line = row.line;
    }
}

static uint64_t line_address(Dwarf_Lines *lines, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return address;
}

void source_rows_between(struct source_map *map, uint64_t start, uint64_t end, source_row_vec *rows)
{
    struct unit *unit = unit_around(map, start);
    Dwarf_Lines *lines;
    size_t count;
    if (!unit || dwarf_getsrclines(&unit->die, &lines, &count) != 0)
        return;
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (line_address(lines, middle) < start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low && (low == count || line_address(lines, low) > start))
        low--;
    for (size_t i = low; i < count && line_address(lines, i) < end; i++) {
        bool ends_sequence = false;
        dwarf_lineendsequence(dwarf_onesrcline(lines, i), &ends_sequence);
        struct source_row row = row_of(map, unit, dwarf_onesrcline(lines, i));
        row.address = MAX(row.address, start);
        if (!ends_sequence && row.file && row.line)
            VEC_PUSH(*rows, row);
    }
}

const char *source_unit_at(struct source_map *map, uint64_t address)
{
    struct unit *unit = unit_around(map, address);
    return unit ? full_path(map, unit, dwarf_diename(&unit->die)) : NULL;
}
