#include "binary/symbols/code_map.h"

#include "arch/binary/decode.h"
#include "bare/text.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/symbols/go_table.h"

#define FDE_IN_INDEX UINT64_MAX // as an `fde_address`

static bool is_code(const struct elf_image *image, uint64_t start, uint64_t end)
{
    const Elf64_Phdr *segment = elf_segment_around(image, start);
    return segment && segment->p_flags & PF_X && start <= end &&
           end <= segment->p_vaddr + segment->p_filesz;
}

// Of several names for one address, people know the public one without underscores.
static uint8_t rank_of(const Elf64_Sym *symbol, const char *name)
{
    size_t underscores = text_after(name, "_Z") ? 0 : strspn(name, "_");
    return (uint8_t)(1 + 8 * (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) +
                     2 * (3 - (int)MIN(underscores, 3)) +
                     (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC));
}

static void add_symbols(struct code_map *map, struct bytes table, struct bytes strings)
{
    Elf64_Sym symbol;
    for (size_t i = 0; ELF_ITEM(table, i, &symbol); i++) {
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        const char *name = elf_string(strings, symbol.st_name);
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF && *name &&
            is_code(map->image, symbol.st_value, symbol.st_value + symbol.st_size))
            VEC_PUSH(map->ranges, {.start = symbol.st_value,
                                   .end = symbol.st_value + symbol.st_size,
                                   .symbol = name,
                                   .symbol_rank = rank_of(&symbol, name)});
    }
}

static bool add_symbol_table(struct code_map *map, const struct elf_image *source)
{
    const Elf64_Shdr *section = elf_section_of_type(source, SHT_SYMTAB);
    if (!section || section->sh_link >= source->sections.count)
        return false;
    add_symbols(map, elf_section_bytes(source, section),
                elf_section_bytes(source, &source->sections.items[section->sh_link]));
    return true;
}

static void add_go_functions(struct code_map *map)
{
    struct go_table table = go_table_read(map->image);
    for (size_t i = 0; i < table.count; i++) {
        struct go_function function = go_table_function(&table, i);
        if (is_code(map->image, function.start, function.end))
            VEC_PUSH(map->ranges, {.start = function.start,
                                   .end = function.end,
                                   .symbol = function.name,
                                   .symbol_rank = 1});
    }
}

static void add_unwind_ranges(struct code_map *map)
{
    const struct elf_image *image = map->image;
    struct fde fde;
    for (uint64_t next = image->eh_frame_address, address = next;
         next && eh_frame_next(&image->unwind, &next, &fde); address = next)
        if (fde.start < fde.end && is_code(image, fde.start, fde.end))
            VEC_PUSH(map->ranges,
                     {.start = fde.start, .end = fde.end, .symbol = "", .fde_address = address});
}

static int range_order(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;
    if (a->start != b->start)
        return ORDER_OF(a->start, b->start);
    if (a->symbol_rank != b->symbol_rank)
        return ORDER_OF(b->symbol_rank, a->symbol_rank);
    int by_length = ORDER_OF(strlen(a->symbol), strlen(b->symbol));
    return by_length ? by_length : strcmp(a->symbol, b->symbol);
}

static void merge_ranges(struct code_map *map)
{
    size_t kept = 0;
    VEC_EACH (range, map->ranges) {
        struct code_range *last = kept ? &map->ranges.items[kept - 1] : NULL;
        if (last && range->start == last->start) {
            last->end = range->fde_address ? range->end : MAX(last->end, range->end);
            last->fde_address = MAX(last->fde_address, range->fde_address);
            continue;
        }
        if (last && range->start < last->end) {
            // Unwind rules tell best where code is divided; a symbol inside them is a second entry.
            if (last->fde_address && !range->fde_address) {
                VEC_PUSH(map->inner_symbols, range->start);
                continue;
            }
            last->end = range->start;
        }
        map->ranges.items[kept++] = *range;
    }
    map->ranges.count = kept;
}

