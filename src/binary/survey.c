#include "binary/survey.h"

#include "base/parallel.h"
#include "binary/decode.h"
#include "binary/elf_dynamic.h"
#include "binary/names.h"
#include "unwind/cfi.h"

#define RANGES_PER_TASK ((size_t)128)
#define MAX_TABLE_ENTRIES 65536

struct surveying {
    struct survey *survey;
    const bool *only;
    bool has_fixed_addresses;
};

struct bitmap bitmap_over(uint64_t start, uint64_t end)
{
    return (struct bitmap){start, end - start, NEW_ARRAY(uint64_t, (end - start) / 64 + 1)};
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

static void mark_landing_pads(struct survey *survey, const struct fde *fde)
{
    struct eh_frame area = {elf_bytes_at(survey->map->image, fde->lsda_address), fde->lsda_address};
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
            bitmap_add(&survey->entered, (base ? base : fde->start) + pad);
    }
}

static void read_unwind_rules(struct survey *survey, const struct code_range *range,
                              struct range_facts *facts)
{
    struct fde fde;
    if (!code_range_fde(survey->map, range, &fde))
        return;
    if (fde.lsda_address)
        mark_landing_pads(survey, &fde);
    struct cfi_walk walk;
    cfi_begin(&walk, &fde);
    // A landing pad cannot be a range's first byte, so GCC puts a nop there, before the rules
    // apply.
    struct instruction first;
    bool padded =
        instruction_decode(elf_bytes_at(survey->map->image, range->start), range->start, &first) &&
        first.is_padding && first.length == 1;
    if (!cfi_advance(&walk, range->start + padded))
        facts->flaw = "its unwind rules cannot be read";
    // A symbol vouches for a function even if it begins oddly, as those that switch stacks do.
    else if (fde.is_signal_frame || (!*range->symbol && !row_is_frameless(&walk.row)))
        facts->is_part = true;
}

static void note_address(struct survey *survey, const struct code_range *range,
                         struct range_facts *facts, uint64_t address)
{
    if (address - survey->named.start >= survey->named.size)
        return;
    bitmap_add(&survey->named, address);
    if (range_holds(range, address))
        VEC_PUSH(facts->labels, address);
    else if (!facts->data.count || VEC_LAST(facts->data) != address)
        VEC_PUSH(facts->data, address);
}

static void note_instruction(const struct surveying *work, const struct code_range *range,
                             struct range_facts *facts, const struct instruction *instruction)
{
    struct survey *survey = work->survey;
    facts->has_indirect_jump |=
        instruction->flow == FLOW_INDIRECT_JUMP && !instruction->distance_bytes;
    if (instruction->flow == FLOW_CALL) {
        bitmap_add(&survey->entered, instruction->target);
        if (survey->wants_callees)
            VEC_PUSH(facts->callees, instruction->target);
    } else if (instruction_is_branch(instruction)) {
        if (!range_holds(range, instruction->target))
            VEC_PUSH(facts->edges, {instruction->target, 0, instruction->flow != FLOW_JUMP});
    } else if (instruction->effect == EFFECT_ADDRESS) {
        note_address(survey, range, facts, instruction->target);
    } else if (instruction->distance_bytes && range_holds(range, instruction->target)) {
        facts->flaw = "it reads its own bytes as data";
    }
    for (size_t i = 0; work->has_fixed_addresses && i < COUNT_OF(instruction->constants); i++)
        if (instruction->constants[i])
            note_address(survey, range, facts, instruction->constants[i]);
}

static void read_range(const struct surveying *work, size_t index)
{
    struct survey *survey = work->survey;
    const struct code_range *range = &survey->map->ranges.items[index];
    struct range_facts *facts = &survey->facts[index];
    facts->is_part =
        range->in_plt || range->start == range->end || name_is_cold_part(range->symbol);
    read_unwind_rules(survey, range, facts);
    if (elf_segment_around(survey->map->image, range->start) != survey->segment)
        facts->flaw = "it lies outside the main code segment";

    const uint8_t *code = elf_bytes_at(survey->map->image, range->start).data;
    struct instruction instruction;
    for (uint64_t at = range->start; at < range->end && !range->in_plt; at += instruction.length) {
        if (!instruction_decode((struct bytes){code + (at - range->start), range->end - at}, at,
                                &instruction)) {
            facts->flaw = "it holds data or an unknown instruction";
            return;
        }
        facts->instructions++;
        note_instruction(work, range, facts, &instruction);
    }
}

