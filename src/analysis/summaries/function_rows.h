// Sums the call tree and the samples by function.
#pragma once
#include "analysis/summaries/call_tree.h"

struct function_row {
    uint32_t scope, function;
    uint32_t open_count; // how often it is on the path being walked
    uint64_t last_stack; // so that a stack counts once, however often the function is on it
    struct call_figures figures;
};

typedef VEC(struct function_row) function_row_vec;

// In no order. They are summed once.
const function_row_vec *profile_function_rows(const struct profile *profile);
// The same for any tree. The caller frees them.
function_row_vec function_rows_sum(const struct call_tree *tree);
