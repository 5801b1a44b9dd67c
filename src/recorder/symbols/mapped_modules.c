#include "recorder/symbols/mapped_modules.h"

#include "bare/text.h"
#include "base/files.h"
#include "recorder/attach/target.h"
#include "recorder/symbols/symbol_source.h"

// Linkers put the program headers and notes at the very start.
#define HEADER_BYTES (4 * KIB)
#define DELETED_MARK " (deleted)"

static void read_build_id(struct module_identity *identity, struct cursor notes, uint64_t alignment)
{
    while (cursor_left(&notes) && !notes.failed) {
        uint64_t name_size = cursor_fixed(&notes, 4), size = cursor_fixed(&notes, 4),
                 type = cursor_fixed(&notes, 4);
        struct bytes name = cursor_bytes(&notes, ALIGN_UP(name_size, 4)),
                     content = cursor_bytes(&notes, ALIGN_UP(size, alignment));
        if (notes.failed || type != NT_GNU_BUILD_ID || name_size != sizeof "GNU" ||
            memcmp(name.data, "GNU", name_size) != 0)
            continue;
        identity->build_id_size = (uint8_t)MIN(size, sizeof identity->build_id);
        memcpy(identity->build_id, content.data, identity->build_id_size);
    }
}

// From memory, since the file may have been replaced. False unless the mapping begins a module.
static bool identify(int pid, const struct proc_mapping *mapping, struct module_identity *identity)
{
    uint8_t page[HEADER_BYTES], notes[HEADER_BYTES];
    Elf64_Ehdr header;
    if (!proc_read_memory(pid, mapping->start, page, sizeof page))
        return false;
    memcpy(&header, page, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phoff > sizeof page)
        return false;
    struct bytes segments = {.data = page + header.e_phoff, .size = sizeof page - header.e_phoff};
    *identity = (struct module_identity){.start = mapping->start};
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum && ELF_ITEM(segments, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !identity->end)
            identity->bias = mapping->start + segment.p_offset - segment.p_vaddr;
        if (segment.p_type == PT_LOAD)
            identity->end = MAX(identity->end, identity->bias + segment.p_vaddr + segment.p_memsz);
    }
    for (size_t i = 0; i < header.e_phnum && ELF_ITEM(segments, i, &segment); i++) {
        size_t size = MIN(segment.p_memsz, sizeof notes);
        if (segment.p_type == PT_NOTE &&
            proc_read_memory(pid, identity->bias + segment.p_vaddr, notes, size))
            read_build_id(identity, cursor_over((struct bytes){.data = notes, .size = size}),
                          segment.p_align == 8 ? 8 : 4);
    }
    return identity->end > identity->start;
}

// A program may also map a binary only to read it.
static bool has_code(const proc_mapping_vec *maps, const struct proc_mapping *first)
{
    for (const struct proc_mapping *part = first;
         part < maps->items + maps->count && (!*part->path || text_equal(part->path, first->path));
         part++)
        if (part->executable && *part->path)
            return true;
    return false;
}

void mapped_modules_add(struct module_table *modules, struct process *process)
{
    int pid = process->pid;
    SCOPED(proc_maps_free) proc_mapping_vec maps = target_maps(pid);
    uint64_t headers = proc_auxiliary_value(pid, AT_PHDR);
    VEC_EACH (mapping, maps) {
        struct module_identity identity;
        bool is_vdso = text_equal(mapping->path, "[vdso]"), is_new;
        if (mapping->offset || (*mapping->path != '/' && !is_vdso) || !has_code(&maps, mapping) ||
            mapping_around(process, mapping->start) || !identify(pid, mapping, &identity))
            continue;
        bool is_main = headers >= identity.start && headers < identity.end;
        identity.flags = is_vdso                                                 ? MODULE_VDSO
                         : is_main                                               ? MODULE_MAIN
                         : text_after(text_base_name(mapping->path), "libkymo.") ? MODULE_AGENT
                                                                                 : 0;
        SCOPED_MEMORY char *name = text_copy_part(
            mapping->path,
            strlen(mapping->path) -
                (text_ends_with(mapping->path, DELETED_MARK) ? strlen(DELETED_MARK) : 0));
        struct module_file *file =
            module_file_for(modules, pid, &identity, name, (struct bytes){0}, &is_new);
        if (is_new)
            symbol_source_begin(file, modules->out->settings);
        file->planned = true;
        mapping_insert(&process->space, symbol_source_mapping(file, &identity));
    }
}
