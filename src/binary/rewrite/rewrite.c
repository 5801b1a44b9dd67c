#include "binary/rewrite/rewrite.h"

#include "arch/cpu.h"
#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/planner/plan_builder.h"
#include "binary/rewrite/rewrite_unwind.h"

// The trampolines go behind the file, and need some of the reach for themselves.
#define MAX_SPAN_BYTES (LONG_JUMP_REACH_BYTES - 40 * MIB)
// The code, the dynamic section, the notes, and the unwind tables' header if there was none.
#define MAX_NEW_SEGMENTS 4

enum added_part {
    ADDED_NOTES,
    ADDED_PLAN,
    ADDED_STRINGS,
    ADDED_FRAMES,
    ADDED_FRAME_INDEX,
    ADDED_DYNAMIC,
    ADDED_PARTS
};

struct rewriting {
    const struct elf_image *image;
    uint64_t base;      // an added byte's address minus its offset in the file
    uint64_t start;     // the offset of `tail` in the file
    struct buffer tail; // all that is added
    struct {
        uint64_t offset, size;
    } parts[ADDED_PARTS];
    uint64_t needed_name, search_path; // in the dynamic strings
    VEC(Elf64_Phdr) segments;
    VEC(Elf64_Shdr) sections;
};

bool rewritten_is(const struct elf_image *image)
{
    struct bytes content;
    return elf_find_note(image, NOTE_OWNER, NOTE_PLAN, &content);
}

void rewritten_read_plan(const struct elf_image *image, struct module_plan *result)
{
    *result = (struct module_plan){0};
    struct bytes pointer, probe_table;
    if (!elf_find_note(image, NOTE_OWNER, NOTE_PLAN, &pointer) ||
        !elf_find_note(image, NOTE_OWNER, NOTE_PROBE_TABLE, &probe_table))
        return;
    struct cursor in = cursor_over(pointer);
    uint64_t offset = (uint64_t)(pointer.data - image->file.data) + cursor_fixed(&in, 4);
    struct plan header;
    if (!ELF_ITEM(elf_file_bytes(image, offset, sizeof header), 0, &header) ||
        header.size < sizeof header || !elf_file_bytes(image, offset, header.size).size)
        return;
    result->plan =
        memcpy(alloc_resize(NULL, header.size, 1), image->file.data + offset, header.size);
    in = cursor_over(probe_table);
    if (!plan_is_sound(result->plan, header.size) ||
        !probe_table_decode(&result->probe_table, &in) ||
        result->probe_table.probes.count != plan_count(result->plan, PLAN_PROBES))
        module_plan_free(result);
}

const char *rewritten_defaults(const struct elf_image *image)
{
    struct bytes content;
    return elf_find_note(image, NOTE_OWNER, NOTE_SETTINGS, &content) ? elf_string(content, 0) : "";
}

struct error *rewrite_check(const struct elf_image *image)
{
    const char *refusal = planner_refusal(image);
    const Elf64_Phdr *loader = elf_segment(image, PT_INTERP);
    uint64_t flags;
    bool is_program = image->header.e_type == ET_EXEC ||
                      (elf_dynamic_find(image, DT_FLAGS_1, &flags) && flags & DF_1_PIE);
    if (image->sections.count < image->header.e_shnum)
        return error_new("%s is cut short or corrupt: its section headers lie past its end",
                         image->path);
    if (rewritten_is(image))
        return error_new("%s has already been rewritten; give the original", image->path);
    if (!elf_dynamic_strings(image).size || (is_program && !loader))
        refusal = "it is linked statically, so it cannot load kymo's agent";
    else if (loader &&
             strstr(elf_string(elf_file_bytes(image, loader->p_offset, loader->p_filesz), 0),
                    "musl"))
        refusal = "it uses musl, and kymo's agent needs glibc";
    else if (text_after(elf_soname(image), "libc.so") ||
             text_after(elf_soname(image), "libpthread.so") ||
             text_after(elf_soname(image), "libkymo"))
        refusal = "kymo's agent depends on it; use kymo run -MI instead";
    else if (MAX(image->end - image->start, image->file.size) > MAX_SPAN_BYTES)
        refusal = "it spans more than a jump can reach (" LONG_JUMP_REACH_TEXT
                  "); use kymo run --instrument instead";
    return refusal ? error_new("cannot rewrite %s: %s", image->path, refusal) : NULL;
}