// Entries of `width` bytes that count from `base`. The table ends where other data is named.
static void read_table(struct survey *survey, struct range_facts *facts, uint64_t table,
                       uint64_t base, unsigned width, const struct code_range *only_within)
{
    struct cursor in = cursor_over(elf_bytes_at(survey->map->image, table));
    for (uint64_t place = table; place < table + (uint64_t)MAX_TABLE_ENTRIES * width;
         place += width) {
        uint64_t target = base + (uint64_t)sign_extend(cursor_fixed(&in, width), 8 * width);
        if (in.failed || (place != table && bitmap_has(&survey->named, place)) ||
            !(only_within ? range_holds(only_within, target)
                          : code_map_find(survey->map, target) != NULL))
            return;
        VEC_PUSH(facts->edges, {target, table});
    }
}

static void read_tables(const struct surveying *work, size_t index)
{
    struct survey *survey = work->survey;
    const struct code_range *range = &survey->map->ranges.items[index];
    struct range_facts *facts = &survey->facts[index];
    VEC_SORT(facts->data, number_order);
    VEC_EACH (table, facts->data) {
        if ((table > facts->data.items && table[-1] == *table) ||
            code_map_find(survey->map, *table))
            continue;
        if (*table % 4 == 0)
            read_table(survey, facts, *table, *table, 4, NULL);
        if (!facts->has_indirect_jump)
            continue;
        if (work->has_fixed_addresses)
            read_table(survey, facts, *table, 0, 8, range);
        // Computed gotos may keep the differences between labels, in integers of any size.
        VEC_EACH (label, facts->labels) {
            read_table(survey, facts, *table, *label, 4, NULL);
            for (unsigned width = 1; width <= 8; width *= width == 2 ? 4 : 2)
                read_table(survey, facts, *table, *label, width, range);
        }
    }
    VEC_FREE(facts->data);
}

static void for_each_range(const struct surveying *work, size_t task,
                           void (*read)(const struct surveying *, size_t))
{
    size_t end = MIN((task + 1) * RANGES_PER_TASK, work->survey->map->ranges.count);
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

static void take_relocation(void *survey, const struct relocation *relocation)
{
    bitmap_add(&((struct survey *)survey)->entered, relocation->address);
}

static void mark_pointers_in(struct survey *survey, uint64_t address, uint64_t size)
{
    struct bytes data = elf_bytes_at(survey->map->image, ALIGN_UP(address, 8));
    uint64_t word;
    for (size_t i = 0; i < size / 8 && ELF_ITEM(data, i, &word); i++)
        bitmap_add(&survey->entered, word);
}

// Without relocations, any word of data may point at code.
static void mark_absolute_pointers(struct survey *survey)
{
    const struct elf_image *image = survey->map->image;
    VEC_EACH (section, image->sections)
        if (section->sh_type == SHT_PROGBITS && section->sh_flags & SHF_ALLOC &&
            !(section->sh_flags & SHF_EXECINSTR) &&
            strncmp(elf_section_name(image, section), ".eh_frame", strlen(".eh_frame")) != 0)
            mark_pointers_in(survey, section->sh_addr, section->sh_size);
    VEC_EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && !image->sections.count)
            mark_pointers_in(survey, segment->p_vaddr, segment->p_filesz);
}

static void adopt(struct survey *survey, uint32_t owner, uint32_t part)
{
    struct range_facts *facts = &survey->facts[part];
    if (facts->is_part && facts->owner == NO_RANGE && !survey->map->ranges.items[part].in_plt) {
        facts->owner = owner;
        facts->next_part = survey->facts[owner].next_part;
        survey->facts[owner].next_part = part;
    }
}

// A nameless range that nothing calls, and whose address is not taken.
static bool may_be_cold(const struct survey *survey, const struct code_range *range)
{
    return !*range->symbol && !bitmap_has(&survey->entered, range->start) &&
           !bitmap_has(&survey->named, range->start);
}

