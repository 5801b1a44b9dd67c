#include "binary/symbols/die_scopes.h"

#include <dwarf.h>

#include "bare/text.h"

const char *die_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

bool tag_is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

bool tag_may_hold_functions(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_lexical_block || tag_is_class(tag);
}

Dwarf_Die die_declaration(Dwarf_Die die)
{
    Dwarf_Attribute link;
    for (int steps = 0;
         steps < DIE_MAX_NESTING && (dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
                                     dwarf_attr(&die, DW_AT_specification, &link));
         steps++) {
        Dwarf_Die next;
        if (!dwarf_formref_die(&link, &next))
            break;
        die = next;
    }
    return die;
}

static void index_parents(struct die_scopes *scopes, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    for (int status = dwarf_child(parent, &die); status == 0 && depth < DIE_MAX_NESTING;
         status = dwarf_siblingof(&die, &die)) {
        if (!tag_may_hold_functions(dwarf_tag(&die)))
            continue;
        if (depth)
            map_put(&scopes->parents, (uintptr_t)die.addr, (uintptr_t)parent->addr);
        index_parents(scopes, &die, depth + 1);
    }
}

bool die_ascend(struct die_scopes *scopes, Dwarf_Die *die)
{
    Dwarf_Die declaration = die_declaration(*die), top;
    if (!map_get(&scopes->walked_units, (uintptr_t)declaration.cu) &&
        dwarf_diecu(&declaration, &top, NULL, NULL)) {
        map_put(&scopes->walked_units, (uintptr_t)declaration.cu, 1);
        index_parents(scopes, &top, 0);
    }
    void *parent = (void *)map_get(&scopes->parents, (uintptr_t)declaration.addr);
    return parent && dwarf_die_addr_die(dwarf_cu_getdwarf(declaration.cu), parent, die);
}

const char *die_qualified_name(struct die_scopes *scopes, Dwarf_Die die, const char *own_name)
{
    SCOPED_MEMORY char *name = text_copy(own_name);
    for (int depth = 0; depth < DIE_MAX_NESTING && die_ascend(scopes, &die); depth++) {
        int tag = dwarf_tag(&die);
        const char *scope = die_text(&die, DW_AT_name);
        if (tag == DW_TAG_lexical_block)
            continue;
        char *longer = text_format("%s::%s",
                                   scope                            ? scope
                                   : tag == DW_TAG_namespace        ? "(anonymous namespace)"
                                   : text_after(name, "operator()") ? "{lambda}"
                                                                    : "{unnamed type}",
                                   name);
        free(name);
        name = longer;
    }
    return strings_text(&scopes->names, strings_add(&scopes->names, name));
}

// The partial units that dwz makes state no language, and only C++ needs scopes to be looked for.
bool die_may_be_cplusplus(Dwarf_Die *die)
{
    Dwarf_Die declaration = die_declaration(*die), top;
    int language = dwarf_diecu(&declaration, &top, NULL, NULL) ? dwarf_srclang(&top) : -1;
    return language < 0 || language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

void die_scopes_free(struct die_scopes *scopes)
{
    map_free(&scopes->parents);
    map_free(&scopes->walked_units);
    strings_free(&scopes->names);
}
