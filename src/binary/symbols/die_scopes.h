// The namespaces, classes and functions that a DWARF entry (DIE) is declared in. DWARF has no link
// from a DIE to its parent, so a unit is walked once when one is first needed.
#pragma once
#include <elfutils/libdw.h>

#include "base/string_table.h"

#define DIE_MAX_NESTING 200 // only a damaged file goes deeper

// The keys are places in memory, which unlike offsets are unique across files.
struct die_scopes {
    struct map parents, walked_units;
    struct strings names;
};

void die_scopes_free(struct die_scopes *scopes);

bool tag_is_class(int tag);
bool tag_may_hold_functions(int tag);
// NULL if neither it nor its declaration has the attribute.
const char *die_text(Dwarf_Die *die, unsigned name);
bool die_may_be_cplusplus(Dwarf_Die *die);

// The DIE that stands where the function is declared, among its namespaces and classes.
Dwarf_Die die_declaration(Dwarf_Die die);
// Moves `die` to the scope that it is declared in. False at the top.
bool die_ascend(struct die_scopes *scopes, Dwarf_Die *die);
// For C++ functions that are local to their file, since GCC gives those no linkage name.
const char *die_qualified_name(struct die_scopes *scopes, Dwarf_Die die, const char *own_name);
