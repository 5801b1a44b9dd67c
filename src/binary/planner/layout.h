// Decides which instructions move into a function's trampoline, and how control gets there.
//
// A moved instruction that the code left in place can still reach is a *springboard*: a jump to its
// copy is written over it. That takes LONG_JUMP_BYTES of moved instructions or padding, or else a
// short jump to an *island*: free bytes nearby that hold the long jump. Moving one more instruction
// never makes a springboard of another and never takes room from one, so springboards can be given
// room one after the other.
#pragma once
#include "arch/patching.h"
#include "binary/planner/probe_requests.h"

struct insn_layout {
    bool moved;
    bool has_stub;       // it stays, and its displacement is pointed at its probes
    bool has_short_jump; // // a springboard that needs an island
    bool has_entry_probes;
    uint16_t overwritten; // a bit for each of its bytes that a jump is written over
    uint64_t island;
};

struct layout {
    // Asked when the function has no island for the springboard at that address. Gives 0 if it has
    // none either.
    uint64_t (*borrow_island)(void *context, uint64_t springboard);
    void *context;
    const struct body *body;
    VEC(struct insn_layout) insns;
    id_vec moves;      // in the order made, so that an attempt can be undone
    uint32_t stuck_at; // // after a failure, the instruction that had no room
};

// Reuses the layout's memory. False if there is no room for all requests.
bool layout_find(struct layout *layout, const struct body *body,
                 const struct probe_requests *requests);
void layout_free(struct layout *layout);

// Sets an island aside, within reach of a springboard that may be a neighbour's. 0 if there is
// none.
uint64_t layout_find_island(struct layout *layout, uint64_t springboard);

// Whether trampolines and redirected branches go straight to its copy.
bool layout_goes_to_copy(const struct layout *layout, uint32_t index);
bool layout_is_springboard(const struct layout *layout, uint32_t index);
// Whether a branch that stays in place gets a new target.
bool layout_redirects(const struct layout *layout, uint32_t index);
