// A plan being put together. Threads draft runs of functions apart, as if each run's code lay at
// address 0, and the drafts are then joined.
#pragma once
#include "binary/catalogue.h"
#include "wire/plan.h"

struct plan_draft {
    struct buffer code;
    id_vec fixups;      // distances from the code into the module
    id_vec slot_fixups; // distances to the slots, as if those lay at the code's start
    VEC(struct plan_site) sites;
    VEC(struct plan_place) places;
    VEC(struct plan_hook) hooks;
    VEC(struct plan_probe) probes;
    VEC(struct plan_unit) units;
    struct catalogue catalogue;
};

// An empty plan, with its slots.
void plan_draft_begin(struct plan_draft *whole);
void plan_draft_append(struct plan_draft *whole, const struct plan_draft *part);
// The caller frees the plan. Its code address is 0.
struct plan *plan_draft_finish(const struct plan_draft *whole);
void plan_draft_free(struct plan_draft *draft);

void plan_move_code(struct plan *plan, uint64_t code_address);
