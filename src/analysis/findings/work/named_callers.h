// Gives the body of an OpenMP region a name that the user knows: that of the function which began
// it. A stripped body has no name, and others have only the compiler's. The workers' stacks do not
// have that function, but the main thread's does.
#pragma once
#include "analysis/summaries/attribution.h"

struct named_callers {
    const struct profile *profile;
    struct map index; // by function: 1 + the index of its nearest named caller's place
    VEC(struct user_place) places;
};

void named_callers_learn(struct named_callers *callers, const struct profile *profile);
void named_callers_free(struct named_callers *callers);

// Puts the caller of `body` into the place, if its function has no name. False if none is known.
bool named_callers_apply(const struct named_callers *callers, uint32_t body,
                         struct user_place *place);
