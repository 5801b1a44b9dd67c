// A function of a profile, and whose code it is: the user's, a library's or a runtime's.
#pragma once
#include "capture/catalog.h"

// How much a function's name tells the user.
enum relevance {
    RELEVANCE_NONE,    // a stub, or code of the kernel
    RELEVANCE_RUNTIME, // libc, libm, the C++ and Python libraries, MPI, OpenMP
    RELEVANCE_UNNAMED, // module+0x1a40
    RELEVANCE_LIBRARY, // installed code
    RELEVANCE_OWN,
    RELEVANCE_OWN_SOURCE,
};

// Identified by name, module name and kind, whichever process or node it comes from.
struct known_function {
    const char *name, *module, *file;
    const char *bare_name; // without the file and line that tell it from a namesake
    uint64_t line;
    enum function_kind kind;
    bool partial;
    bool lacks_calls; // those without a slice, since the report is filtered
    bool is_own;      // the user's, and not of a library or of the system
    enum relevance relevance;
    const char *source; // NULL unless one reports it
};

// By its file's name: whether it has the calls of MPI or OpenSHMEM.
bool module_is_mpi(const char *name);
// By the name of a call of MPI or OpenSHMEM.
bool call_begins_job(const char *name);
bool call_ends_job(const char *name);
bool function_is_mpi(const struct known_function *function);
// A function that only passes on a wait or an allocation, which belongs to whoever called it.
bool function_is_runtime(const struct known_function *function);

bool function_is_interpreter(const struct known_function *function);

// Sets `is_own` and `relevance`, from the other members and one of the function's items.
void function_classify(struct known_function *function, const struct catalog *catalog,
                       const struct function_item *item);
