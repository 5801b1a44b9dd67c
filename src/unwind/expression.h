// The DWARF expressions found in unwind rules: signal frames, PLT stubs and realigned stacks.
#pragma once
#include "unwind/target.h"

// `first`, unless NULL, is pushed before the code runs.
MUST_USE bool expression_evaluate(struct bytes code, struct unwind_target *target,
                                  const struct registers *registers, const uint64_t *first,
                                  uint64_t *result);