static uint64_t next_offset(const struct rewriting *work)
{
    return work->start + work->tail.count;
}

static void add_part(struct rewriting *work, enum added_part part, struct bytes content,
                     size_t alignment)
{
    buffer_align(&work->tail, alignment);
    work->parts[part].offset = next_offset(work);
    work->parts[part].size = content.size;
    buffer_append(&work->tail, content.data, content.size);
}

static uint64_t address_of(const struct rewriting *work, enum added_part part)
{
    return work->base + work->parts[part].offset;
}

static void note_append(struct buffer *out, uint32_t type, const void *content, size_t size)
{
    buffer_fixed(out, sizeof NOTE_OWNER, 4);
    buffer_fixed(out, size, 4);
    buffer_fixed(out, type, 4);
    buffer_append(out, NOTE_OWNER, sizeof NOTE_OWNER);
    buffer_align(out, 4);
    buffer_append(out, content, size);
    buffer_align(out, 4);
}

static void add_notes_and_plan(struct rewriting *work, struct plan *plan, const char *defaults)
{
    SCOPED_BUFFER(notes);
    note_append(&notes, NOTE_SETTINGS, defaults, strlen(defaults) + 1);
    note_append(&notes, NOTE_PLAN, &(uint32_t){0}, 4);
    add_part(work, ADDED_NOTES, buffer_bytes(&notes), 8);
    size_t pointer = work->tail.count - 4;
    buffer_align(&work->tail, CPU_MAX_PAGE_BYTES);
    fixed_write(work->tail.items + pointer, work->tail.count - pointer, 4);
    plan_move_code(plan, work->base + next_offset(work) + plan->parts[PLAN_CODE].offset);
    add_part(work, ADDED_PLAN, (struct bytes){(const uint8_t *)plan, plan->size},
             CPU_MAX_PAGE_BYTES);
}

// Adding a DT_RUNPATH would make the loader ignore the DT_RPATH of the file and of those that load
// it.
static int64_t search_path_tag(const struct elf_image *image)
{
    uint64_t offset;
    return elf_dynamic_find(image, DT_RUNPATH, &offset) ? DT_RUNPATH : DT_RPATH;
}

static void add_strings(struct rewriting *work, const char *agent_path)
{
    struct bytes old = elf_dynamic_strings(work->image);
    uint64_t offset;
    const char *old_path = elf_dynamic_find(work->image, search_path_tag(work->image), &offset)
                               ? elf_string(old, offset)
                               : "";
    SCOPED_MEMORY char *folder = path_folder(agent_path);
    SCOPED_BUFFER(strings);
    buffer_append(&strings, old.data, old.size);
    work->needed_name = strings.count;
    buffer_print(&strings, "%s%c", text_base_name(agent_path), 0);
    work->search_path = strings.count;
    buffer_print(&strings, "%s%s%s%c", old_path, *old_path ? ":" : "", folder, 0);
    add_part(work, ADDED_STRINGS, buffer_bytes(&strings), 8);
}

