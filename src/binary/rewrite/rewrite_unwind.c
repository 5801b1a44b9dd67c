#include "binary/rewrite/rewrite_unwind.h"

#include <dwarf.h>

#include "arch/cpu.h"
#include "arch/frames.h"
#include "base/map.h"

// Unwinders run an FDE from its start, so each is kept short.
#define PLACES_PER_FDE 64u

enum {
    POINTER_RELATIVE4 = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
    POINTER_FROM_HEADER4 = DW_EH_PE_datarel | DW_EH_PE_sdata4,
};

struct index_entry {
    uint64_t start, fde_address;
};

struct copying {
    struct eh_frame tables; // over the copy, at its old address
    uint64_t shift;
    struct map encodings; // of each CIE by its offset: a flag, then the LSDA's and the FDE's
};

// Reads a pointer, and corrects it if it counts from its own place.
static void move_pointer(const struct copying *copying, struct cursor *in, uint8_t encoding)
{
    uint8_t *place = (uint8_t *)in->at;
    if (!eh_frame_pointer(&copying->tables, in, encoding) || (encoding & 0x70) != DW_EH_PE_pcrel)
        return;
    struct cursor old = cursor_over((struct bytes){place, (size_t)(in->at - place)});
    size_t size = cursor_left(&old);
    if (size == 4 || size == 8)
        fixed_write(place, cursor_fixed(&old, size) - copying->shift, size);
    else
        cursor_fail(in);
}

static bool move_cie(struct copying *copying, uint64_t offset, struct cursor in)
{
    uint8_t version = cursor_u8(&in), lsda_encoding = EH_POINTER_OMITTED, pointer_encoding = 0;
    const char *letters = cursor_string(&in);
    cursor_bytes(&in, version == 4 ? 2 : 0);
    for (int i = 0; i < 3; i++) // the two scales and the return address column
        cursor_varint(&in);
    bool augmented = *letters == 'z';
    struct cursor data = cursor_over(augmented ? cursor_sized(&in) : (struct bytes){0});
    for (; *letters; letters++) {
        if (*letters == 'R')
            pointer_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            lsda_encoding = cursor_u8(&data);
        else if (*letters == 'P')
            move_pointer(copying, &data, cursor_u8(&data));
    }
    map_put(&copying->encodings, offset,
            1u << 16 | (unsigned)lsda_encoding << 8 | pointer_encoding);
    return !in.failed && !data.failed;
}

static bool move_fde(const struct copying *copying, uint64_t cie_offset, struct cursor in)
{
    uint64_t encodings = map_get(&copying->encodings, cie_offset);
    move_pointer(copying, &in, (uint8_t)encodings);
    eh_frame_pointer(&copying->tables, &in, encodings & 0x0f);
    if ((uint8_t)(encodings >> 8) != EH_POINTER_OMITTED && cursor_varint(&in))
        move_pointer(copying, &in, (uint8_t)(encodings >> 8));
    return encodings && !in.failed;
}

static bool copy_entries(const struct elf_image *image, uint64_t address, struct buffer *frames)
{
    struct bytes old =
        image->eh_frame_address ? elf_bytes_at(image, image->eh_frame_address) : (struct bytes){0};
    const Elf64_Shdr *section = elf_section(image, ".eh_frame");
    if (section && section->sh_addr == image->eh_frame_address)
        old.size = MIN(old.size, section->sh_size);
    for (struct cursor in = cursor_over(old); cursor_bytes(&in, cursor_fixed(&in, 4)).size;)
        buffer_append(frames, old.data + frames->count, (size_t)(in.at - old.data) - frames->count);

    struct copying copying = {
        .tables = {.memory = buffer_bytes(frames), .address = image->eh_frame_address},
        .shift = address - image->eh_frame_address};
    bool sound = true;
    for (struct cursor in = cursor_over(buffer_bytes(frames)); sound && cursor_left(&in);) {
        uint64_t offset = (uint64_t)(in.at - frames->items);
        struct cursor entry = cursor_over(cursor_bytes(&in, cursor_fixed(&in, 4)));
        uint64_t back_to_cie = cursor_fixed(&entry, 4);
        sound = back_to_cie ? move_fde(&copying, offset + 4 - back_to_cie, entry)
                            : move_cie(&copying, offset, entry);
    }
    map_free(&copying.encodings);
    return sound;
}

static void end_entry(struct buffer *frames, size_t start)
{
    buffer_align(frames, 4);
    fixed_write(frames->items + start, frames->count - start - 4, 4);
}

