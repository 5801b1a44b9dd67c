#include "binary/source_map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/string_table.h"

#define MAX_NESTING 200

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
};

struct source_map {
    Elf *elf;
    Dwarf *dwarf;
    char *copy; // of a file that is no longer on disk
    VEC(struct unit) units;
    die_range_vec unit_ranges; // clang writes no .debug_aranges
    struct strings paths;
};

static int range_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct die_range *)a)->start, ((const struct die_range *)b)->start);
}

static void add_ranges(die_range_vec *ranges, Dwarf_Die *die, size_t unit)
{
    Dwarf_Addr base, start, end;
    // The linker gives address 0 to what it discards.
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start && start < end)
            VEC_PUSH(*ranges, {start, end, *die, unit});
}

static struct die_range *range_around(const die_range_vec *ranges, uint64_t address)
{
    size_t rank = VEC_RANK(*ranges, start, address);
    return rank && address < ranges->items[rank - 1].end ? &ranges->items[rank - 1] : NULL;
}

// libdw finds shared and split debug files beside the descriptor's path, so it gets one if
// possible.
static void begin_dwarf(struct source_map *map, const struct elf_image *image)
{
    elf_version(EV_CURRENT);
    SCOPED_FD int fd = open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat now;
    bool same = fd >= 0 && fstat(fd, &now) == 0 && now.st_ino == image->status.st_ino &&
                now.st_mtime == image->status.st_mtime;
    if (same) {
        map->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    } else {
        map->copy = memcpy(NEW_ARRAY(char, image->file.size), image->file.data, image->file.size);
        map->elf = elf_memory(map->copy, image->file.size);
    }
    map->dwarf = map->elf ? dwarf_begin_elf(map->elf, DWARF_C_READ, NULL) : NULL;
    if (same && map->elf)
        elf_cntl(map->elf, ELF_C_FDDONE);
}

struct source_map *source_map_open(const struct elf_image *image)
{
    if (!elf_section(image, ".debug_line") && !elf_section(image, ".zdebug_line"))
        return NULL;
    struct source_map *map = NEW(struct source_map);
    begin_dwarf(map, image);
    if (!map->dwarf) {
        source_map_close(map);
        return NULL;
    }
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(map->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0 && die.addr;) {
        add_ranges(&map->unit_ranges, &die, map->units.count);
        VEC_PUSH(map->units, {die});
    }
    VEC_SORT(map->unit_ranges, range_order);
    return map;
}

void source_map_close(struct source_map *map)
{
    if (!map)
        return;
    VEC_EACH (unit, map->units)
        VEC_FREE(unit->functions);
    VEC_FREE(map->units);
    VEC_FREE(map->unit_ranges);
    strings_free(&map->paths);
    dwarf_end(map->dwarf);
    elf_end(map->elf);
    free(map->copy);
    free(map);
}

static struct unit *unit_around(struct source_map *map, uint64_t address)
{
    const struct die_range *range = map ? range_around(&map->unit_ranges, address) : NULL;
    return range ? &map->units.items[range->unit] : NULL;
}

static const char *attribute_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *full_path(struct source_map *map, struct unit *unit, const char *file)
{
    const char *folder = file && *file != '/' ? attribute_text(&unit->die, DW_AT_comp_dir) : NULL;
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
    Dwarf_Die home;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) != 0 ||
        !dwarf_cu_die(attribute.cu, &home, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&home, &files, NULL) != 0)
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

static void index_functions(struct unit *unit, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int status = dwarf_child(parent, &die); status == 0 && depth < MAX_NESTING;
         status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &die, 0);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_lexical_block || tag == DW_TAG_class_type || tag == DW_TAG_structure_type)
            index_functions(unit, &die, depth + 1);
    }
}

static bool function_around(struct unit *unit, uint64_t address, Dwarf_Die *function)
{
    if (!unit->indexed) {
        Dwarf_Die split = {0};
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        index_functions(unit, split.addr ? &split : &unit->die, 0);
        VEC_SORT(unit->functions, range_order);
        unit->indexed = true;
    }
    const struct die_range *range = range_around(&unit->functions, address);
    if (range)
        *function = range->die;
    return range;
}

// Moves `scope` to its child that holds the address.
static bool descend(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int status = dwarf_child(scope, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    }
    return false;
}

static const char *inlined_symbol(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *symbol = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !symbol; i++)
        symbol = attribute_text(die, names[i]);
    return symbol ? symbol : "(inlined)";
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
    for (bool found = function_around(unit, address, &scope); found && frames->count < MAX_NESTING;
         found = descend(&scope, address)) {
        if (dwarf_tag(&scope) == DW_TAG_lexical_block)
            continue;
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
            frame->file = attribute_file(map, unit, &scope, DW_AT_call_file);
            frame->line = attribute_number(&scope, DW_AT_call_line);
            frame = VEC_ADD(*frames);
            frame->symbol = inlined_symbol(&scope);
        }
        frame->function_file = attribute_file(map, unit, &scope, DW_AT_decl_file);
        frame->function_line = attribute_number(&scope, DW_AT_decl_line);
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
