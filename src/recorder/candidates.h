// The functions or lines that causal experiments can speed up, and which to try next.
#pragma once
#include "binary/code_search.h"
#include "recorder/state.h"

// A lower one is only tried if there is none of a higher.
enum candidate_tier { TIER_OWN_CODE, TIER_SYSTEM_LIBRARY, TIER_OUT_OF_SCOPE };

struct candidate_place {
    uint32_t item; // its first in the catalog, which has its figures
    number_vec homes;
    span_vec ranges;
    size_t homes_searched;
    uint64_t known_ns; // 0 if an earlier run has found it
    uint64_t inherited_ns, last_stack;
    uint64_t callee, callee_lead_ns; // the place below it, and by how much more often than others
};

struct searched_module {
    uint64_t path;
    struct code_search search;
};

struct candidates {
    struct recorder *recorder;
    VEC(struct candidate_place) places;
    struct map by_name, by_frame, homes;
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

// The one whose place in the ranking is least certain, with its ranges. NULL if there is none. It
// moves at the next update.
struct candidate_place *candidates_choose(struct candidates *candidates);
void candidates_score(struct candidates *candidates, uint32_t item, double gain, double speedup);
void candidates_free(struct candidates *candidates);
