// Records a job that has no kymo, only for as long as `kymo top` looks at it. A process of its own
// attaches, and removes the temporary run however `kymo top` ends.
#pragma once
#include "base/error.h"

struct visit {
    int pid, fd; // of that process, and to it; no pid if there is none
};

// Returns once the job is being recorded. The caller frees `*run`.
MUST_USE struct error *visit_begin(struct visit *visit, int pid, char **run);
void visit_end(struct visit *visit);
