#include "binary/symbols/dwarf_file.h"

#include <fcntl.h>
#include <gelf.h>

#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_packed.h"

// Nothing here asks where variables are, or what macros mean.
static bool is_needed(const char *name)
{
    static const char *const others[] = {"loc", "mac", "pub", "frame", "aranges", "names"};
    const char *rest = text_after(name, ".debug_");
    for (size_t i = 0; rest && i < COUNT_OF(others); i++)
        if (text_after(rest, others[i]))
            return false;
    return rest;
}

static void set_content(Elf_Data *data, struct bytes content)
{
    if (!data)
        return;
    data->d_buf = (void *)content.data;
    data->d_size = content.size;
    data->d_type = ELF_T_BYTE;
}

static void unpack_sections(struct dwarf_file *file, const struct elf_image *image)
{
    VEC_EACH (section, image->sections) {
        Elf_Scn *own = elf_getscn(file->elf, (size_t)(section - image->sections.items));
        Elf_Data *data = section->sh_flags & SHF_COMPRESSED ? elf_getdata(own, NULL) : NULL;
        if (!data)
            continue;
        struct bytes content = is_needed(elf_section_name(image, section))
                                   ? elf_section_content(image, section, VEC_ADD(file->unpacked))
                                   : (struct bytes){0};
        GElf_Shdr header = *section;
        header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        header.sh_type = content.size ? header.sh_type : SHT_NOBITS;
        if (gelf_update_shdr(own, &header))
            set_content(data, content);
    }
}

// libdw finds .dwo and .dwp files beside the descriptor's path, so it gets one if possible.
void dwarf_file_open(struct dwarf_file *file, const struct elf_image *image)
{
    *file = (struct dwarf_file){0};
    elf_version(EV_CURRENT);
    SCOPED_FD int fd = open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat now;
    bool same = fd >= 0 && fstat(fd, &now) == 0 && now.st_ino == image->status.st_ino &&
                now.st_dev == image->status.st_dev && now.st_mtime == image->status.st_mtime;
    if (same) {
        file->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    } else if ((file->copy = malloc(image->file.size))) {
        memcpy(file->copy, image->file.data, image->file.size);
        file->elf = elf_memory(file->copy, image->file.size);
    }
    if (!file->elf)
        return;
    unpack_sections(file, image);
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (same)
        elf_cntl(file->elf, ELF_C_FDDONE);
}

// libdw reads only ELF files, so it gets one whose sections are empty, and they are filled then.
void dwarf_file_over(struct dwarf_file *file, const struct dwarf_section *sections, size_t count)
{
    size_t names_offset = sizeof(Elf64_Ehdr) + (count + 2) * sizeof(Elf64_Shdr);
    struct buffer made = {0};
    VEC_REACH(made, names_offset);
    for (size_t i = 0; i < count; i++) {
        Elf64_Shdr header = {.sh_name = (uint32_t)(made.count - names_offset),
                             .sh_type = sections[i].content.size ? SHT_PROGBITS : SHT_NOBITS,
                             .sh_size = 1};
        memcpy(made.items + sizeof(Elf64_Ehdr) + (i + 2) * sizeof header, &header, sizeof header);
        buffer_append(&made, sections[i].name, strlen(sections[i].name) + 1);
    }
    const struct {
        Elf64_Ehdr file;
        Elf64_Shdr none, names;
    } head = {.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                   EV_CURRENT},
                       .e_type = ET_DYN,
                       .e_version = EV_CURRENT,
                       .e_shoff = sizeof(Elf64_Ehdr),
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = (uint16_t)(count + 2),
                       .e_shstrndx = 1},
              .names = {.sh_type = SHT_STRTAB,
                        .sh_offset = names_offset,
                        .sh_size = made.count - names_offset}};
    *file = (struct dwarf_file){.copy = memcpy(made.items, &head, sizeof head)};
    file->elf = elf_memory(file->copy, made.count);
    for (size_t i = 0; file->elf && i < count; i++)
        set_content(elf_getdata(elf_getscn(file->elf, i + 2), NULL), sections[i].content);
    file->dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
}

void dwarf_file_close(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    VEC_EACH (section, file->unpacked)
        buffer_free(section);
    VEC_FREE(file->unpacked);
    free(file->copy);
    *file = (struct dwarf_file){0};
}
