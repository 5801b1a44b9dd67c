#include "binary/symbols/linespec.h"

#include <ctype.h>

#include "bare/text.h"
#include "base/buffer.h"
#include "base/spelling.h"
#include "binary/symbols/names.h"

// With more edits than this, a name is another word and not a typo.
#define MOST_EDITS 2

bool linespec_is_line(const char *spec)
{
    const char *colon = strrchr(spec, ':');
    return colon && colon > spec && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
}

static unsigned line_of(const char *spec)
{
    return (unsigned)strtoul(strrchr(spec, ':') + 1, NULL, 10);
}

static bool names_file(const char *spec, const char *file)
{
    size_t size = (size_t)(strrchr(spec, ':') - spec), file_size = strlen(file);
    const char *tail = file + excess(file_size, size);
    return size <= file_size && memcmp(tail, spec, size) == 0 && (tail == file || tail[-1] == '/');
}

bool linespec_names_line(const char *spec, const char *file, unsigned line)
{
    return file && linespec_is_line(spec) && line_of(spec) == line && names_file(spec, file);
}

// Without what people seldom type as the demangler does: spaces, ABI tags and the version.
static char *normalized(const char *name)
{
    char *text = text_copy(name), *end = text;
    for (; *name && *name != '@'; name++) {
        if (text_after(name, "[abi:") && strchr(name, ']'))
            name = strchr(name, ']');
        else if (*name != ' ')
            *end++ = *name;
    }
    *end = '\0';
    return text;
}

// Cuts a normalized name before the brackets that it ends with, if it does.
static void drop_last_brackets(char *name, char open, char close)
{
    size_t size = strlen(name), depth = 0;
    if (!size || name[size - 1] != close)
        return;
    while (size--) {
        depth += name[size] == close;
        if (name[size] == open && !--depth) {
            name[size] = '\0';
            return;
        }
    }
}

// Such as the const of a method.
static void drop_qualifiers(char *name)
{
    char *end = strrchr(name, ')');
    if (end && !strchr(end, ':'))
        end[1] = '\0';
}

// Scope and name alone, normalized.
static char *stem_of(const char *name)
{
    char *stem = normalized(name);
    drop_qualifiers(stem);
    drop_last_brackets(stem, '(', ')');
    drop_last_brackets(stem, '<', '>');
    return stem;
}

static const char *without_scope(const char *stem)
{
    const char *colon = strrchr(stem, ':');
    return colon ? colon + 1 : stem;
}

// A word that each symbol of the linespec spells out, which rules out the others without demangling
// them; or "". Mangling abbreviates operators, and some classes of the standard library.
static char *word_of(const char *spec)
{
    static const char *const abbreviated[] = {"operator", "std", "basic_", "allocator"};
    SCOPED_MEMORY char *stem = stem_of(spec);
    const char *word = strstr(spec, "operator") ? spec : without_scope(stem);
    word += *word == '~';
    size_t size = 0;
    while (isalnum((unsigned char)word[size]) || word[size] == '_')
        size++;
    for (size_t i = 0; i < COUNT_OF(abbreviated); i++)
        size = text_after(word, abbreviated[i]) ? 0 : size;
    return text_copy_part(word, size);
}

static bool names_symbol(const char *spec, const char *word, const char *symbol)
{
    if (!strstr(symbol, word))
        return false;
    SCOPED_MEMORY char *readable = name_readable(symbol),
                       *short_name = name_without_parameters(symbol), *wanted = normalized(spec),
                       *mangled = normalized(symbol), *full = normalized(readable),
                       *bare = normalized(short_name);
    if (text_equal(wanted, mangled) || text_equal(wanted, full) || text_equal(wanted, bare))
        return true;
    drop_qualifiers(full);
    drop_last_brackets(bare, '<', '>');
    return text_equal(wanted, full) || text_equal(wanted, bare);
}

bool linespec_names_function(const char *spec, const char *symbol, const char *module_name,
                             uint64_t start)
{
    if (*symbol) {
        SCOPED_MEMORY char *word = word_of(spec);
        return names_symbol(spec, word, symbol);
    }
    SCOPED_MEMORY char *made_up = name_by_address(module_name, start);
    return text_equal(spec, made_up);
}

