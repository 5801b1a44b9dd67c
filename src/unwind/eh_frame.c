#include "unwind/eh_frame.h"

enum {
    FORMAT_MASK = 0x0f,
    FORMAT_SIGNED = 0x08,
    RELATION_MASK = 0x70,
    RELATIVE_TO_PLACE = 0x10,
    RELATIVE_TO_HEADER = 0x30,
    SEARCH_TABLE_ENCODING = RELATIVE_TO_HEADER | 0x0b,
};

struct cursor eh_frame_cursor(const struct eh_frame *tables, uint64_t address)
{
    struct cursor in = cursor_over(tables->memory);
    cursor_bytes(&in, address - tables->address);
    return in;
}

static uint64_t address_of(const struct eh_frame *tables, const struct cursor *in)
{
    return tables->address + (uint64_t)(in->at - tables->memory.data);
}

uint64_t eh_frame_pointer(const struct eh_frame *tables, struct cursor *in, uint8_t encoding)
{
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    if (encoding == EH_POINTER_OMITTED || in->failed)
        return 0;
    uint64_t place = address_of(tables, in), value;
    unsigned size = sizes[encoding & 7];
    if ((encoding & 7) == 1) {
        value = encoding & FORMAT_SIGNED ? (uint64_t)cursor_signed_leb(in) : cursor_varint(in);
    } else if (size) {
        value = cursor_fixed(in, size);
        if (encoding & FORMAT_SIGNED)
            value = (uint64_t)sign_extend(value, 8 * size);
    } else {
        cursor_fail(in);
        return 0;
    }
    if (value && (encoding & RELATION_MASK) == RELATIVE_TO_PLACE)
        value += place;
    else if ((encoding & RELATION_MASK) == RELATIVE_TO_HEADER)
        value += tables->header_address;
    return value;
}

// A CIE or an FDE.
struct entry {
    struct cursor body; // behind its id; empty at the end mark
    uint64_t cie_address;
    bool is_cie;
};

static struct entry entry_at(const struct eh_frame *tables, uint64_t address)
{
    struct cursor in = eh_frame_cursor(tables, address);
    uint64_t size = cursor_fixed(&in, 4);
    bool is_long = size == UINT32_MAX;
    struct entry entry = {
        .body = cursor_over(cursor_bytes(&in, is_long ? cursor_fixed(&in, 8) : size))};
    if (!cursor_left(&entry.body))
        return entry;
    uint64_t place = address_of(tables, &entry.body),
             id = cursor_fixed(&entry.body, is_long && tables->is_debug_frame ? 8 : 4);
    entry.is_cie = tables->is_debug_frame ? id == (is_long ? UINT64_MAX : UINT32_MAX) : !id;
    entry.cie_address = tables->is_debug_frame ? id : place - id;
    return entry;
}

struct augmentation {
    bool present;
    uint8_t lsda_encoding;
};

static bool cie_parse(const struct eh_frame *tables, uint64_t address, struct fde *fde,
                      struct augmentation *augmentation)
{
    struct entry entry = entry_at(tables, address);
    struct cursor in = entry.body;
    if (!entry.is_cie)
        return false;
    uint8_t version = cursor_u8(&in);
    const char *letters = cursor_string(&in);
    if (version == 4)
        cursor_bytes(&in, 2); // sizes of addresses and segments
    fde->code_scale = cursor_varint(&in);
    fde->data_scale = cursor_signed_leb(&in);
    if (version == 1) // the return address column, which the ABI fixes
        cursor_u8(&in);
    else
        cursor_varint(&in);

    *augmentation =
        (struct augmentation){.present = *letters == 'z', .lsda_encoding = EH_POINTER_OMITTED};
    if (*letters && !augmentation->present)
        return false;
    struct cursor data = cursor_over(augmentation->present ? cursor_sized(&in) : (struct bytes){0});
    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            augmentation->lsda_encoding = cursor_u8(&data);
        else if (*letters == 'P')
            eh_frame_pointer(tables, &data, cursor_u8(&data));
        else if (*letters == 'S')
            fde->is_signal_frame = true;
    }
    fde->initial_program = cursor_bytes(&in, cursor_left(&in));
    return !in.failed && !data.failed;
}

static bool fde_parse(const struct eh_frame *tables, struct entry entry, struct fde *fde)
{
    *fde = (struct fde){0};
    struct cursor in = entry.body;
    struct augmentation augmentation;
    if (!cursor_left(&in) || entry.is_cie ||
        !cie_parse(tables, entry.cie_address, fde, &augmentation))
        return false;
    fde->start = eh_frame_pointer(tables, &in, fde->pointer_encoding);
    fde->end = fde->start + eh_frame_pointer(tables, &in, fde->pointer_encoding & FORMAT_MASK);
    if (augmentation.present) {
        struct cursor data = cursor_over(cursor_sized(&in));
        if (cursor_left(&data))
            fde->lsda_address = eh_frame_pointer(tables, &data, augmentation.lsda_encoding);
    }
    fde->program = cursor_bytes(&in, cursor_left(&in));
    return !in.failed;
}

bool eh_frame_next(const struct eh_frame *tables, uint64_t *address, struct fde *fde)
{
    for (;;) {
        struct entry entry = entry_at(tables, *address);
        if (!cursor_left(&entry.body))
            return false;
        *address = address_of(tables, &entry.body) + cursor_left(&entry.body);
        if (fde_parse(tables, entry, fde))
            return true;
    }
}

// Returns the start of .eh_frame, and the sorted pairs (range start, FDE) if there are any.
static uint64_t header_parse(const struct eh_frame *tables, struct bytes *pairs)
{
    *pairs = (struct bytes){0};
    struct cursor in = eh_frame_cursor(tables, tables->header_address);
    if (!tables->header_address || cursor_u8(&in) != 1)
        return 0;
    uint8_t start_encoding = cursor_u8(&in), count_encoding = cursor_u8(&in);
    uint8_t pair_encoding = cursor_u8(&in);
    uint64_t start = eh_frame_pointer(tables, &in, start_encoding);
    uint64_t count = eh_frame_pointer(tables, &in, count_encoding);
    if (pair_encoding == SEARCH_TABLE_ENCODING && count <= UINT32_MAX)
        *pairs = cursor_bytes(&in, count * 8);
    return start;
}

uint64_t eh_frame_start(const struct eh_frame *tables)
{
    struct bytes pairs;
    return header_parse(tables, &pairs);
}

bool eh_frame_is_indexed(const struct eh_frame *tables)
{
    struct bytes pairs;
    header_parse(tables, &pairs);
    return pairs.size;
}

static uint64_t pair_field(const struct eh_frame *tables, struct bytes pairs, size_t pair,
                           size_t field)
{
    int32_t distance;
    __builtin_memcpy(&distance, pairs.data + pair * 8 + field * 4, sizeof distance);
    return tables->header_address + (uint64_t)(int64_t)distance;
}

bool eh_frame_find(const struct eh_frame *tables, uint64_t pc, struct fde *fde)
{
    struct bytes pairs;
    header_parse(tables, &pairs);
    size_t low = 0, high = pairs.size / 8;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pair_field(tables, pairs, middle, 0) <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low && fde_parse(tables, entry_at(tables, pair_field(tables, pairs, low - 1, 1)), fde) &&
           pc >= fde->start && pc < fde->end;
}
