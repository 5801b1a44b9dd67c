#include "agent/patching/module_image.h"

#include "arch/abi.h"
#include "bare/elf_notes.h"

#define MAX_PAGES_SEARCHED (1024 * KIB)
#define NOTE_GO_BUILD_ID 4

struct segments {
    const Elf64_Phdr *first, *end;
};

static struct segments segments_at(uint64_t header_address)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)header_address;
    const Elf64_Phdr *first = (const Elf64_Phdr *)(header_address + header->e_phoff);
    return (struct segments){.first = first, .end = first + header->e_phnum};
}

// Rewritten files keep their program headers further in, at the distance that they have in the
// file.
static bool is_header_of(uint64_t address, const struct link_map *map)
{
    Elf64_Ehdr header;
    if (!memory_read_safely(&header, address, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    // A small file's first page is mapped again for each later segment.
    bool has_dynamic = false, is_first_segment = false;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        uint64_t place = address + header.e_phoff + i * sizeof segment;
        if (place + sizeof segment <= address + CPU_MIN_PAGE_BYTES && place >= address)
            segment = *(const Elf64_Phdr *)place;
        else if (!memory_read_safely(&segment, place, sizeof segment))
            return false;
        uint64_t start = map->l_addr + segment.p_vaddr;
        has_dynamic |= segment.p_type == PT_DYNAMIC && start == (uintptr_t)map->l_ld;
        is_first_segment |= segment.p_type == PT_LOAD && !segment.p_offset && start == address;
    }
    return has_dynamic && is_first_segment;
}

static uint64_t find_header(const struct link_map *map)
{
    uint64_t usual = map->l_addr ? map->l_addr : ABI_EXECUTABLE_BASE;
    if (is_header_of(usual, map))
        return usual;
    uint64_t page = ALIGN_DOWN((uintptr_t)map->l_ld, CPU_MIN_PAGE_BYTES);
    for (uint64_t n = 0; n < MAX_PAGES_SEARCHED && page > map->l_addr;
         n++, page -= CPU_MIN_PAGE_BYTES)
        if (is_header_of(page, map))
            return page;
    return 0;
}

static bool find_note(const struct module *module, const char *owner, uint32_t type,
                      struct bytes *content)
{
    struct segments all = segments_at(module->identity.start);
    for (const Elf64_Phdr *segment = all.first; segment < all.end; segment++) {
        uint64_t address = module->identity.bias + segment->p_vaddr;
        if (segment->p_type != PT_NOTE || address < module->identity.start ||
            address + segment->p_filesz > module->identity.end || !segment->p_memsz)
            continue;
        struct cursor in = cursor_over((struct bytes){(const uint8_t *)address, segment->p_filesz});
        struct elf_note note;
        while (elf_note_next(&in, segment->p_align, &note)) {
            *content = note.content;
            if (elf_note_is(&note, owner, type))
                return true;
        }
    }
    return false;
}

// Our ELF notes hold a relative offset, which needs no relocation.
void *module_image_note_target(const struct module *module, uint32_t type)
{
    struct bytes content;
    if (!find_note(module, NOTE_OWNER, type, &content))
        return NULL;
    struct cursor in = cursor_over(content);
    uint64_t target = (uintptr_t)content.data + (uint64_t)sign_extend(cursor_fixed(&in, 4), 32);
    return !in.failed && target >= module->identity.start && target < module->identity.end
               ? (void *)target
               : NULL;
}

static void find_unwind_tables(struct module *module, struct segments all)
{
    struct eh_frame *tables = &module->unwind.tables;
    for (const Elf64_Phdr *segment = all.first; segment < all.end; segment++)
        if (segment->p_type == PT_GNU_EH_FRAME)
            tables->header_address = module->identity.bias + segment->p_vaddr;
    for (const Elf64_Phdr *segment = all.first; segment < all.end; segment++) {
        uint64_t address = module->identity.bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
            tables->header_address - address < segment->p_filesz) {
            tables->address = address;
            tables->memory = (struct bytes){(const uint8_t *)address, segment->p_filesz};
        }
    }
}

