#include "binary/planner/code_scan.h"

#include "arch/binary/decode.h"
#include "arch/patching.h"
#include "base/parallel.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/symbols/names.h"
#include "unwind/cfi.h"

#define RANGES_PER_TASK ((size_t)128) // enough to outweigh handing out a task
#define MAX_TABLE_ENTRIES 65536       // a switch over 16 bits

struct scan_task {
    struct code_scan *scan;
    const bool *only;
    bool has_fixed_addresses;
};

struct bitmap bitmap_over(uint64_t start, uint64_t end)
{
    return (struct bitmap){
        .start = start, .size = end - start, .words = NEW_ARRAY(uint64_t, (end - start) / 64 + 1)};
}

void bitmap_add(struct bitmap *bitmap, uint64_t address)
{
    uint64_t index = address - bitmap->start;
    if (index < bitmap->size)
        __atomic_fetch_or(&bitmap->words[index / 64], UINT64_C(1) << index % 64, __ATOMIC_RELAXED);
}

static bool range_holds(const struct code_range *range, uint64_t address)
{
    return address >= range->start && address < range->end;
}

static void mark_landing_pads(struct code_scan *scan, const struct fde *fde)
{
    struct eh_frame area = {.memory = elf_bytes_at(scan->map->image, fde->lsda_address),
                            .address = fde->lsda_address};
    struct cursor in = cursor_over(area.memory);
    uint64_t base = eh_frame_pointer(&area, &in, cursor_u8(&in));
    if (cursor_u8(&in) != EH_POINTER_OMITTED)
        cursor_varint(&in); // where the types are
    uint8_t encoding = cursor_u8(&in);
    for (struct cursor sites = cursor_over(cursor_sized(&in)); cursor_left(&sites);) {
        eh_frame_pointer(&area, &sites, encoding); // the start and the length of the calls covered
        eh_frame_pointer(&area, &sites, encoding);
        uint64_t pad = eh_frame_pointer(&area, &sites, encoding);
        cursor_varint(&sites); // the action
        if (pad)
            bitmap_add(&scan->entry_points, (base ? base : fde->start) + pad);
    }
}

static void read_unwind_rules(struct code_scan *scan, const struct code_range *range,
                              struct range_info *info)
{
    struct fde fde;
    if (!code_range_fde(scan->map, range, &fde))
        return;
    if (fde.lsda_address)
        mark_landing_pads(scan, &fde);
    struct cfi_walk walk;
    cfi_begin(&walk, &fde);
    // A landing pad cannot be a range's first byte, so GCC puts a nop there, before the rules
    // apply.
    struct instruction first;
    bool padded =
        instruction_decode(elf_bytes_at(scan->map->image, range->start), range->start, &first) &&
        first.is_padding && first.length == NOP_MIN_BYTES;
    if (!cfi_advance(&walk, range->start + (padded ? first.length : 0)))
        info->obstacle = "its unwind rules cannot be read";
    // A range with a symbol is a function even if it begins with a frame, as stack switches do.
    else if (fde.is_signal_frame || (!*range->symbol && !row_is_frameless(&walk.row)))
        info->is_part = true;
}

static void note_address(struct code_scan *scan, const struct code_range *range,
                         struct range_info *info, uint64_t address)
{
    if (address - scan->address_taken.start >= scan->address_taken.size)
        return;
    bitmap_add(&scan->address_taken, address);
    if (range_holds(range, address))
        VEC_PUSH(info->labels, address);
    else if (!info->data.count || VEC_LAST(info->data) != address)
        VEC_PUSH(info->data, address);
}

static void note_instruction(const struct scan_task *work, const struct code_range *range,
                             struct range_info *info, const struct instruction *instruction)
{
    struct code_scan *scan = work->scan;
    info->has_indirect_jump |=
        instruction->flow == FLOW_INDIRECT_JUMP && !instruction->displacement_bytes;
    if (instruction->flow == FLOW_CALL) {
        bitmap_add(&scan->entry_points, instruction->target);
        if (scan->wants_callees)
            VEC_PUSH(info->callees, instruction->target);
    } else if (instruction_is_branch(instruction)) {
        if (!range_holds(range, instruction->target))
            VEC_PUSH(info->edges, {.target = instruction->target,
                                   .table = 0,
                                   .is_conditional = instruction->flow != FLOW_JUMP});
    } else if (instruction->effect == EFFECT_ADDRESS) {
        note_address(scan, range, info, instruction->target);
    } else if (instruction->displacement_bytes && range_holds(range, instruction->target)) {
        info->obstacle = "it reads its own bytes as data";
    }
    for (size_t i = 0; work->has_fixed_addresses && i < COUNT_OF(instruction->constants); i++)
        if (instruction->constants[i])
            note_address(scan, range, info, instruction->constants[i]);
}

