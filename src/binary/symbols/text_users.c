#include "binary/symbols/text_users.h"

#include "arch/binary/decode.h"
#include "unwind/cfi.h"

static uint64_t find_text(const struct elf_image *image, const char *text)
{
    VEC_EACH (segment, image->segments) {
        struct bytes data = elf_file_bytes(image, segment->p_offset, segment->p_filesz);
        const uint8_t *found = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && data.size
                                   ? memmem(data.data, data.size, text, strlen(text))
                                   : NULL;
        if (found)
            return segment->p_vaddr + (uint64_t)(found - data.data);
    }
    return 0;
}

static bool decode_in(const struct code_map *map, const struct code_range *range, uint64_t at,
                      struct instruction *code)
{
    return at < range->end && instruction_decode(elf_bytes_at(map->image, at), at, code);
}

static bool takes_address(const struct code_map *map, const struct code_range *range,
                          uint64_t address)
{
    struct bytes bytes = elf_bytes_at(map->image, range->start);
    bytes.size = MIN(bytes.size, range->end - range->start);
    if (!code_may_take_address(bytes, range->start, address))
        return false;
    struct instruction code;
    for (uint64_t at = range->start; decode_in(map, range, at, &code); at = instruction_end(&code))
        if ((code.effect == EFFECT_ADDRESS && code.target == address) ||
            code.constants[0] == address || code.constants[1] == address)
            return true;
    return false;
}

// Unlike a cold part, a function begins without a frame.
static bool begins_function(const struct code_map *map, const struct code_range *range)
{
    struct fde fde;
    struct cfi_walk walk;
    if (!code_range_fde(map, range, &fde))
        return false;
    cfi_begin(&walk, &fde);
    return cfi_advance(&walk, range->start) && row_is_frameless(&walk.row);
}

// A cold part jumps back into the middle of its function. 0 if it has none.
static uint64_t entry_of(const struct code_map *map, const struct code_range *range)
{
    if (begins_function(map, range))
        return range->start;
    struct instruction code;
    for (uint64_t at = range->start; decode_in(map, range, at, &code);
         at = instruction_end(&code)) {
        const struct code_range *other =
            instruction_is_branch(&code) ? code_map_find(map, code.target) : NULL;
        if (other && code.target != other->start && begins_function(map, other))
            return other->start;
    }
    return 0;
}

number_vec functions_using_text(const struct code_map *map, const char *text)
{
    number_vec entries = {0};
    uint64_t address = find_text(map->image, text);
    for (size_t i = 0; address && i < map->ranges.count; i++) {
        const struct code_range *range = &map->ranges.items[i];
        uint64_t entry = takes_address(map, range, address) ? entry_of(map, range) : 0;
        VEC_EACH (known, entries)
            entry = *known == entry ? 0 : entry;
        if (entry)
            VEC_PUSH(entries, entry);
    }
    VEC_SORT(entries, number_order);
    return entries;
}
