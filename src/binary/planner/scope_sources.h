// Adds to a probe table what takes DWARF: the labels of loops, and the lines of what is counted.
#pragma once
#include "binary/planner/probe_table.h"
#include "binary/symbols/source_map.h"

// `sources` may be NULL.
void scopes_label_loops(struct probe_table *probe_table, struct source_map *sources);
void scopes_list_lines(struct probe_table *probe_table, struct source_map *sources);
