// What the two halves of the unwinder share: unwind.c and caller_search.c.
#pragma once
#include "unwind/unwind.h"

#define MAX_FRAME_BYTES MIB // a frame pointer further away than this is junk

enum step { STEP_CALLER, STEP_INTERRUPTED, STEP_OUTERMOST, STEP_FAILED, STEP_NO_RULES };

struct walk {
    struct unwind_target *target;
    uint64_t *addresses;
    size_t capacity;
    struct unwound result;
    unsigned trials; // return addresses that a search has tried
};

// Goes on for as long as there are rules and room, and gives the last step.
enum step follow_rules(struct walk *walk, struct registers *registers, enum step step);

// For a walk whose last frame has no rules. `frame` is its frame pointer's value, or 0, and
// `follows_chain` says that a frame pointer has led to it. On true, the walk is finished.
bool finish_by_search(struct walk *walk, uint64_t sp, uint64_t frame, bool follows_chain);

static inline bool may_be_frame(uint64_t frame, uint64_t above)
{
    return frame >= above && frame - above <= MAX_FRAME_BYTES && frame % 8 == 0;
}