struct function_symbol {
    const char *name;
    uint64_t address;
};
typedef VEC(struct function_symbol) function_symbol_vec;

static function_symbol_vec function_symbols(const struct elf_image *image)
{
    function_symbol_vec found = {0};
    VEC_EACH (section, image->sections) {
        if ((section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM) ||
            section->sh_link >= image->sections.count)
            continue;
        struct bytes table = elf_section_bytes(image, section),
                     strings = elf_section_bytes(image, &image->sections.items[section->sh_link]);
        Elf64_Sym symbol;
        for (size_t i = 0; ELF_ITEM(table, i, &symbol); i++)
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
                VEC_PUSH(found,
                         {.name = elf_string(strings, symbol.st_name), .address = symbol.st_value});
    }
    return found;
}

void linespec_find_functions(const char *spec, const struct elf_image *image, number_vec *addresses)
{
    if (linespec_is_line(spec))
        return;
    SCOPED_MEMORY char *word = word_of(spec);
    function_symbol_vec symbols = function_symbols(image);
    VEC_EACH (symbol, symbols)
        if (names_symbol(spec, word, symbol->name))
            VEC_PUSH(*addresses, symbol->address);
    VEC_FREE(symbols);
}

static void suggest(struct suggestions *suggestions, const char *name, size_t distance)
{
    struct suggestion *best = suggestions->best;
    size_t rank = 0;
    for (; rank < MOST_SUGGESTIONS && best[rank].name && best[rank].distance <= distance; rank++)
        if (text_equal(best[rank].name, name))
            return;
    if (rank == MOST_SUGGESTIONS)
        return;
    free(best[MOST_SUGGESTIONS - 1].name);
    memmove(best + rank + 1, best + rank, (MOST_SUGGESTIONS - 1 - rank) * sizeof *best);
    best[rank] = (struct suggestion){.name = text_copy(name), .distance = distance};
}

void suggestions_consider_functions(struct suggestions *suggestions, const struct elf_image *image)
{
    SCOPED_MEMORY char *readable = name_readable(suggestions->spec), *typed = stem_of(readable);
    const char *typed_name = without_scope(typed);
    size_t typed_size = strlen(typed_name), most_edits = MIN((typed_size + 1) / 3, MOST_EDITS);
    function_symbol_vec symbols = function_symbols(image);
    VEC_EACH (symbol, symbols) {
        SCOPED_MEMORY char *bare = name_without_parameters(symbol->name), *stem = stem_of(bare);
        const char *name = without_scope(stem);
        size_t size = strlen(name);
        if (MAX(size, typed_size) - MIN(size, typed_size) > most_edits)
            continue;
        size_t edits = edit_distance(typed_name, name);
        if (edits > most_edits)
            continue;
        SCOPED_MEMORY char *full = name_readable(symbol->name);
        // The scope breaks ties.
        suggest(suggestions, full, edits << 16 | MIN(edit_distance(typed, stem), UINT16_MAX));
    }
    VEC_FREE(symbols);
}

void suggestions_consider_line(struct suggestions *suggestions, const char *file, unsigned line)
{
    const char *spec = suggestions->spec;
    if (!file || !line || !names_file(spec, file))
        return;
    unsigned wanted = line_of(spec);
    SCOPED_MEMORY char *name = text_format("%.*s:%u", (int)(strrchr(spec, ':') - spec), spec, line);
    suggest(suggestions, name, MAX(line, wanted) - MIN(line, wanted));
}

char *suggestions_text(const struct suggestions *suggestions)
{
    SCOPED_BUFFER(text);
    for (size_t i = 0; i < MOST_SUGGESTIONS && suggestions->best[i].name; i++)
        buffer_print(&text, "%s'%s'", i ? " or " : "; did you mean ", suggestions->best[i].name);
    return text_format("%s%s", buffer_text(&text), suggestions->best->name ? "?" : "");
}

void suggestions_free(struct suggestions *suggestions)
{
    for (size_t i = 0; i < MOST_SUGGESTIONS; i++)
        free(suggestions->best[i].name);
}
