#include "binary/symbols/split_units.h"

#include <dwarf.h>
#include <gelf.h>

#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_packed.h"

// The numbers are those of a package's columns, in DWARF 5 and in GNU's version before it.
static const struct {
    const char *name;
    uint32_t column;
} parts[SPLIT_PARTS] = {[PART_INFO] = {"info", 1},
                        [PART_ABBREV] = {"abbrev", 3},
                        [PART_STR_OFFSETS] = {"str_offsets", 6},
                        [PART_RNGLISTS] = {"rnglists", 8},
                        [PART_STR] = {"str"}};

static bool split_file_open(struct split_file *file, const char *path)
{
    struct elf_image *image = &file->image;
    error_free(elf_debug_open(image, path));
    for (enum split_part part = 0; part < SPLIT_PARTS; part++) {
        SCOPED_MEMORY char *name = text_format("%s.dwo", parts[part].name);
        file->parts[part] =
            elf_section_content(image, elf_debug_section(image, name), &file->unpacked[part]);
    }
    file->index = elf_section_content(image, elf_debug_section(image, "cu_index"),
                                      &file->unpacked[SPLIT_PARTS]);
    bool opened = file->parts[PART_INFO].size;
    if (!opened)
        split_file_close(file);
    return opened;
}

void split_file_close(struct split_file *file)
{
    elf_image_close(&file->image);
    for (size_t i = 0; i < COUNT_OF(file->unpacked); i++)
        buffer_free(&file->unpacked[i]);
    *file = (struct split_file){0};
}

void split_package_open(struct split_file *package, const char *skeletons_path)
{
    size_t size = strlen(skeletons_path),
           stem = size - (text_ends_with(skeletons_path, ".debug") ? strlen(".debug") : 0);
    SCOPED_MEMORY char *path = text_format("%s.dwp", skeletons_path),
                       *other = text_format("%.*s.dwp", (int)stem, skeletons_path);
    *package = (struct split_file){0};
    if (!split_file_open(package, path) && stem < size)
        split_file_open(package, other);
}

static struct bytes slice(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct cursor in = cursor_over(bytes);
    cursor_bytes(&in, offset);
    return cursor_bytes(&in, MIN(size, cursor_left(&in)));
}

static uint32_t word_at(struct bytes table, uint64_t index)
{
    uint32_t word = 0;
    ELF_ITEM(table, index, &word);
    return word;
}

// See DWARF 5, section 7.3.5.3.
static bool find_in_package(const struct split_file *package, uint64_t id, struct bytes *found)
{
    struct cursor in = cursor_over(package->index);
    cursor_bytes(&in, 4); // the version
    uint64_t columns = cursor_fixed(&in, 4), units = cursor_fixed(&in, 4),
             slots = cursor_fixed(&in, 4), row = 0, known;
    struct bytes ids = cursor_bytes(&in, 8 * slots), rows = cursor_bytes(&in, 4 * slots),
                 kinds = cursor_bytes(&in, 4 * columns),
                 offsets = cursor_bytes(&in, 4 * columns * units),
                 sizes = cursor_bytes(&in, 4 * columns * units);
    for (size_t slot = 0; !row && ELF_ITEM(ids, slot, &known); slot++)
        row = known == id ? word_at(rows, slot) : 0;
    if (in.failed || !row)
        return false;
    for (enum split_part part = 0; part < SPLIT_PARTS; part++) {
        found[part] = part == PART_STR ? package->parts[part] : (struct bytes){0};
        for (uint64_t column = 0, cell = (row - 1) * columns; column < columns; column++, cell++)
            if (part != PART_STR && word_at(kinds, column) == parts[part].column)
                found[part] =
                    slice(package->parts[part], word_at(offsets, cell), word_at(sizes, cell));
    }
    return true;
}

static bool find_dwo(struct split_file *dwo, Dwarf_Die *skeleton, struct bytes *found)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute)),
               *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    name = name ? name : dwarf_formstring(dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return false;
    SCOPED_MEMORY char *path =
        *name == '/' || !folder ? text_copy(name) : text_format("%s/%s", folder, name);
    bool opened = split_file_open(dwo, path);
    memcpy(found, dwo->parts, sizeof dwo->parts);
    return opened;
}

// The unit's share of a section that stays with the skeletons.
static struct bytes skeleton_part(Dwarf_Die *skeleton, const char *name, unsigned base_attribute)
{
    Dwarf_Attribute attribute;
    // libdw gives these offsets as numbers only if it knows the attribute, so they are read here.
    uint64_t base = 0;
    uint8_t offset_bytes = 0;
    if (dwarf_attr(skeleton, base_attribute, &attribute) && attribute.form == DW_FORM_sec_offset &&
        dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_bytes) == 0)
        memcpy(&base, attribute.valp, MIN(offset_bytes, sizeof base));
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu));
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        Elf_Data *data = own && text_ends_with(own, name) ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf)
            return slice((struct bytes){data->d_buf, data->d_size}, base, UINT64_MAX);
    }
    return (struct bytes){0};
}

bool split_unit_open(struct split_unit *unit, const struct split_file *package, Dwarf_Die *skeleton,
                     Dwarf_Die *top)
{
    *unit = (struct split_unit){0};
    uint64_t id = 0, own_id = 0;
    Dwarf_Half version = 0;
    struct bytes found[SPLIT_PARTS];
    dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, &id, NULL, NULL);
    if (!find_in_package(package, id, found) && !find_dwo(&unit->dwo, skeleton, found))
        return false;
    bool is_gnu = version < 5;
    const struct dwarf_section sections[] = {
        {.name = ".debug_info", .content = found[PART_INFO]},
        {.name = ".debug_abbrev", .content = found[PART_ABBREV]},
        {.name = ".debug_str", .content = found[PART_STR]},
        {.name = ".debug_str_offsets", .content = found[PART_STR_OFFSETS]},
        {.name = ".debug_addr",
         .content =
             skeleton_part(skeleton, "debug_addr", is_gnu ? DW_AT_GNU_addr_base : DW_AT_addr_base)},
        {.name = is_gnu ? ".debug_ranges" : ".debug_rnglists",
         .content = is_gnu ? skeleton_part(skeleton, "debug_ranges", DW_AT_GNU_ranges_base)
                           : found[PART_RNGLISTS]}};
    dwarf_file_over(&unit->file, sections, COUNT_OF(sections));
    for (Dwarf_CU *one = NULL; unit->file.dwarf && dwarf_get_units(unit->file.dwarf, one, &one,
                                                                   NULL, NULL, top, NULL) == 0;)
        if (dwarf_cu_info(one, NULL, NULL, NULL, NULL, &own_id, NULL, NULL) == 0 && own_id == id)
            return true;
    return false;
}

void split_unit_close(struct split_unit *unit)
{
    dwarf_file_close(&unit->file);
    split_file_close(&unit->dwo);
}
