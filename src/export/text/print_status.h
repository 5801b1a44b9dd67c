// The text of `kymo status`: a heading, and each group of threads with its stack.
#pragma once
#include <stdio.h>

#include "analysis/status/groups.h"

// Unless `all` is set, it leaves out the middle of deep stacks, and groups beyond the first dozens.
void print_status(FILE *out, const snapshot_vec *nodes, const status_group_vec *groups, bool all);
// Sentences about nodes that have no snapshot, or an old one.
text_vec status_notes(const snapshot_vec *nodes);
