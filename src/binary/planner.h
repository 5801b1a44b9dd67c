// Makes the plan that hooks and probes one module.
#pragma once
#include "binary/catalogue.h"
#include "binary/selection.h"
#include "wire/plan.h"

struct hook_request {
    const char *name;
    bool replace; // otherwise it is only located
    bool reports; // so it gets no probes
};

struct verdict {
    const char *symbol; // "" if it has none
    uint64_t address, bytes;
    const char *reason; // why it has no probes, or NULL
    bool chosen;
};

struct plan_order {
    struct candidate module;
    const struct selection *selection;
    const struct hook_request *hooks;
    size_t hook_count;
    bool spares_breakpoints; // in unoptimized code, keep the beginning of each line runnable
    bool may_be_empty;       // there is a plan even if it has nothing to do
    // Called for each function, in the order of their addresses. May be NULL.
    void (*take_verdict)(void *context, const struct verdict *verdict);
    void *context;
};

struct module_plan {
    struct plan *plan; // NULL if there is nothing to do
    struct catalogue catalogue;
};

// Why the whole module cannot be probed, or NULL.
const char *planner_objection(const struct elf_image *image);
bool planner_probes(const struct plan_order *order);

void planner_plan(const struct plan_order *order, struct module_plan *result);
void module_plan_free(struct module_plan *plan);
