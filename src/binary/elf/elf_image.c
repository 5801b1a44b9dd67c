#include "binary/elf/elf_image.h"

#include <fcntl.h>

#include "arch/abi.h"
#include "arch/cpu.h"
#include "bare/elf_notes.h"
#include "base/files.h"

struct bytes elf_file_bytes(const struct elf_image *image, uint64_t offset, uint64_t size)
{
    struct cursor in = cursor_over(image->file);
    cursor_bytes(&in, offset);
    return cursor_bytes(&in, size);
}

struct bytes elf_section_bytes(const struct elf_image *image, const Elf64_Shdr *section)
{
    if (!section || section->sh_type == SHT_NOBITS)
        return (struct bytes){0};
    return elf_file_bytes(image, section->sh_offset, section->sh_size);
}

const Elf64_Phdr *elf_segment_around(const struct elf_image *image, uint64_t address)
{
    VEC_EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

struct bytes elf_bytes_at(const struct elf_image *image, uint64_t address)
{
    const Elf64_Phdr *segment = elf_segment_around(image, address);
    if (!segment)
        return (struct bytes){0};
    uint64_t distance = address - segment->p_vaddr;
    return elf_file_bytes(image, segment->p_offset + distance, segment->p_filesz - distance);
}

const Elf64_Phdr *elf_segment(const struct elf_image *image, uint32_t type)
{
    VEC_EACH (segment, image->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const char *elf_string(struct bytes table, uint64_t offset)
{
    bool whole = offset < table.size && (!table.data[table.size - 1] ||
                                         memchr(table.data + offset, 0, table.size - offset));
    return whole ? (const char *)table.data + offset : "";
}

const char *elf_section_name(const struct elf_image *image, const Elf64_Shdr *section)
{
    if (image->header.e_shstrndx >= image->sections.count)
        return "";
    return elf_string(elf_section_bytes(image, &image->sections.items[image->header.e_shstrndx]),
                      section->sh_name);
}

const Elf64_Shdr *elf_section(const struct elf_image *image, const char *name)
{
    VEC_EACH (section, image->sections)
        if (section->sh_type != SHT_NOBITS && strcmp(elf_section_name(image, section), name) == 0)
            return section;
    return NULL;
}

const Elf64_Shdr *elf_section_of_type(const struct elf_image *image, uint32_t type)
{
    VEC_EACH (section, image->sections)
        if (section->sh_type == type)
            return section;
    return NULL;
}

static bool find_note_in(struct bytes notes, uint64_t alignment, const char *owner, uint32_t type,
                         struct bytes *content)
{
    struct cursor in = cursor_over(notes);
    for (struct elf_note note; elf_note_next(&in, alignment, &note);) {
        if (elf_note_is(&note, owner, type)) {
            *content = note.content;
            return true;
        }
    }
    return false;
}

bool elf_find_note(const struct elf_image *image, const char *owner, uint32_t type,
                   struct bytes *content)
{
    VEC_EACH (section, image->sections)
        if (section->sh_type == SHT_NOTE &&
            find_note_in(elf_section_bytes(image, section), section->sh_addralign, owner, type,
                         content))
            return true;
    VEC_EACH (segment, image->segments)
        if (segment->p_type == PT_NOTE &&
            find_note_in(elf_file_bytes(image, segment->p_offset, segment->p_filesz),
                         segment->p_align, owner, type, content))
            return true;
    return false;
}

static void find_unwind_tables(struct elf_image *image)
{
    const Elf64_Phdr *header = elf_segment(image, PT_GNU_EH_FRAME);
    const Elf64_Shdr *section = elf_section(image, ".eh_frame");
    const Elf64_Phdr *segment =
        header || section ? elf_segment_around(image, header ? header->p_vaddr : section->sh_addr)
                          : NULL;
    if (!segment)
        return;
    image->unwind = (struct eh_frame){.memory = elf_bytes_at(image, segment->p_vaddr),
                                      .address = segment->p_vaddr,
                                      .header_address = header ? header->p_vaddr : 0};
    image->eh_frame_address = header ? eh_frame_start(&image->unwind) : section->sh_addr;
}

static struct error *read_segments(struct elf_image *image)
{
    const Elf64_Ehdr *header = &image->header;
    struct bytes segments =
        elf_file_bytes(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    if (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr))
        return error_new("%s is a corrupt ELF file: its program headers have the wrong size",
                         image->path);
    if (header->e_phnum && !segments.size)
        return error_new("%s is cut short or corrupt: its program headers lie past its end",
                         image->path);

    Elf64_Phdr segment;
    image->start = UINT64_MAX;
    for (size_t i = 0; ELF_ITEM(segments, i, &segment); i++) {
        VEC_PUSH(image->segments, segment);
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr >= CPU_ADDRESS_END || segment.p_memsz >= CPU_ADDRESS_END ||
            segment.p_filesz > segment.p_memsz)
            return error_new(
                "%s is a corrupt ELF file: a segment has an impossible size or address",
                image->path);
        if (segment.p_filesz && !elf_file_bytes(image, segment.p_offset, segment.p_filesz).size)
            return error_new("%s is cut short or corrupt: a segment lies past its end",
                             image->path);
        image->start = MIN(image->start, segment.p_vaddr);
        image->end = MAX(image->end, segment.p_vaddr + segment.p_memsz);
    }
    return image->end ? NULL
                      : error_new("%s is a corrupt ELF file: it has nothing to load", image->path);
}

// Section headers may be missing, since a program runs without them.
static struct error *parse_sections(struct elf_image *image)
{
    const Elf64_Ehdr *header = &image->header;
    if (image->file.size < SELFMAG || memcmp(image->file.data, ELFMAG, SELFMAG) != 0)
        return error_new("%s is not an ELF file", image->path);
    if (!ELF_ITEM(image->file, 0, &image->header))
        return error_new("%s is cut short: it ends inside its ELF header", image->path);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ABI_ELF_MACHINE)
        return error_new("%s is for another processor: kymo supports only 64-bit " ABI_NAME,
                         image->path);
    struct bytes sections =
        elf_file_bytes(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    Elf64_Shdr section;
    for (size_t i = 0; ELF_ITEM(sections, i, &section); i++)
        VEC_PUSH(image->sections, section);
    elf_find_note(image, "GNU", NT_GNU_BUILD_ID, &image->build_id);
    return NULL;
}

static struct error *parse(struct elf_image *image)
{
    TRY(parse_sections(image));
    if (image->header.e_type != ET_EXEC && image->header.e_type != ET_DYN)
        return error_new("%s is neither an executable nor a shared library", image->path);
    TRY(read_segments(image));
    elf_find_note(image, "GNU", NT_GNU_BUILD_ID, &image->build_id);
    find_unwind_tables(image);
    return NULL;
}

static struct error *map_file(struct elf_image *image, const char *path)
{
    *image = (struct elf_image){.path = text_copy(path)};
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &image->status) < 0)
        return error_errno("cannot read %s", path);
    image->file = file_map(fd);
    return NULL;
}