static void read_range(const struct scan_task *work, size_t index)
{
    struct code_scan *scan = work->scan;
    const struct code_range *range = &scan->map->ranges.items[index];
    struct range_info *info = &scan->info[index];
    info->is_part = range->in_plt || range->start == range->end || name_is_cold_part(range->symbol);
    read_unwind_rules(scan, range, info);
    if (elf_segment_around(scan->map->image, range->start) != scan->segment)
        info->obstacle = "it lies outside the main code segment";

    const uint8_t *code = elf_bytes_at(scan->map->image, range->start).data;
    struct instruction instruction;
    for (uint64_t at = range->start; at < range->end && !range->in_plt; at += instruction.length) {
        if (!instruction_decode((struct bytes){code + (at - range->start), range->end - at}, at,
                                &instruction)) {
            info->obstacle = "it holds data or an unknown instruction";
            return;
        }
        info->instructions++;
        note_instruction(work, range, info, &instruction);
    }
}

// Entries of `width` bytes that count from `base`. The table ends at the next address that code
// takes.
static void read_table(struct code_scan *scan, struct range_info *info, uint64_t table,
                       uint64_t base, unsigned width, const struct code_range *only_within)
{
    struct cursor in = cursor_over(elf_bytes_at(scan->map->image, table));
    for (uint64_t place = table; place < table + (uint64_t)MAX_TABLE_ENTRIES * width;
         place += width) {
        uint64_t target = base + (uint64_t)sign_extend(cursor_fixed(&in, width), 8 * width);
        if (in.failed || (place != table && bitmap_has(&scan->address_taken, place)) ||
            !(only_within ? range_holds(only_within, target)
                          : code_map_find(scan->map, target) != NULL))
            return;
        VEC_PUSH(info->edges, {.target = target, .table = table});
    }
}

static void read_tables(const struct scan_task *work, size_t index)
{
    struct code_scan *scan = work->scan;
    const struct code_range *range = &scan->map->ranges.items[index];
    struct range_info *info = &scan->info[index];
    VEC_SORT(info->data, number_order);
    VEC_EACH (table, info->data) {
        if ((table > info->data.items && table[-1] == *table) || code_map_find(scan->map, *table))
            continue;
        if (*table % JUMP_TABLE_ENTRY_BYTES == 0)
            read_table(scan, info, *table, *table, JUMP_TABLE_ENTRY_BYTES, NULL);
        if (!info->has_indirect_jump)
            continue;
        if (work->has_fixed_addresses)
            read_table(scan, info, *table, 0, 8, range);
        // Computed gotos may keep the differences between labels, in integers of any size.
        VEC_EACH (label, info->labels) {
            read_table(scan, info, *table, *label, 4, NULL);
            for (unsigned width = 1; width <= 8; width *= width == 2 ? 4 : 2)
                read_table(scan, info, *table, *label, width, range);
        }
    }
    VEC_FREE(info->data);
}

static void for_each_range(const struct scan_task *work, size_t task,
                           void (*read)(const struct scan_task *, size_t))
{
    size_t end = MIN((task + 1) * RANGES_PER_TASK, work->scan->map->ranges.count);
    for (size_t i = task * RANGES_PER_TASK; i < end; i++)
        if (!work->only || work->only[i])
            read(work, i);
}

static void read_ranges_task(void *work, size_t task)
{
    for_each_range(work, task, read_range);
}

static void read_tables_task(void *work, size_t task)
{
    for_each_range(work, task, read_tables);
}

static void take_relocation(void *scan, const struct relocation *relocation)
{
    bitmap_add(&((struct code_scan *)scan)->entry_points, relocation->address);
}

static void mark_pointers_in(struct code_scan *scan, uint64_t address, uint64_t size)
{
    struct bytes data = elf_bytes_at(scan->map->image, ALIGN_UP(address, 8));
    uint64_t word;
    for (size_t i = 0; i < size / 8 && ELF_ITEM(data, i, &word); i++)
        bitmap_add(&scan->entry_points, word);
}

// Without relocations, any word of data may point at code.
static void mark_absolute_pointers(struct code_scan *scan)
{
    const struct elf_image *image = scan->map->image;
    VEC_EACH (section, image->sections)
        if (section->sh_type == SHT_PROGBITS && section->sh_flags & SHF_ALLOC &&
            !(section->sh_flags & SHF_EXECINSTR) &&
            strncmp(elf_section_name(image, section), ".eh_frame", strlen(".eh_frame")) != 0)
            mark_pointers_in(scan, section->sh_addr, section->sh_size);
    VEC_EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && !image->sections.count)
            mark_pointers_in(scan, segment->p_vaddr, segment->p_filesz);
}

static void add_cold_part(struct code_scan *scan, uint32_t owner, uint32_t part)
{
    struct range_info *info = &scan->info[part];
    if (info->is_part && info->owner == NO_RANGE && !scan->map->ranges.items[part].in_plt) {
        info->owner = owner;
        info->next_part = scan->info[owner].next_part;
        scan->info[owner].next_part = part;
    }
}

