// Tells whether a stack holds the code that the present experiment speeds up.
#pragma once
#include "agent/sampling/stack.h"
#include "wire/causal.h"

// Counts it in the page if so.
bool selection_holds(struct causal_page *page, struct walked_stack stack);