// A trampoline appears as a frame that the original instruction has called. Its address is worked
// out from the page of the program counter, so that nothing needs relocating.
static void add_row(struct buffer *frames, uint64_t code_address, const struct plan_place *place)
{
    SCOPED_BUFFER(expression);
    buffer_fixed(&expression, DW_OP_breg0 + REGISTER_PC, 1);
    buffer_signed_leb(&expression, -(int64_t)(code_address % CPU_MIN_PAGE_BYTES));
    buffer_fixed(&expression, DW_OP_const2s, 1);
    buffer_fixed(&expression, -CPU_MIN_PAGE_BYTES, 2);
    buffer_fixed(&expression, DW_OP_and | DW_OP_consts << 8, 2);
    buffer_signed_leb(&expression,
                      (int64_t)(place->address + 1 - ALIGN_DOWN(code_address, CPU_MIN_PAGE_BYTES)));
    buffer_fixed(&expression, DW_OP_plus, 1);

    buffer_fixed(frames, DW_CFA_def_cfa_offset, 1);
    buffer_varint(frames, place->stack_bytes);
    buffer_fixed(frames, DW_CFA_val_expression | REGISTER_RETURN_ADDRESS << 8, 2);
    buffer_sized(frames, expression.items, expression.count);
}

static void add_trampolines(const struct plan *plan, uint64_t address, struct buffer *frames)
{
    // clang-format off
    static const uint8_t cie[] = {
        0, 0, 0, 0, // the length
        0, 0, 0, 0, // the id of a CIE
        1, 'z', 'R', 0, // the version and the augmentation
        1, 0x78, // the scales: 1 for code, -8 for data
        REGISTER_RETURN_ADDRESS, // its column
        1, POINTER_RELATIVE4, // the augmentation's data
        DW_CFA_def_cfa, REGISTER_SP, 0, // the first row
    };
    // clang-format on
    size_t cie_offset = frames->count;
    buffer_append(frames, cie, sizeof cie);
    end_entry(frames, cie_offset);

    const struct plan_place *places = plan_items(plan, PLAN_PLACES);
    uint32_t count = plan_count(plan, PLAN_PLACES);
    for (uint32_t first = 0; first < count; first += PLACES_PER_FDE) {
        uint32_t end = MIN(first + PLACES_PER_FDE, count);
        size_t start = frames->count;
        buffer_fixed(frames, 0, 4);
        buffer_fixed(frames, frames->count - cie_offset, 4);
        buffer_fixed(frames,
                     plan->code_address + places[first].code_offset - (address + frames->count), 4);
        buffer_fixed(frames,
                     (end < count ? places[end].code_offset : plan_count(plan, PLAN_CODE)) -
                         places[first].code_offset,
                     4);
        buffer_varint(frames, 0);
        for (uint32_t i = first; i < end; i++) {
            if (i > first)
                buffer_fixed(frames,
                             DW_CFA_advance_loc1 |
                                 (places[i].code_offset - places[i - 1].code_offset) << 8,
                             2);
            add_row(frames, plan->code_address + places[i].code_offset, &places[i]);
        }
        end_entry(frames, start);
    }
    buffer_fixed(frames, 0, 4);
}

static void write_header(const struct buffer *frames, uint64_t address, struct buffer *header)
{
    uint64_t header_address = address + frames->count;
    struct eh_frame tables = {.memory = buffer_bytes(frames), .address = address};
    VEC(struct index_entry) pairs = {0};
    for (struct cursor in = cursor_over(tables.memory); cursor_left(&in);) {
        uint64_t fde_address = address + (uint64_t)(in.at - frames->items), next = fde_address;
        struct cursor entry = cursor_over(cursor_bytes(&in, cursor_fixed(&in, 4)));
        struct fde fde;
        if (cursor_fixed(&entry, 4) && eh_frame_next(&tables, &next, &fde) && fde.start &&
            fde.start < fde.end)
            VEC_PUSH(pairs, {.start = fde.start, .fde_address = fde_address});
    }
    VEC_SORT(pairs, number_order);

    buffer_append(
        header, (const uint8_t[]){1, POINTER_RELATIVE4, DW_EH_PE_udata4, POINTER_FROM_HEADER4}, 4);
    buffer_fixed(header, address - (header_address + 4), 4);
    buffer_fixed(header, pairs.count, 4);
    VEC_EACH (pair, pairs) {
        buffer_fixed(header, pair->start - header_address, 4);
        buffer_fixed(header, pair->fde_address - header_address, 4);
    }
    VEC_FREE(pairs);
}

struct error *unwind_tables_rewrite(const struct elf_image *image, const struct plan *plan,
                                    uint64_t address, struct buffer *frames, struct buffer *header)
{
    if (!copy_entries(image, address, frames))
        return error_new("%s has unwind tables that kymo cannot move", image->path);
    add_trampolines(plan, address, frames);
    write_header(frames, address, header);
    return NULL;
}
