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
    uint16_t taken; // a bit for each of its bytes that a jump is written over
    uint64_t hole;
};

struct layout {
    const struct body *body;
    VEC(struct placement) steps;
    id_vec moves; // in the order made, so that an attempt can be undone
    bool hole_in_code;
    uint32_t stuck_at; // after a failure
};

// Reuses the layout's memory. False if there is no room for all wishes.
bool layout_find(struct layout *layout, const struct body *body, const struct wishes *wishes);
void layout_free(struct layout *layout);

bool layout_is_door(const struct layout *layout, uint32_t index);
// Whether a branch that stays in place gets a new target.
bool layout_redirects(const struct layout *layout, uint32_t index);
// Whether doors and redirections can be undone in any order while the function runs.
bool layout_is_reversible(const struct layout *layout);
