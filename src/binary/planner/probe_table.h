// What the probes of a plan stand for. Caches and rewritten files hold it in encoded form, so a
// change to these structures needs a new NOTE_PROBE_TABLE type.
#pragma once
#include "base/buffer.h"

enum probe_role {
    PROBE_ENTER,
    PROBE_EXIT,
    PROBE_TAIL_EXIT,
    PROBE_JUMP,    // a tail exit if its target lies outside the function
    PROBE_UNWOUND, // control comes back after an exception or a longjmp
    PROBE_COUNT,
    PROBE_ROLES,
};

// Texts are offsets into `text`, where 0 is the empty string.
struct probe_meaning {
    uint32_t scope;
    uint32_t callee; // of a tail exit: a symbol, or a name made from an address
    uint16_t sp_offset;
    uint16_t role;
};

enum scope_kind { SCOPE_FUNCTION, SCOPE_LOOP, SCOPE_BLOCK };

// // What a probe enters, leaves or counts. Loops and blocks follow their function.
struct probe_scope {
    uint64_t address; // a function's entry, or the branch that repeats a loop
    uint32_t name;    // a function's symbol, or a loop's label
    uint32_t function, unit;
    uint32_t first_extent, extent_count;
    uint32_t kind;
};

struct extent {
    uint64_t start, end;
};

// A source line that a counted function or block has code of.
struct covered_line {
    uint32_t scope, file, line;
};

struct probe_table {
    struct {
        uint32_t functions_found, functions_patched;
        uint32_t regions_dropped; // loops and blocks that had no room for a probe
    } counts;
    VEC(struct probe_meaning) probes;
    VEC(struct probe_scope) scopes;
    VEC(struct extent) extents;
    VEC(struct covered_line) lines;
    struct buffer text;
};

uint32_t probe_table_add_text(struct probe_table *probe_table, const char *text);
const char *probe_table_text(const struct probe_table *probe_table, uint32_t offset);
bool probe_table_scope_holds(const struct probe_table *probe_table, const struct probe_scope *scope,
                             uint64_t address);

// Adds `part`, whose units come after `first_unit` others.
void probe_table_append(struct probe_table *probe_table, const struct probe_table *part,
                        uint32_t first_unit);

void probe_table_encode(const struct probe_table *probe_table, struct buffer *out);
// Checks every reference.
MUST_USE bool probe_table_decode(struct probe_table *probe_table, struct cursor *in);
void probe_table_free(struct probe_table *probe_table);
