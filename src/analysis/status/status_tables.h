// The tables of `kymo status`. Both are in the order of the groups.
#pragma once
#include "analysis/status/groups.h"
#include "analysis/table.h"

// A row for each thread.
void status_table(struct table *table, const status_group_vec *groups);
// A row for each group: who, threads, state, call, since_ns, waits_for, site and stack.
void status_group_table(struct table *table, const status_group_vec *groups, bool names_hosts);
