// One function's instructions, with all the ways that control reaches each.
#pragma once
#include "binary/decode.h"
#include "binary/survey.h"

#define NO_STEP UINT32_MAX
#define FRAME_UNKNOWN 0
#define FRAME_EMPTY 8            // only the return address
#define FRAME_DYNAMIC UINT32_MAX // not counted from the stack pointer

struct step {
    struct instruction code;
    const uint8_t *bytes;
    uint32_t frame_bytes;
    uint32_t target;       // the step that it branches to, or NO_STEP
    uint32_t first_branch; // of those that lead here; they are chained by `next_branch`
    uint32_t next_branch;
    uint64_t table; // that an indirect jump goes through, if that is known
    bool reachable;
    bool pinned;      // control arrives in a way that cannot be redirected
    bool is_waypoint; // control must pass its address, even if it moves
    bool fixed;       // its bytes must stay
    bool is_spare;    // padding that never runs
    bool is_outside;  // padding beside the function
};

struct body {
    const struct survey *survey;
    uint32_t range;
    VEC(struct step) steps; // by address
    uint32_t entry;
    id_vec work;
};

// Reuses the body's memory. The padding before a function is its neighbour's, unless that stays
// unpatched.
void body_read(struct body *body, const struct survey *survey, uint32_t range,
               bool takes_padding_before);
void body_free(struct body *body);

// The step that begins at `address`, or NO_STEP.
uint32_t body_step_at(const struct body *body, uint64_t address);
bool body_holds(const struct body *body, uint64_t address);

// The step whose bytes directly follow, or NO_STEP.
static inline uint32_t body_adjacent(const struct body *body, uint32_t index)
{
    const struct step *step = &body->steps.items[index];
    return index + 1 < body->steps.count && step[1].code.address == instruction_end(&step->code)
               ? index + 1
               : NO_STEP;
}

// A call leaves the frame as it was, so one that is followed by another frame never returns.
static inline bool step_runs_into_next(const struct step *step)
{
    return instruction_goes_on(&step->code) &&
           (!instruction_is_call(&step->code) || step[1].frame_bytes != FRAME_EMPTY ||
            step->frame_bytes <= FRAME_EMPTY);
}

// Whether the step before runs on into this one.
static inline bool body_falls_into(const struct body *body, uint32_t index)
{
    const struct step *step = &body->steps.items[index];
    return index && body_adjacent(body, index - 1) == index && step_runs_into_next(step - 1) &&
           !step[-1].is_spare && !step->is_spare;
}
