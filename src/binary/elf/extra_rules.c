#include "binary/elf/extra_rules.h"

#include <dwarf.h>

#include "arch/binary/go_frames.h"
#include "arch/frames.h"
#include "bare/text.h"
#include "binary/elf/elf_packed.h"
#include "binary/symbols/go_table.h"

struct collector {
    const struct elf_image *image;
    VEC(struct rule_range) ranges; // with offsets into `programs`
    struct buffer programs;
    uint64_t go_start, go_end;
};

static uint32_t add_program(struct collector *work, struct bytes program)
{
    buffer_append(&work->programs, program.data, program.size);
    return (uint32_t)(work->programs.count - program.size);
}

// The linker leaves the rules of code that it discards, at or near address 0.
static void add_fde(struct collector *work, const struct fde *fde)
{
    const Elf64_Phdr *segment = elf_segment_around(work->image, fde->start);
    if (!segment || !(segment->p_flags & PF_X) || !fde->start || fde->start >= fde->end ||
        (fde->start >= work->go_start && fde->start < work->go_end) ||
        eh_frame_find(&work->image->unwind, fde->start, &(struct fde){0}) ||
        fde->initial_program.size > UINT8_MAX)
        return;
    VEC_PUSH(work->ranges, {.start = fde->start,
                            .size = (uint32_t)(fde->end - fde->start),
                            .program = add_program(work, fde->program),
                            .program_size = (uint32_t)fde->program.size,
                            .initial_program = add_program(work, fde->initial_program),
                            .initial_program_size = (uint16_t)fde->initial_program.size,
                            .code_scale = (uint16_t)fde->code_scale,
                            .data_scale = (int16_t)fde->data_scale,
                            .is_signal_frame = fde->is_signal_frame});
}

static void add_section(struct collector *work, const struct eh_frame *tables, uint64_t address)
{
    for (struct fde fde; eh_frame_next(tables, &address, &fde);)
        add_fde(work, &fde);
}

// These leave a goroutine for good, so what the frame pointer leads to is stale.
static bool starts_scheduler(const char *name)
{
    return text_equal(name, "runtime.mcall") || text_equal(name, "runtime.morestack");
}

static void write_go_rules(struct buffer *out, struct go_function *function)
{
    if (function->is_outermost || starts_scheduler(function->name)) {
        static const uint8_t no_caller[] = {DW_CFA_undefined, REGISTER_RETURN_ADDRESS};
        buffer_append(out, no_caller, sizeof no_caller);
        return;
    }
    if (function->switches_stacks) {
        buffer_append(out, go_cfi_by_frame_pointer.data, go_cfi_by_frame_pointer.size);
        return;
    }
    struct cursor *in = &function->frame_sizes;
    uint64_t frame_bytes = UINT64_MAX;
    for (uint64_t at = function->start, change;
         at < function->end && (change = cursor_varint(in));) {
        uint64_t size = cursor_varint(in);
        if (!size)
            break;
        frame_bytes += (uint64_t)zigzag_decode(change);
        go_cfi_write_frame(out, frame_bytes);
        buffer_fixed(out, DW_CFA_advance_loc4, 1);
        buffer_fixed(out, size, 4);
        at += size;
    }
}

// Go's .debug_frame says neither where a goroutine begins nor where stacks are switched.
static void add_go_functions(struct collector *work)
{
    struct go_table table = go_table_read(work->image);
    SCOPED_BUFFER(program);
    for (size_t i = 0; i < table.count; i++) {
        struct go_function function = go_table_function(&table, i);
        program.count = 0;
        write_go_rules(&program, &function);
        if (program.count)
            add_fde(work, &(struct fde){.start = function.start,
                                        .end = function.end,
                                        .code_scale = 1,
                                        .data_scale = GO_CFI_DATA_SCALE,
                                        .initial_program = go_cfi_at_entry,
                                        .program = buffer_bytes(&program)});
        work->go_start = table.text_start;
        work->go_end = function.end;
    }
}

static int range_order(const void *a, const void *b)
{
    return ORDER_OF(((const struct rule_range *)a)->start, ((const struct rule_range *)b)->start);
}

static struct rule_table *make_table(struct collector *work)
{
    size_t head_bytes = sizeof(struct rule_table) + work->ranges.count * sizeof(struct rule_range),
           size = head_bytes + work->programs.count;
    if (!work->ranges.count || !work->programs.items || size > UINT32_MAX)
        return NULL;
    VEC_SORT(work->ranges, range_order);
    struct rule_table *table = alloc_zeroed(1, size);
    table->size = size;
    VEC_EACH (range, work->ranges) {
        range->program += (uint32_t)head_bytes;
        range->initial_program += (uint32_t)head_bytes;
        table->ranges[table->count++] = *range;
    }
    memcpy((char *)table + head_bytes, work->programs.items, work->programs.count);
    return table;
}

struct rule_table *extra_rules_gather(const struct elf_image *image, const struct elf_image *debug)
{
    struct collector work = {.image = image};
    if (image->eh_frame_address && !eh_frame_is_indexed(&image->unwind))
        add_section(&work, &image->unwind, image->eh_frame_address);
    add_go_functions(&work);

    SCOPED_BUFFER(unpacked);
    const struct elf_image *owner = elf_debug_section(image, "frame") ? image : debug;
    struct bytes frames = elf_section_content(owner, elf_debug_section(owner, "frame"), &unpacked);
    add_section(&work, &(struct eh_frame){.memory = frames, .is_debug_frame = true}, 0);

    struct rule_table *table = make_table(&work);
    VEC_FREE(work.ranges);
    buffer_free(&work.programs);
    return table;
}