bool module_image_read(struct module *module, const struct link_map *map)
{
    struct module_identity *identity = &module->identity;
    module->name = map->l_name ? map->l_name : "";
    module->dynamic = (uintptr_t)map->l_ld;
    module->unwind.bias = identity->bias = map->l_addr;
    if (!(identity->start = find_header(map)))
        return false;

    struct segments all = segments_at(identity->start);
    for (const Elf64_Phdr *segment = all.first; segment < all.end; segment++)
        if (segment->p_type == PT_LOAD)
            identity->end =
                MAX(identity->end, identity->bias + segment->p_vaddr + segment->p_memsz);
    find_unwind_tables(module, all);

    struct bytes build_id;
    if (find_note(module, "GNU", NT_GNU_BUILD_ID, &build_id)) {
        identity->build_id_size = (uint8_t)MIN(build_id.size, sizeof identity->build_id);
        memcpy(identity->build_id, build_id.data, identity->build_id_size);
    }

    struct bytes settings;
    if (find_note(module, NOTE_OWNER, NOTE_SETTINGS, &settings))
        identity->flags |= MODULE_HAS_SETTINGS;
    if (find_note(module, NOTE_OWNER, NOTE_RECORDER, &settings))
        identity->flags |= MODULE_RECORDER;
    if (find_note(module, "Go", NOTE_GO_BUILD_ID, &settings))
        identity->flags |= MODULE_GO;
    struct plan *plan = module_image_note_target(module, NOTE_PLAN);
    if (plan && plan_is_sound(plan, identity->end - (uintptr_t)plan)) {
        identity->flags |= MODULE_REWRITTEN;
        module->unwind.plan = module->plan = plan;
        module->unwind.code_address = identity->code_address =
            (uintptr_t)plan_items(plan, PLAN_CODE);
    }
    return true;
}

int module_image_protection(const struct module *module, uint64_t address)
{
    struct segments all = segments_at(module->identity.start);
    for (const Elf64_Phdr *segment = all.first; segment < all.end; segment++)
        if (segment->p_type == PT_LOAD &&
            address - module->identity.bias - segment->p_vaddr < segment->p_filesz)
            return (segment->p_flags & PF_R ? PROT_READ : 0) |
                   (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment->p_flags & PF_X ? PROT_EXEC : 0);
    return PROT_NONE;
}

bool module_image_is_constant(const struct module *module, uint64_t address)
{
    return (module_image_protection(module, address) & (PROT_READ | PROT_WRITE)) == PROT_READ;
}

// The loader adds the bias to the table's address, unless the dynamic section is read-only.
static struct bytes dynamic_strings(const struct module *module)
{
    uint64_t address = 0, size = 0;
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)module->dynamic; entry->d_tag; entry++) {
        address = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : address;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    address += module_holds(module, address) ? 0 : module->identity.bias;
    bool is_inside = module_holds(module, address) && size <= module->identity.end - address;
    return (struct bytes){(const uint8_t *)address, is_inside ? size : 0};
}

bool module_image_needs(const struct module *module, const char *prefix)
{
    struct bytes strings = dynamic_strings(module);
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)module->dynamic; entry->d_tag; entry++)
        if (entry->d_tag == DT_NEEDED && entry->d_un.d_val < strings.size &&
            text_after(text_base_name((const char *)strings.data + entry->d_un.d_val), prefix))
            return true;
    return false;
}

bool module_image_has_name(const struct module *module, const char *prefix)
{
    struct bytes strings = dynamic_strings(module);
    for (size_t i = 1; i < strings.size; i++)
        if (!strings.data[i - 1] && text_after((const char *)strings.data + i, prefix))
            return true;
    return false;
}
