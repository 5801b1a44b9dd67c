// Finds the same function in two runs where its name alone is not enough.
#pragma once
#include "analysis/summaries/profile.h"

// A profile that is shown under other names for its functions.
struct renamed_profile {
    struct profile profile;
    struct known_function *functions;
    struct strings names;
};

// Functions that share a name are told apart by their lines, which move between builds. This gives
// each of them in `old` the name of its counterpart in `new`, or else one that `new` does not have.
void match_function_names(struct renamed_profile *renamed, const struct profile *old,
                          const struct profile *new);
void renamed_profile_free(struct renamed_profile *renamed);
