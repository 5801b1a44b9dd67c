// Tells start-up from the steady state by a stack: loading libraries, importing, compiling and
// MPI_Init. Each runs inside one known function, so this costs the program nothing.
#pragma once
#include "analysis/summaries/attribution.h"

enum startup_phase { STARTUP_NONE, STARTUP_LOADING, STARTUP_IMPORT, STARTUP_COMPILE, STARTUP_MPI };

struct startup {
    enum startup_phase phase;
    const char *name; // of the compiler or the call; NULL for an import
    id_vec
        modules; // the bodies that imports are running, as the catalog's functions, outermost first
};

// Replaces what `startup` held. The caller frees its modules.
void startup_of_stack(const struct catalog *catalog, uint64_t stack, struct startup *startup);
// Also for the interpreter's own start and end. Not for the body of a module of the user's own,
// which can be the whole program.
bool stack_is_startup(const struct profile *profile, const struct profile_part *part,
                      uint64_t stack);

struct startup_row {
    uint32_t scope;
    enum startup_phase phase;
    const char *name;           // for an import, the package
    uint64_t total_ns, self_ns; // CPU and blocked; with and without the packages that it imports
    uint64_t outermost_ns;      // the part of the total that no other library asked for
    struct user_place place;    // the one that led to most of it
};

struct startup_totals {
    VEC(struct startup_row) rows;
    uint64_t all_ns, most_ns; // of all threads, and of the one with most
    uint64_t cpu_ns;          // of all
    struct strings names;
};

void startup_totals_sum(struct startup_totals *totals, const struct profile *profile);
void startup_totals_free(struct startup_totals *totals);
const char *startup_phase_name(enum startup_phase phase);
