// The parts of the rule for GPUs that look at how copies were made.
#pragma once
#include "analysis/findings/evidence.h"

// Gives the cost of what it has reported, or 0.
uint64_t check_pageable_copies(struct evidence *evidence);
void check_synchronous_copies(struct evidence *evidence);
