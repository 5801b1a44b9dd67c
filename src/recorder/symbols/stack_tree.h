// The stacks of the catalog, as a tree with a bound; see bare/bounds.h. Beyond it, a rare stack
// keeps its busy outer frames and its innermost ones, with RARE_PATHS in the place of the others.
// Those go to recorder/core/hidden_callers.h, so that no function loses any of its total time.
#pragma once
#include "recorder/core/sink.h"

// As a weight: the stack is kept whole. It is for those whose number has another bound.
#define STACK_WHOLE UINT64_MAX

struct frames;

struct stack_tree *stack_tree_new(struct sink *out, struct frames *frames);
void stack_tree_free(struct stack_tree *tree);

// `locations` are outermost first. `weight_ns` is the time that has just been spent there.
uint32_t stack_tree_add(struct stack_tree *tree, const id_vec *locations, uint64_t weight_ns);
