// Makes the plan that hooks and probes one module.
#pragma once
#include "binary/planner/probe_table.h"
#include "binary/planner/selection.h"
#include "wire/plan.h"

struct hook_request {
    const char *name;
    bool replace; // otherwise it is only located
    bool reports; // the hook records each call, so the function gets no probes
    bool is_optional, may_be_hidden;
};

// What became of one function, for listings.
struct function_outcome {
    const char *symbol; // "" if it has none
    uint64_t address, bytes;
    const char *reason; // why it has no probes, or NULL
    bool chosen;
};

struct plan_request {
    struct target_module module;
    const struct selection *selection;
    const struct hook_request *hooks;
    size_t hook_count;
    bool spares_breakpoints; // in unoptimized code, keep the beginning of each line runnable
    bool may_be_empty;       // there is a plan even if it has nothing to do
    // Called for each function, in the order of their addresses. May be NULL.
    void (*take_outcome)(void *context, const struct function_outcome *outcome);
    void *context;
};

struct module_plan {
    struct plan *plan; // NULL if there is nothing to do
    struct probe_table probe_table;
};

// Why the whole module cannot be probed, or NULL.
const char *planner_refusal(const struct elf_image *image);
bool planner_probes(const struct plan_request *request);

void planner_plan(const struct plan_request *request, struct module_plan *result);
void module_plan_free(struct module_plan *plan);
