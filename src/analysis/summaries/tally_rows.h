// Sums the tallies of one kind across processes and captures, and says where in the code they are.
#pragma once
#include "analysis/summaries/profile.h"

struct stack_text {
    const char *site;  // the innermost frame of the program's own code, with its line
    const char *stack; // outermost first, joined by semicolons
    uint32_t function; // these three of the site
    const char *file;
    uint64_t line;
};

// Equal texts have the same address. Only `profile` needs to be set.
struct stack_texts {
    const struct profile *profile;
    struct strings strings;
    struct map index;
    VEC(struct stack_text) known;
};

struct stack_text stack_texts_find(struct stack_texts *texts, const struct profile_part *part,
                                   uint64_t stack);
void stack_texts_free(struct stack_texts *texts);

struct tally_row {
    uint32_t scope, function;
    const char *name, *subject;
    uint64_t number;
    struct stack_text text;
    uint64_t values[TALLY_VALUES];
};

struct tally_rows {
    VEC(struct tally_row) rows;
    struct stack_texts texts;
};

// Rows differ in all but their values; in their number only where they have no subject.
// `greatest` has a bit for each value of which the largest counts instead of the sum.
void tally_rows_sum(struct tally_rows *sums, const struct profile *profile, enum tally_kind kind,
                    unsigned greatest);
void tally_rows_free(struct tally_rows *sums);
