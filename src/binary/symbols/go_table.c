// The layout is that of pcHeader and _func in Go's runtime package.
#include "binary/symbols/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

static struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
    struct cursor in = cursor_over(bytes);
    cursor_bytes(&in, offset);
    return in;
}

static struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    struct cursor in = cursor_at(bytes, offset);
    return cursor_bytes(&in, cursor_left(&in));
}

struct go_table go_table_read(const struct elf_image *image)
{
    const Elf64_Shdr *section = elf_section(image, ".gopclntab"),
                     *text = elf_section(image, ".text");
    struct bytes all =
        elf_section_bytes(image, section ? section : elf_section(image, ".data.rel.ro.gopclntab"));
    struct {
        uint32_t magic, sizes;
        uint64_t function_count, file_count, text_start;
        uint64_t names, units, files, values, functions; // offsets
    } header;
    if (!text || !ELF_ITEM(all, 0, &header) ||
        (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20))
        return (struct go_table){0};
    struct bytes functions = bytes_from(all, header.functions);
    // With C code in the file, Go's code does not begin where .text does.
    bool has_c = elf_section(image, ".eh_frame");
    if (!header.text_start && has_c)
        return (struct go_table){0};
    return (struct go_table){.count = MIN(header.function_count, functions.size / 8),
                             .text_start = header.text_start ? header.text_start : text->sh_addr,
                             .names = bytes_from(all, header.names),
                             .values = bytes_from(all, header.values),
                             .functions = functions,
                             .flags_offset = header.magic == MAGIC_1_18 ? 37 : 41};
}

struct go_function go_table_function(const struct go_table *table, size_t index)
{
    struct cursor in = cursor_at(table->functions, 8 * index);
    uint64_t start = cursor_fixed(&in, 4), offset = cursor_fixed(&in, 4),
             end = cursor_fixed(&in, 4);
    struct {
        uint32_t entry, name, argument_bytes, defer_return, frame_sizes;
    } fields = {0};
    ELF_ITEM(bytes_from(table->functions, offset), 0, &fields);
    in = cursor_at(table->functions, offset + table->flags_offset);
    uint8_t flags = cursor_u8(&in);
    return (struct go_function){.start = table->text_start + start,
                                .end = table->text_start + MAX(start, end),
                                .name = elf_string(table->names, fields.name),
                                .frame_sizes = fields.frame_sizes
                                                   ? cursor_at(table->values, fields.frame_sizes)
                                                   : (struct cursor){0},
                                .is_outermost = flags & FLAG_TOP_FRAME,
                                .switches_stacks = flags & FLAG_WRITES_SP};
}
