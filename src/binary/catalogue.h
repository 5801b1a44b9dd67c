// What the probes of a plan stand for. Caches and rewritten files hold it in encoded form, so a
// change to these structures needs a new NOTE_CATALOGUE type.
#pragma once
#include "base/buffer.h"

enum probe_role {
    PROBE_ENTER,
    PROBE_EXIT,
    PROBE_TAIL_EXIT,
    PROBE_JUMP, // a tail exit if its target lies outside the function
    PROBE_UNWOUND,
    PROBE_COUNT,
    PROBE_ROLES,
};

// Texts are offsets into `text`, where 0 is the empty string.
struct probe_meaning {
    uint32_t subject;
    uint32_t callee; // of a tail exit: a symbol, or a name made from an address
    uint16_t sp_offset;
    uint16_t role;
};

enum subject_kind { SUBJECT_FUNCTION, SUBJECT_LOOP, SUBJECT_BLOCK };

// Loops and blocks follow their function.
struct subject {
    uint64_t address; // a function's entry, or the branch that repeats a loop
    uint32_t name;    // a function's symbol, or a loop's label
    uint32_t function, unit;
    uint32_t first_span, span_count;
    uint32_t kind;
};

struct span {
    uint64_t start, end;
};

// A source line that a counted function or block has code of.
struct covered_line {
    uint32_t subject, file, line;
};

struct catalogue {
    struct {
        uint32_t functions_found, functions_patched;
        uint32_t regions_dropped; // loops and blocks that had no room for a probe
    } counts;
    VEC(struct probe_meaning) probes;
    VEC(struct subject) subjects;
    VEC(struct span) spans;
    VEC(struct covered_line) lines;
    struct buffer text;
};

uint32_t catalogue_add_text(struct catalogue *catalogue, const char *text);
const char *catalogue_text(const struct catalogue *catalogue, uint32_t offset);
bool catalogue_subject_holds(const struct catalogue *catalogue, const struct subject *subject,
                             uint64_t address);

// Adds `part`, whose units come after `first_unit` others.
void catalogue_append(struct catalogue *catalogue, const struct catalogue *part,
                      uint32_t first_unit);

void catalogue_encode(const struct catalogue *catalogue, struct buffer *out);
// Checks every reference.
MUST_USE bool catalogue_decode(struct catalogue *catalogue, struct cursor *in);
void catalogue_free(struct catalogue *catalogue);
