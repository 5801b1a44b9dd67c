// The source lines that a page shows: those that findings name, and those that cost most.
#pragma once
#include "analysis/summaries/profile.h"
#include "base/json_writer.h"

struct line_cost {
    uint32_t scope, file; // the second is a number in `files`
    uint64_t line, last_stack;
    uint64_t self_ns,
        total_ns;       // CPU time in the line itself; CPU and blocked time with its callees
    uint64_t blamed_ns; // while it is the innermost line of the user's code on the stack
};

struct line_costs {
    struct strings files;
    VEC(struct line_cost) rows;
    struct map index;
    uint64_t stacks, all_ns;
};

struct sources {
    struct strings files;
    struct map shown; // by file and line
};

// `line_costs` is filled from scratch, by scope.
void line_costs_sum(struct line_costs *costs, const struct profile *profile);
void line_costs_free(struct line_costs *costs);

// Adds a line with those around it. The page will say why, if it cannot show them.
void sources_add(struct sources *sources, const char *path, uint64_t line);
// Adds the costliest lines, and writes all.
void page_write_sources(struct json_writer *json, struct sources *sources,
                        const struct profile *profile);
// The number of the cost's file among the sources, or 0 if its line is not shown.
uint32_t sources_file_of(const struct sources *sources, const struct line_costs *costs,
                         const struct line_cost *cost);
void sources_free(struct sources *sources);

// The text around a line of a file that the run's code is from.
MUST_USE struct error *page_write_source(FILE *out, const struct run *run, const char *path,
                                         uint64_t line);
