// Where in a function probes should go, before anything is known about room for them.
#pragma once
#include "binary/body.h"
#include "binary/catalogue.h"

// In the order in which they run.
enum probe_spot {
    SPOT_OUTER, // before the instruction, but the function's own branches to it pass by
    SPOT_BEFORE,
    SPOT_TAKEN, // when it branches
    SPOT_AFTER, // when it goes on
};

struct wish {
    uint32_t step, order;
    uint32_t region; // counted from 1; 0 is the function itself
    uint8_t spot, role;
    uint16_t sp_offset;
    bool is_optional; // dropped, with the rest of its region, if there is no room
    const char *callee_symbol;
    uint64_t callee_address;
};

// A loop or a block.
struct region {
    enum subject_kind kind;
    uint64_t address;
    uint32_t first_span, span_count;
    bool dropped;
};

struct wishes {
    VEC(struct wish) probes;
    VEC(struct region) regions;
    VEC(struct span) spans;
    uint32_t entry; // the step where calls arrive, past a landing mark
    number_vec
        bare_returns; // addresses of returns that a jump table leads to, and that have no probe
    bool hooked;
};

void wishes_begin(struct wishes *wishes, const struct body *body, bool hooked);
void wishes_add(struct wishes *wishes, struct wish wish);
void wishes_free(struct wishes *wishes);

// With `at_first_call`, the entry's probe rides on the first call. False if it cannot.
bool wishes_add_entry(struct wishes *wishes, const struct body *body, enum probe_role role,
                      bool at_first_call);
void wishes_add_exits(struct wishes *wishes, const struct body *body);
// Unless `wanted` is empty, only for those that hold one of its addresses.
void wishes_add_blocks(struct wishes *wishes, const struct body *body, const struct bitmap *wanted);
void wishes_add_loops(struct wishes *wishes, const struct body *body);

// For a return that has no room: probes the ways that lead to it instead. False if it is no such
// case.
bool wishes_precede_return(struct wishes *wishes, const struct body *body, uint32_t index);

// Drops the optional probe nearest to a step, with its region. False if there is none.
bool wishes_drop_near(struct wishes *wishes, uint32_t step);
// By step and spot.
void wishes_sort(struct wishes *wishes);

static inline bool step_can_move(const struct step *step)
{
    return !step->fixed && !step->is_spare && !instruction_is_call(&step->code);
}

// Whether its four-byte distance can be pointed at a stub, with the instruction staying in place.
static inline bool step_can_redirect(const struct step *step)
{
    enum flow flow = step->code.flow;
    bool plain_indirect_call = flow == FLOW_INDIRECT_CALL && step->code.length == 6;
    return !step->fixed && step->code.distance_bytes == 4 &&
           (flow == FLOW_CALL || flow == FLOW_BRANCH || flow == FLOW_JUMP || plain_indirect_call);
}