struct error *elf_image_open(struct elf_image *image, const char *path)
{
    TRY(map_file(image, path));
    return parse(image);
}

struct error *elf_image_over(struct elf_image *image, struct bytes memory, const char *name)
{
    *image = (struct elf_image){.path = text_copy(name), .file = memory};
    return parse(image);
}

struct error *elf_image_of_loaded(struct elf_image *image, uint8_t *memory, size_t size,
                                  uint64_t bias, const char *name)
{
    *image = (struct elf_image){.path = text_copy(name), .file = {memory, size}, .memory = memory};
    if (size >= sizeof(Elf64_Ehdr))
        ((Elf64_Ehdr *)memory)->e_shnum = 0; // they are not loaded
    TRY(parse(image));
    // The loader has added the bias to most addresses in the dynamic section.
    const Elf64_Phdr *dynamic = elf_segment(image, PT_DYNAMIC);
    struct bytes table =
        dynamic ? elf_file_bytes(image, dynamic->p_offset, dynamic->p_filesz) : (struct bytes){0};
    Elf64_Dyn entry;
    for (size_t i = 0; dynamic && ELF_ITEM(table, i, &entry); i++) {
        entry.d_un.d_ptr -= entry.d_un.d_ptr - bias < image->end ? bias : 0;
        memcpy(memory + dynamic->p_offset + i * sizeof entry, &entry, sizeof entry);
    }
    return NULL;
}

struct error *elf_debug_open(struct elf_image *image, const char *path)
{
    TRY(map_file(image, path));
    return parse_sections(image);
}

struct error *elf_debug_over(struct elf_image *image, uint8_t *memory, size_t size,
                             const char *name)
{
    *image = (struct elf_image){.path = text_copy(name), .file = {memory, size}, .memory = memory};
    return parse_sections(image);
}

void elf_image_close(struct elf_image *image)
{
    if (image->status.st_size)
        file_unmap(image->file);
    VEC_FREE(image->segments);
    VEC_FREE(image->sections);
    free(image->path);
    free(image->memory);
    free(image->root);
    free(image->path_in_root);
    *image = (struct elf_image){0};
}
