// Call trees with timemory's statistics.
#pragma once
#include <stdio.h>

#include "analysis/summaries/call_tree.h"
#include "omnitrace/analysis/run.h"
#include "omnitrace/settings/components.h"

struct omni_stats {
    double sum, min, max, squares, self;
};

// What timemory shows of a node beside its statistics.
struct omni_row {
    uint32_t label, thread, depth;
};

// kymo's call tree, with timemory's statistics beside each node. A row is a node's index. The tree
// is filled from Omnitrace's regions, since windows and stops decide for each call whether it
// counts, and its nodes are told apart by label and thread instead of by function.
struct omni_tree {
    struct call_tree calls; // of its figures, only `calls` is used
    struct map keys;        // by label and thread: what stands for the function in `calls`
    uint32_t key_count;
    VEC(struct omni_row) rows;
    size_t width; // statistics for each row
    VEC(struct omni_stats) stats;
    const struct omni_group *group;
};

struct omni_profile {
    const struct omni_run *run;
    struct strings labels;
    series_vec series[COMPONENT_SOURCES];
    struct omni_tree *trees[COMPONENT_SOURCES]; // for each group, with all threads apart
};

// What one file holds: a component, in some groups.
struct omni_report {
    const struct omni_profile *profile;
    const struct component *component;
    const struct series *series;
    size_t series_count;
    VEC(struct omni_tree) trees; // with just these series, in the unit that is shown
    struct unit unit;
};

void omni_profile_make(struct omni_profile *profile, const struct omni_run *run);
void omni_profile_free(struct omni_profile *profile);

// Shapes the rows as the settings say. False if there are none. Free it either way.
bool omni_report_make(struct omni_report *report, const struct omni_profile *profile,
                      const struct component *component, uint32_t group);
void omni_report_free(struct omni_report *report);

// Finds or adds the row. With `is_unique`, it is always added.
uint32_t omni_tree_child(struct omni_tree *tree, uint32_t parent, struct omni_row row,
                         bool is_unique);
// The rows below 0 as timemory lists them: depth first, and siblings in the order of their first
// call.
id_vec omni_tree_list(const struct omni_tree *tree);
void omni_tree_free(struct omni_tree *tree);

static inline struct call_node *omni_node(const struct omni_tree *tree, uint32_t row)
{
    return &tree->calls.nodes.items[row];
}

static inline struct omni_stats *omni_stats_of(const struct omni_tree *tree, uint32_t row)
{
    return &tree->stats.items[row * tree->width];
}

// Shares do not add up, so their mean stands for their sum.
static inline double omni_stats_shown(const struct omni_report *report, double sum, uint64_t laps)
{
    return report->component->method == BY_SHARE ? sum / (double)MAX(laps, 1) : sum;
}

double omni_stats_variance(const struct omni_stats *stats, uint64_t laps);
// With the rank, the thread and the indentation.
char *omni_report_label(const struct omni_report *report, const struct omni_tree *tree,
                        uint32_t row);
void omni_report_print(FILE *out, const struct omni_report *report);
