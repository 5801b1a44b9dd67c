// Teams: threads or processes that could take over each other's work. Those of one team meet at a
// barrier, wait at the same place for the same queue, or run the same code. The stages of a
// pipeline are teams of their own, and so is a master.
#pragma once
#include "analysis/findings/work/work.h"

struct team {
    id_vec members;
    uint32_t width; // the most of them that existed at once
    bool meets;     // at barriers
    bool serves;    // requests from outside the job, and so is idle when there are few
    bool is_openmp;
    bool is_commands; // installed programs with one thread each, such as those that make runs
    double useful_ns, cpu_ns, path_ns, path_useful_ns;
};

typedef VEC(struct team) team_vec; // 0 is none

// Sets the team of each thread. Ranks are in different teams.
team_vec teams_form(struct work *work);
void teams_free(team_vec *teams);

// What a member does, on average, beside the critical path.
static inline double team_overlapped_ns(const struct team *team)
{
    double ns = team->useful_ns / MAX(team->width, 1) - team->path_useful_ns;
    return MAX(ns, 0);
}