static void add_dynamic(struct rewriting *work)
{
    int64_t path_tag = search_path_tag(work->image);
    const Elf64_Dyn ours[] = {
        {DT_NEEDED, {work->needed_name}},
        {path_tag, {work->search_path}},
        {DT_STRTAB, {address_of(work, ADDED_STRINGS)}},
        {DT_STRSZ, {work->parts[ADDED_STRINGS].size}},
        {DT_NULL},
    };
    SCOPED_BUFFER(table);
    Elf64_Dyn entry;
    for (size_t i = 0;
         ELF_ITEM(elf_dynamic_table(work->image), i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag != path_tag && entry.d_tag != DT_STRTAB && entry.d_tag != DT_STRSZ)
            buffer_append(&table, &entry, sizeof entry);
    buffer_append(&table, ours, sizeof ours);
    add_part(work, ADDED_DYNAMIC, buffer_bytes(&table), CPU_MAX_PAGE_BYTES);
}

static Elf64_Phdr segment_over(const struct rewriting *work, uint32_t type, uint32_t flags,
                               uint64_t offset, uint64_t size, uint64_t alignment)
{
    return (Elf64_Phdr){.p_type = type,
                        .p_flags = flags,
                        .p_offset = offset,
                        .p_vaddr = work->base + offset,
                        .p_paddr = work->base + offset,
                        .p_filesz = size,
                        .p_memsz = size,
                        .p_align = alignment};
}

#define PART_SEGMENT(work, type, flags, part, alignment) \
    segment_over(work, type, flags, (work)->parts[part].offset, (work)->parts[part].size, alignment)

static void write_segments(struct rewriting *work)
{
    const Elf64_Phdr *last_load = NULL;
    VEC_EACH (segment, work->image->segments)
        last_load = segment->p_type == PT_LOAD ? segment : last_load;
    uint64_t code_end = work->parts[ADDED_FRAME_INDEX].offset + work->parts[ADDED_FRAME_INDEX].size;
    VEC_EACH (segment, work->image->segments) {
        if (segment->p_type == PT_DYNAMIC)
            VEC_PUSH(work->segments, PART_SEGMENT(work, PT_DYNAMIC, PF_R | PF_W, ADDED_DYNAMIC, 8));
        else if (segment->p_type != PT_GNU_EH_FRAME)
            VEC_PUSH(work->segments, *segment);
        if (segment == last_load) {
            VEC_PUSH(work->segments, segment_over(work, PT_LOAD, PF_R | PF_X, work->start,
                                                  code_end - work->start, CPU_MAX_PAGE_BYTES));
            VEC_PUSH(work->segments,
                     PART_SEGMENT(work, PT_LOAD, PF_R | PF_W, ADDED_DYNAMIC, CPU_MAX_PAGE_BYTES));
        }
    }
    VEC_PUSH(work->segments, PART_SEGMENT(work, PT_NOTE, PF_R, ADDED_NOTES, 4));
    VEC_PUSH(work->segments, PART_SEGMENT(work, PT_GNU_EH_FRAME, PF_R, ADDED_FRAME_INDEX, 4));
    size_t size = work->segments.count * sizeof(Elf64_Phdr);
    VEC_EACH (segment, work->segments)
        if (segment->p_type == PT_PHDR)
            *segment = segment_over(work, PT_PHDR, PF_R, work->start, size, 8);
    memcpy(work->tail.items, work->segments.items, size);
}

// Points the section of that name at new content, or adds it.
static Elf64_Shdr *place_section(struct rewriting *work, struct buffer *names, const char *name,
                                 uint32_t type, uint64_t flags)
{
    const Elf64_Shdr *old = elf_section(work->image, name);
    if (old)
        return &work->sections.items[old - work->image->sections.items];
    VEC_PUSH(
        work->sections,
        {.sh_name = (uint32_t)names->count, .sh_type = type, .sh_flags = flags, .sh_addralign = 4});
    buffer_append(names, name, strlen(name) + 1);
    return &VEC_LAST(work->sections);
}

static void add_sections(struct rewriting *work, const struct probe_table *probe_table,
                         Elf64_Ehdr *header)
{
    static const struct {
        const char *name;
        uint32_t type;
        uint64_t flags;
    } kinds[ADDED_PARTS] = {
        [ADDED_NOTES] = {".note.kymo.plan", SHT_NOTE, 0},
        [ADDED_PLAN] = {".kymo.text", SHT_PROGBITS, SHF_EXECINSTR},
        [ADDED_STRINGS] = {".dynstr", SHT_STRTAB, 0},
        [ADDED_FRAMES] = {".eh_frame", SHT_PROGBITS, 0},
        [ADDED_FRAME_INDEX] = {".eh_frame_hdr", SHT_PROGBITS, 0},
        [ADDED_DYNAMIC] = {".dynamic", SHT_DYNAMIC, SHF_WRITE},
    };
    const struct elf_image *image = work->image;
    SCOPED_BUFFER(names);
    VEC_EACH (section, image->sections)
        VEC_PUSH(work->sections, *section);
    if (header->e_shstrndx && header->e_shstrndx < image->sections.count) {
        struct bytes old = elf_section_bytes(image, &image->sections.items[header->e_shstrndx]);
        buffer_append(&names, old.data, old.size);
    } else {
        VEC_REACH(work->sections, 0);
        buffer_fixed(&names, 0, 1);
        header->e_shstrndx = (uint16_t)work->sections.count;
        place_section(work, &names, ".shstrtab", SHT_STRTAB, 0);
    }
    for (enum added_part part = 0; part < ADDED_PARTS; part++) {
        Elf64_Shdr *section = place_section(work, &names, kinds[part].name, kinds[part].type,
                                            SHF_ALLOC | kinds[part].flags);
        section->sh_offset = work->parts[part].offset;
        section->sh_addr = address_of(work, part);
        section->sh_size = work->parts[part].size;
    }

    SCOPED_BUFFER(encoded);
    probe_table_encode(probe_table, &encoded);
    Elf64_Shdr *section = place_section(work, &names, ".note.kymo.probe_table", SHT_NOTE, 0);
    section->sh_offset = next_offset(work);
    note_append(&work->tail, NOTE_PROBE_TABLE, encoded.items, encoded.count);
    section->sh_size = next_offset(work) - section->sh_offset;

    work->sections.items[header->e_shstrndx].sh_offset = next_offset(work);
    work->sections.items[header->e_shstrndx].sh_size = names.count;
    buffer_append(&work->tail, names.items, names.count);
    buffer_align(&work->tail, 8);
    header->e_shoff = next_offset(work);
    header->e_shnum = (uint16_t)work->sections.count;
    header->e_shentsize = sizeof(Elf64_Shdr);
    buffer_append(&work->tail, work->sections.items, work->sections.count * sizeof(Elf64_Shdr));
}

static void write_patched_original(FILE *out, const struct elf_image *image,
                                   const Elf64_Ehdr *header, const struct plan *plan)
{
    SCOPED_BUFFER(copy);
    buffer_append(&copy, image->file.data, image->file.size);
    memcpy(copy.items, header, sizeof *header);
    const struct plan_site *sites = plan_items(plan, PLAN_SITES);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        memcpy(copy.items + (elf_bytes_at(image, sites[i].address).data - image->file.data),
               sites[i].after, sites[i].size);
    fwrite(copy.items, 1, copy.count, out);
}

static struct error *build(struct rewriting *work, struct module_plan *plan, const char *defaults,
                           const char *agent_path, Elf64_Ehdr *header)
{
    size_t header_bytes = (work->image->segments.count + MAX_NEW_SEGMENTS) * sizeof(Elf64_Phdr);
    VEC_REACH(work->tail, header_bytes - 1);
    add_notes_and_plan(work, plan->plan, defaults);
    add_strings(work, agent_path);

    SCOPED_BUFFER(frames);
    SCOPED_BUFFER(index);
    buffer_align(&work->tail, 8);
    TRY(unwind_tables_rewrite(work->image, plan->plan, work->base + next_offset(work), &frames,
                              &index));
    add_part(work, ADDED_FRAMES, buffer_bytes(&frames), 8);
    add_part(work, ADDED_FRAME_INDEX, buffer_bytes(&index), 1);
    add_dynamic(work);
    write_segments(work);
    header->e_phoff = work->start;
    header->e_phnum = (uint16_t)work->segments.count;
    add_sections(work, &plan->probe_table, header);
    return NULL;
}

struct error *rewrite_write(FILE *out, const struct elf_image *image, struct module_plan *plan,
                            const char *defaults, const char *agent_path)
{
    // Older kernels expect the program headers as far from the first segment in memory as in the
    // file. The gap that this leaves for .bss takes no disk space.
    struct rewriting work = {.image = image, .base = ALIGN_DOWN(image->start, CPU_MAX_PAGE_BYTES)};
    work.start = ALIGN_UP(MAX(image->end - work.base, image->file.size), CPU_MAX_PAGE_BYTES);
    Elf64_Ehdr header = image->header;
    struct error *error = build(&work, plan, defaults, agent_path, &header);
    if (!error) {
        write_patched_original(out, image, &header, plan->plan);
        if (fseeko(out, (off_t)work.start, SEEK_SET) < 0)
            error = error_errno("cannot write the rewritten file");
        else
            fwrite(work.tail.items, 1, work.tail.count, out);
    }
    buffer_free(&work.tail);
    VEC_FREE(work.segments);
    VEC_FREE(work.sections);
    return error;
}
