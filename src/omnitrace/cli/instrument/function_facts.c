#include "arch/binary/decode.h"
#include "binary/symbols/names.h"
#include "omnitrace/analysis/labels.h"
#include "omnitrace/cli/instrument/rules.h"

void module_facts_read(struct module_facts *module)
{
    const struct elf_image *image = module->module->image;
    Elf64_Sym symbol;
    VEC_EACH (section, image->sections)
        for (size_t i = 0; (section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM) &&
                           ELF_ITEM(elf_section_bytes(image, section), i, &symbol);
             i++)
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                (ELF64_ST_BIND(symbol.st_info) != STB_WEAK ||
                 !map_get(&module->symbols, symbol.st_value)))
                map_put(&module->symbols, symbol.st_value,
                        1 + key_pair(ELF64_ST_BIND(symbol.st_info),
                                     ELF64_ST_VISIBILITY(symbol.st_other)));
}

// A loop reaches from a backward branch's target to the branch. Those that overlap count once.
static void read_code(const struct module_facts *module, const struct code_range *range,
                      struct function_facts *facts, struct buffer *listing)
{
    number_vec loop_ends = {0};
    SCOPED(map_free) struct map block_starts = {0};
    struct instruction code;
    for (uint64_t at = range->start;
         at < range->end && instruction_decode(elf_bytes_at(module->module->image, at), at, &code);
         at += code.length) {
        bool is_inner =
            instruction_is_branch(&code) && code.target >= range->start && code.target < range->end;
        facts->has_indirect_call |= code.flow == FLOW_INDIRECT_CALL && !code.displacement_bytes;
        if (is_inner)
            map_put(&block_starts, code.target, 1);
        if (code.flow == FLOW_BRANCH)
            map_put(&block_starts, instruction_end(&code), 1);
        while (is_inner && loop_ends.count && code.target <= VEC_LAST(loop_ends))
            loop_ends.count--;
        if (is_inner && code.target <= at)
            VEC_PUSH(loop_ends, at);
        SCOPED_MEMORY char *text =
            listing ? instruction_text(elf_bytes_at(module->module->image, at), at) : NULL;
        facts->has_excluded_instruction |=
            text && patterns_match(&module->rules->instructions, text);
        if (text)
            buffer_print(listing, "%s\n", text);
    }
    facts->blocks += block_starts.count + !map_get(&block_starts, range->start);
    facts->loops += loop_ends.count;
    VEC_FREE(loop_ends);
}

struct function_facts function_facts_of(const struct module_facts *module, uint32_t function)
{
    static const char *const visibilities[] = {"default", "internal", "hidden", "protected"};
    const struct code_scan *scan = module->scan;
    const struct code_range *range = &scan->map->ranges.items[function];
    source_frame_vec frames = {0};
    source_frames_at(module->sources, range->start, &frames);
    const char *unit = module->sources ? source_unit_at(module->sources, range->start) : NULL,
               *file = frames.items->function_file;
    uint64_t symbol = map_get(&module->symbols, range->start),
             binding = symbol ? (symbol - 1) >> 32 : STB_LOCAL;
    SCOPED_MEMORY char *whole_name = *range->symbol
                                         ? name_readable(range->symbol)
                                         : name_by_address(module->module->name, range->start);
    struct function_facts facts = {.name = omni_label_function(whole_name, "", 0, ""),
                                   .label = omni_label_function(whole_name, file ? file : "",
                                                                frames.items->function_line,
                                                                module->rules->labels),
                                   .module = text_copy(unit ? unit : module->module->name),
                                   .file = text_copy(file ? file : ""),
                                   .address = range->start,
                                   .line = frames.items->function_line,
                                   .linkage = binding == STB_LOCAL        ? "local"
                                              : binding == STB_WEAK       ? "weak"
                                              : binding == STB_GNU_UNIQUE ? "unique"
                                                                          : "global",
                                   .visibility = visibilities[symbol ? (symbol - 1) & 3 : 0]};
    VEC_FREE(frames);
    SCOPED_BUFFER(listing);
    bool is_listed =
        module->rules->listed && flag_is_on(module->rules->flags, "--print-instructions");
    for (uint32_t part = function; part != NO_RANGE; part = scan->info[part].next_part) {
        facts.instructions += scan->info[part].instructions;
        facts.bytes += scan->map->ranges.items[part].end - scan->map->ranges.items[part].start;
        read_code(module, &scan->map->ranges.items[part], &facts,
                  is_listed || module->rules->instructions.count ? &listing : NULL);
    }
    VEC_EACH (inner, scan->map->inner_symbols)
        facts.has_other_entries |= *inner > range->start && *inner < range->end;
    facts.listing = is_listed ? text_copy(buffer_text(&listing)) : NULL;
    return facts;
}

void function_facts_free(struct function_facts *facts)
{
    free(facts->name);
    free(facts->label);
    free(facts->module);
    free(facts->file);
    free(facts->listing);
}