// The cold part of a function that has no frame looks like a function. It gives itself away by how
// it is reached, or by jumping back into the middle of its owner, which linkers put behind it.
static void find_frameless_parts(struct survey *survey)
{
    VEC_EACH (range, survey->map->ranges) {
        struct range_facts *facts = &survey->facts[survey_index(survey, range)];
        VEC_EACH (edge, facts->edges) {
            const struct code_range *other =
                edge->table ? NULL : code_map_find(survey->map, edge->target);
            struct range_facts *other_facts =
                other ? &survey->facts[survey_index(survey, other)] : NULL;
            if (other && other < range && edge->is_conditional && may_be_cold(survey, other))
                other_facts->is_part = true;
            else if (other && other > range && edge->target != other->start &&
                     !other_facts->is_part && may_be_cold(survey, range))
                facts->is_part = true;
        }
    }
}

static void join_parts(struct survey *survey)
{
    size_t count = survey->map->ranges.count;
    for (uint32_t i = 0; i < count; i++) {
        survey->facts[i].owner = survey->facts[i].is_part ? NO_RANGE : i;
        survey->facts[i].next_part = NO_RANGE;
    }
    // Branches are certain and tables only likely, so branches go first.
    for (int tables = 0; tables < 2; tables++) {
        for (uint32_t i = 0; i < count; i++) {
            VEC_EACH (edge, survey->facts[i].edges) {
                uint32_t other = survey_index(survey, code_map_find(survey->map, edge->target));
                if (other != NO_RANGE && survey->facts[i].owner != NO_RANGE &&
                    (tables || !edge->table))
                    adopt(survey, survey->facts[i].owner, other);
            }
        }
    }
}

static void mark_foreign_edges(struct survey *survey)
{
    for (uint32_t i = 0; i < survey->map->ranges.count; i++) {
        const struct range_facts *facts = &survey->facts[i];
        VEC_EACH (edge, facts->edges) {
            uint32_t other = survey_index(survey, code_map_find(survey->map, edge->target));
            if (edge->table || other == NO_RANGE || survey->facts[other].owner != facts->owner)
                bitmap_add(&survey->entered, edge->target);
        }
    }
}

void survey_take(struct survey *survey, const struct code_map *map, const bool *only,
                 bool wants_callees)
{
    const struct elf_image *image = map->image;
    *survey = (struct survey){.map = map,
                              .facts = NEW_ARRAY(struct range_facts, map->ranges.count),
                              .wants_callees = wants_callees,
                              .complete = !only};
    uint64_t file_end = image->start;
    VEC_EACH (segment, image->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        file_end = MAX(file_end, segment->p_vaddr + segment->p_filesz);
        if (segment->p_flags & PF_X &&
            (!survey->segment || segment->p_filesz > survey->segment->p_filesz))
            survey->segment = segment;
    }
    if (survey->segment)
        survey->entered = bitmap_over(survey->segment->p_vaddr,
                                      survey->segment->p_vaddr + survey->segment->p_filesz);
    survey->named = bitmap_over(image->start, MIN(file_end, image->start + (UINT64_C(1) << 32)));

    struct surveying work = {survey, only, image->header.e_type == ET_EXEC};
    size_t tasks = (map->ranges.count + RANGES_PER_TASK - 1) / RANGES_PER_TASK;
    void (*const passes[])(void *, size_t) = {read_ranges_task, read_tables_task};
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        for (size_t task = 0; only && task < tasks; task++)
            passes[pass](&work, task);
        parallel_for(only ? 0 : tasks, passes[pass], &work);
    }
    VEC_EACH (address, map->inner_symbols)
        bitmap_add(&survey->entered, *address);
    if (!only) {
        elf_each_relocation(image, take_relocation, survey);
        if (work.has_fixed_addresses)
            mark_absolute_pointers(survey);
        find_frameless_parts(survey);
    }
    join_parts(survey);
    mark_foreign_edges(survey);
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; survey->facts && i < survey->map->ranges.count; i++) {
        VEC_FREE(survey->facts[i].edges);
        VEC_FREE(survey->facts[i].callees);
        VEC_FREE(survey->facts[i].labels);
    }
    free(survey->facts);
    free(survey->entered.words);
    free(survey->named.words);
}
