// The functions or lines that causal experiments can speed up, and which to try next.
#pragma once
#include "binary/planner/planner.h"
#include "binary/symbols/code_search.h"
#include "recorder/core/sink.h"

// Candidates of a later tier are only tried if there is none of an earlier one.
enum candidate_tier { TIER_OWN_CODE, TIER_SYSTEM_LIBRARY, TIER_OUT_OF_SCOPE };

struct candidate_place {
    uint32_t item;    // its first in the catalog, which has its figures
    number_vec sites; // an address in each function that has a copy of its code
    extent_vec ranges;
    size_t sites_searched; // for `ranges`
    size_t priority;       // by --try-first; 0 is none
    uint64_t known_ns;     // 0 if an earlier run has found it
    uint64_t inherited_ns, last_stack;
    uint64_t callee, callee_lead_ns; // the place below it, and by how much more often than others
};

struct searched_module {
    uint64_t path;
    struct code_search search;
};

struct candidates {
    struct sink *out;
    struct control *control;
    const struct selection *selection;
    VEC(struct candidate_place) places;
    struct map by_name, by_frame, sites, python_modules;
    struct map fresh_ns;     // by stack
    uint64_t stacks, caller; // of the stack being read
    VEC(struct searched_module *) modules;
    double noise_sum; // of squared differences between neighbouring baselines
    uint64_t noise_count;
};

void candidates_take_stack(struct candidates *candidates, uint32_t stack, uint64_t ns);
// Takes in the stacks that have their names by now.
void candidates_update(struct candidates *candidates);
// Takes over what an earlier run has found and tried.
void candidates_inherit(struct candidates *candidates, const struct catalog *earlier);

// The candidate whose rank is least certain, with its ranges, or NULL. The pointer holds until the
// next update.
struct candidate_place *candidates_choose(struct candidates *candidates);
void candidates_score(struct candidates *candidates, uint32_t item, double gain, double speedup);
void candidates_free(struct candidates *candidates);