// Marks the PLT, and ends a symbol without a size, as assembly has, at the next range.
static void apply_sections(struct code_map *map)
{
    VEC_EACH (section, map->image->sections) {
        if (!(section->sh_flags & SHF_EXECINSTR) ||
            !is_code(map->image, section->sh_addr, section->sh_addr + section->sh_size))
            continue;
        const char *name = elf_section_name(map->image, section);
        uint64_t end = section->sh_addr + section->sh_size;
        for (size_t i = VEC_RANK(map->ranges, start, section->sh_addr - 1);
             i < map->ranges.count && map->ranges.items[i].start < end; i++) {
            struct code_range *range = &map->ranges.items[i];
            range->in_plt = text_after(name, ".plt") || text_equal(name, ".iplt");
            if (range->end == range->start)
                range->end = i + 1 < map->ranges.count ? MIN(range[1].start, end) : end;
        }
    }
}

void code_map_read(struct code_map *map, const struct elf_image *image,
                   const struct elf_image *debug)
{
    *map = (struct code_map){.image = image};
    add_symbols(map, elf_dynamic_symbols(image), elf_dynamic_strings(image));
    // `strip -x` leaves a table that lacks the static functions.
    bool has_own = add_symbol_table(map, image), has_other = add_symbol_table(map, debug);
    if (!has_own && !has_other)
        add_go_functions(map);
    add_unwind_ranges(map);
    VEC_SORT(map->ranges, range_order);
    merge_ranges(map);
    apply_sections(map);
}

void code_map_read_around(struct code_map *map, const struct elf_image *image,
                          const uint64_t *addresses, size_t count)
{
    enum { MOST_PADDING_BYTES = 64 };
    *map = (struct code_map){.image = image};
    for (size_t i = 0; i < count; i++) {
        struct fde own, fde;
        if (!addresses[i] || !eh_frame_find(&image->unwind, addresses[i], &own))
            continue;
        for (uint64_t at = excess(own.start, MOST_PADDING_BYTES);
             at <= own.end + MOST_PADDING_BYTES; at++) {
            if (!eh_frame_find(&image->unwind, at, &fde) || !is_code(image, fde.start, fde.end))
                continue;
            VEC_PUSH(
                map->ranges,
                {.start = fde.start, .end = fde.end, .symbol = "", .fde_address = FDE_IN_INDEX});
            at = MAX(at, fde.end - 1);
        }
    }
    VEC_SORT(map->ranges, range_order);
    merge_ranges(map);
}

static void take_import(void *context, const struct relocation *relocation)
{
    if (relocation->fills_got && *relocation->symbol)
        map_put(context, relocation->place, (uintptr_t)relocation->symbol);
}

void code_map_read_imports(struct code_map *map)
{
    if (!map->got_symbols.count)
        elf_each_relocation(map->image, take_import, &map->got_symbols);
}

void code_map_free(struct code_map *map)
{
    VEC_FREE(map->ranges);
    VEC_FREE(map->inner_symbols);
    map_free(&map->got_symbols);
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
    size_t rank = VEC_RANK(map->ranges, start, address);
    return rank && address < map->ranges.items[rank - 1].end ? &map->ranges.items[rank - 1] : NULL;
}

bool code_range_fde(const struct code_map *map, const struct code_range *range, struct fde *fde)
{
    uint64_t address = range->fde_address;
    if (address == FDE_IN_INDEX)
        return eh_frame_find(&map->image->unwind, range->start, fde);
    return address && eh_frame_next(&map->image->unwind, &address, fde);
}

const char *code_map_got_symbol(const struct code_map *map, uint64_t slot)
{
    return (const char *)map_get(&map->got_symbols, slot);
}

const char *code_map_plt_symbol(const struct code_map *map, uint64_t stub)
{
    const struct code_range *range = code_map_find(map, stub);
    struct instruction first;
    if ((range && !range->in_plt) ||
        !instruction_decode(elf_bytes_at(map->image, stub), stub, &first))
        return NULL;
    stub += first.length;
    if (first.is_target_marker && !instruction_decode(elf_bytes_at(map->image, stub), stub, &first))
        return NULL;
    return first.flow == FLOW_INDIRECT_JUMP && first.displacement_bytes
               ? code_map_got_symbol(map, first.target)
               : NULL;
}
