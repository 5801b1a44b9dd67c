// Sums the tallies of one kind across processes and captures, and says where in the code they are.
#pragma once
#include "analysis/profile.h"

struct tally_row {
    uint32_t scope, function;
    const char *name, *subject;
    uint64_t number;
    const char *site;  // the innermost frame of the program's own code, with its line
    const char *stack; // outermost first, joined by semicolons
    uint64_t values[TALLY_VALUES];
};

struct tally_rows {
    VEC(struct tally_row) rows;
    struct strings texts;
};

// Rows differ in all but their values; in their number only where they have no subject.
// `greatest` has a bit for each value of which the largest counts instead of the sum.
void tally_rows_sum(struct tally_rows *sums, const struct profile *profile, enum tally_kind kind,
                    unsigned greatest);
void tally_rows_free(struct tally_rows *sums);
