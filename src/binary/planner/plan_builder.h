// A plan being put together. Each thread builds that of a batch of functions, as if its code lay at
// address 0, and the builders are then joined.
#pragma once
#include "binary/planner/probe_table.h"
#include "wire/plan.h"

#define TRAMPOLINE_ALIGNMENT 16 // as compilers align functions

struct plan_builder {
    struct buffer code;
    id_vec fixups;      // displacements from the code into the module
    id_vec slot_fixups; // displacements to the slots, as if those lay at the code's start
    VEC(struct plan_site) sites;
    VEC(struct plan_place) places;
    VEC(struct plan_hook) hooks;
    VEC(struct plan_probe) probes;
    VEC(struct plan_unit) units;
    struct probe_table probe_table;
};

// An empty plan, with its slots.
void plan_builder_begin(struct plan_builder *whole);
void plan_builder_append(struct plan_builder *whole, const struct plan_builder *part);
// The caller frees the plan. Its code address is 0.
struct plan *plan_builder_finish(const struct plan_builder *whole);
void plan_builder_free(struct plan_builder *builder);

void plan_move_code(struct plan *plan, uint64_t code_address);