// A nameless range that nothing calls, and whose address is not taken.
static bool may_be_cold(const struct code_scan *scan, const struct code_range *range)
{
    return !*range->symbol && !bitmap_has(&scan->entry_points, range->start) &&
           !bitmap_has(&scan->address_taken, range->start);
}

// The cold part of a function that has no frame looks like a function. But a conditional branch
// leads to it, or it jumps back into the middle of its function, which linkers put behind it.
static void find_frameless_parts(struct code_scan *scan)
{
    VEC_EACH (range, scan->map->ranges) {
        struct range_info *info = &scan->info[code_scan_index(scan, range)];
        VEC_EACH (edge, info->edges) {
            const struct code_range *other =
                edge->table ? NULL : code_map_find(scan->map, edge->target);
            struct range_info *other_info =
                other ? &scan->info[code_scan_index(scan, other)] : NULL;
            if (other && other < range && edge->is_conditional && may_be_cold(scan, other))
                other_info->is_part = true;
            else if (other && other > range && edge->target != other->start &&
                     !other_info->is_part && may_be_cold(scan, range))
                info->is_part = true;
        }
    }
}

static void join_parts(struct code_scan *scan)
{
    size_t count = scan->map->ranges.count;
    for (uint32_t i = 0; i < count; i++) {
        scan->info[i].owner = scan->info[i].is_part ? NO_RANGE : i;
        scan->info[i].next_part = NO_RANGE;
    }
    // Branches are certain and tables only likely, so branches go first.
    for (int tables = 0; tables < 2; tables++) {
        for (uint32_t i = 0; i < count; i++) {
            VEC_EACH (edge, scan->info[i].edges) {
                uint32_t other = code_scan_index(scan, code_map_find(scan->map, edge->target));
                if (other != NO_RANGE && scan->info[i].owner != NO_RANGE &&
                    (tables || !edge->table))
                    add_cold_part(scan, scan->info[i].owner, other);
            }
        }
    }
}

static void mark_foreign_edges(struct code_scan *scan)
{
    for (uint32_t i = 0; i < scan->map->ranges.count; i++) {
        const struct range_info *info = &scan->info[i];
        VEC_EACH (edge, info->edges) {
            uint32_t other = code_scan_index(scan, code_map_find(scan->map, edge->target));
            if (edge->table || other == NO_RANGE || scan->info[other].owner != info->owner)
                bitmap_add(&scan->entry_points, edge->target);
        }
    }
}

void code_scan_run(struct code_scan *scan, const struct code_map *map, const bool *only,
                   bool wants_callees)
{
    const struct elf_image *image = map->image;
    *scan = (struct code_scan){.map = map,
                               .info = NEW_ARRAY(struct range_info, map->ranges.count),
                               .wants_callees = wants_callees,
                               .complete = !only};
    uint64_t file_end = image->start;
    VEC_EACH (segment, image->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        file_end = MAX(file_end, segment->p_vaddr + segment->p_filesz);
        if (segment->p_flags & PF_X &&
            (!scan->segment || segment->p_filesz > scan->segment->p_filesz))
            scan->segment = segment;
    }
    if (scan->segment)
        scan->entry_points =
            bitmap_over(scan->segment->p_vaddr, scan->segment->p_vaddr + scan->segment->p_filesz);
    scan->address_taken =
        bitmap_over(image->start, MIN(file_end, image->start + (UINT64_C(1) << 32)));

    struct scan_task work = {
        .scan = scan, .only = only, .has_fixed_addresses = image->header.e_type == ET_EXEC};
    size_t tasks = (map->ranges.count + RANGES_PER_TASK - 1) / RANGES_PER_TASK;
    void (*const passes[])(void *, size_t) = {read_ranges_task, read_tables_task};
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        for (size_t task = 0; only && task < tasks; task++)
            passes[pass](&work, task);
        parallel_for(only ? 0 : tasks, passes[pass], &work);
    }
    VEC_EACH (address, map->inner_symbols)
        bitmap_add(&scan->entry_points, *address);
    if (!only) {
        elf_each_relocation(image, take_relocation, scan);
        if (work.has_fixed_addresses)
            mark_absolute_pointers(scan);
        find_frameless_parts(scan);
    }
    join_parts(scan);
    mark_foreign_edges(scan);
}

void code_scan_free(struct code_scan *scan)
{
    for (size_t i = 0; scan->info && i < scan->map->ranges.count; i++) {
        VEC_FREE(scan->info[i].edges);
        VEC_FREE(scan->info[i].callees);
        VEC_FREE(scan->info[i].labels);
    }
    free(scan->info);
    free(scan->entry_points.words);
    free(scan->address_taken.words);
}
