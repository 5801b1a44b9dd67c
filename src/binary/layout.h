// Decides which instructions move into a function's trampoline, and how control gets there.
//
// A moved instruction that code left in place can still reach is a *door*: a jump to its copy is
// written over it. That takes five bytes of moved instructions or padding, or else two bytes and
// a *hole* nearby for the long jump. Moving one more instruction never makes a door of another and
// never takes room from one, so doors can be settled one after the other.
#pragma once
#include "binary/wishes.h"

#define LONG_JUMP_BYTES 5u
#define SHORT_JUMP_BYTES 2u

struct placement {
    bool moved;
    bool has_stub;  // it stays, and its distance is pointed at its probes
    bool is_narrow; // a door with a short jump
    bool has_outer_probes;
    uint16_t taken; // a bit for each of its bytes that a jump is written over
    uint64_t hole;
};

struct layout {
    // Asked when the function has no hole for the door at that address. Gives 0 if it has none
    // either.
    uint64_t (*borrow_hole)(void *context, uint64_t door);
    void *context;
    const struct body *body;
    VEC(struct placement) steps;
    id_vec moves;      // in the order made, so that an attempt can be undone
    uint32_t stuck_at; // after a failure
};

// Reuses the layout's memory. False if there is no room for all wishes.
bool layout_find(struct layout *layout, const struct body *body, const struct wishes *wishes);
void layout_free(struct layout *layout);

// Sets a hole aside, within reach of a door that may be a neighbour's. 0 if there is none.
uint64_t layout_find_hole(struct layout *layout, uint64_t door);

// Whether trampolines and redirected branches go straight to its copy.
bool layout_goes_to_copy(const struct layout *layout, uint32_t index);
bool layout_is_door(const struct layout *layout, uint32_t index);
// Whether a branch that stays in place gets a new target.
bool layout_redirects(const struct layout *layout, uint32_t index);
