// Sums an amount over stacks by the user's own code, to name the function that has most of it.
#pragma once
#include "analysis/summaries/attribution.h"

// What one fault brings in at the least, on any processor.
#define SMALL_PAGE_BYTES (4 * KIB)

// Only `profile` needs to be set.
struct place_sums {
    const struct profile *profile;
    VEC(struct place_sum {
        struct user_place place;
        uint32_t caller;
        int64_t amount;
    })
    sums;
    struct map index;
    int64_t total;
};

// Amounts may be negative, as when memory moves from one stack to another.
void place_sums_add(struct place_sums *sums, const struct profile_part *part, uint64_t stack,
                    int64_t amount);
// The function with most, and all of its amount. The line and the caller are those with most in it.
struct place_sum place_sums_leader(const struct place_sums *sums);
void place_sums_free(struct place_sums *sums);

// Such as "store (cache.c:40), called from main". The caller frees it.
char *place_sum_text(const struct profile *profile, const struct place_sum *sum);
