// What the rules look at, and where they report. A rule stays silent unless `notable_ns` of the
// wall time is at stake.
#pragma once
#include "analysis/findings/finding.h"
#include "analysis/findings/work/culprit.h"
#include "analysis/findings/work/teams.h"

// Time that threads spent in something.
struct spent {
    uint64_t total_ns, most_ns; // of all threads, and of the one with most
};

struct evidence {
    const struct profile *profile;
    uint64_t wall_ns, notable_ns;
    struct work work;
    team_vec teams;
    VEC(struct finding) findings;
    struct strings texts; // for a rule whose advice or file would not outlast it
};

uint64_t notable_part_of(uint64_t wall_ns);
void evidence_gather(struct evidence *evidence, const struct profile *profile);
void evidence_free(struct evidence *evidence);
// Gathers the evidence, applies the rules, and gives the findings view. Its rows are in the order
// of `evidence->findings`.
void evidence_judge(struct evidence *evidence, const struct profile *profile, struct table *table);

// Takes over its texts. Of two about the same thing, the first stands. Its cost is taken off the
// open time of its function, so that no later rule claims that again.
void evidence_report(struct evidence *evidence, struct finding finding);
// The same, at the culprit's place. Its cost is taken off the rows, by their weights.
void evidence_report_at(struct evidence *evidence, struct finding finding,
                        const struct culprit *culprit, const double *weights);

// A weight for each row: its open time if it is of that class. The caller frees them.
double *evidence_open_time(const struct evidence *evidence, enum work_class class);
// How long the critical path is inside the function or its callees.
double evidence_path_ns_inside(const struct evidence *evidence, uint32_t function);
// How much of the wall time that is. What threads do side by side counts once.
uint64_t evidence_wall_share(const struct evidence *evidence, struct spent spent);
// The most that any sharing of the work can gain, on the cores that the run had.
double evidence_spare_ns(const struct evidence *evidence);

static inline double evidence_percent(const struct evidence *evidence, uint64_t ns)
{
    return 100 * (double)ns / (double)MAX(evidence->wall_ns, 1);
}

static inline bool evidence_is_notable(const struct evidence *evidence, double ns)
{
    return ns >= (double)evidence->notable_ns;
}

static inline const struct known_function *evidence_function(const struct evidence *evidence,
                                                             uint32_t function)
{
    return &evidence->profile->functions.items[function];
}

static inline const char *evidence_name(const struct evidence *evidence, uint32_t function)
{
    return function ? evidence_function(evidence, function)->name : "an unknown place";
}

static inline const struct team *evidence_team(const struct evidence *evidence, uint32_t track)
{
    return &evidence->teams.items[evidence->work.workers[track].team];
}

static inline uint64_t whole_ns(double ns)
{
    return ns > 0 ? (uint64_t)(ns + 0.5) : 0;
}
