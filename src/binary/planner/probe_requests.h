// Where in a function probes should go, before anything is known about room for them.
#pragma once
#include "binary/planner/body.h"
#include "binary/planner/probe_table.h"

// In the order in which they run.
enum probe_position {
    AT_OUTSIDE_ENTRY, // before the instruction, but the function's own branches to it pass by
    AT_BEFORE,
    AT_TAKEN, // when it branches
    AT_AFTER, // when it goes on
};

struct probe_request {
    uint32_t insn;
    uint32_t sequence; // among the probes at one position
    uint32_t region;   // counted from 1; 0 is the function itself
    uint8_t position, role;
    uint16_t sp_offset;
    bool is_optional; // dropped, with the rest of its region, if there is no room
    const char *callee_symbol;
    uint64_t callee_address;
};

// A loop or a block.
struct region {
    enum scope_kind kind;
    uint64_t address;
    uint32_t first_extent, extent_count;
    bool dropped;
};

struct probe_requests {
    VEC(struct probe_request) probes;
    VEC(struct region) regions;
    VEC(struct extent) extents;
    uint32_t entry;          // where calls arrive, past a target marker
    number_vec bare_returns; // those without a probe that a jump table leads to, by address
    bool hooked;
};

void probe_requests_begin(struct probe_requests *requests, const struct body *body, bool hooked);
void probe_requests_add(struct probe_requests *requests, struct probe_request request);
void probe_requests_free(struct probe_requests *requests);

// With `at_first_call`, the entry's probe goes on the first call. False if it cannot.
bool probe_requests_add_entry(struct probe_requests *requests, const struct body *body,
                              enum probe_role role, bool at_first_call);
void probe_requests_add_exits(struct probe_requests *requests, const struct body *body);
// Unless `wanted` is empty, only for the blocks that hold one of its addresses.
void probe_requests_add_blocks(struct probe_requests *requests, const struct body *body,
                               const struct bitmap *wanted);
void probe_requests_add_loops(struct probe_requests *requests, const struct body *body);

// For a return that has no room for a probe: probes the edges that lead to it instead. False if the
// instruction is no such return.
bool probe_requests_precede_return(struct probe_requests *requests, const struct body *body,
                                   uint32_t index);

// Drops the optional probe nearest to an instruction, with its region. False if there is none.
bool probe_requests_drop_near(struct probe_requests *requests, uint32_t insn);
// By instruction and position.
void probe_requests_sort(struct probe_requests *requests);

static inline bool insn_can_move(const struct insn *insn)
{
    return !insn->immovable && !insn->is_dead_padding && !instruction_is_call(&insn->code);
}

// Whether it can be pointed at a stub, and stay in place.
static inline bool insn_can_redirect(const struct insn *insn)
{
    return !insn->immovable && insn->code.can_redirect;
}
