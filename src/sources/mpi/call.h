// One call of an MPI function, with its arguments found by their roles; see functions.h.
#pragma once
#include "agent/spans.h"
#include "sources/mpi/functions.h"

#define MPI_MAX_WORDS 13
#define FIRST_ROLE 'B'

#define MPI_NUMBER(name, ...) MPI_NUMBER_##name,
#define MPI_NUMBERS(name, ...) MPI_NUMBER_##name, MPI_NUMBER_##name##_c,
enum { MPI_FUNCTIONS(MPI_NUMBER, MPI_NUMBERS) MPI_FUNCTION_COUNT };

struct mpi_function {
    uint8_t places['z' + 1 - FIRST_ROLE]; // for each role its argument, counted from 1
    uint8_t group_role;                   // the first of those that name its communicator, or 0
    bool changes_groups;
    bool prepared;
};

struct mpi_thread;

struct mpi_call {
    const struct mpi_function *function;
    unsigned traits;
    long *words; // the first is 0, for the roles that it lacks
    struct thread *thread;
    struct mpi_thread *state;
    uint64_t ticks; // when it began, and later when it returned
    bool recorded;
    bool has_message;           // among `arguments`
    struct group *group;        // NULL if it has none, or none that is known
    struct arguments arguments; // for the next record
};

static ALWAYS_INLINE bool call_has(const struct mpi_call *call, char role)
{
    return call->function->places[role - FIRST_ROLE];
}

static ALWAYS_INLINE long *call_place(const struct mpi_call *call, char role)
{
    return &call->words[call->function->places[role - FIRST_ROLE]];
}

static ALWAYS_INLINE long call_word(const struct mpi_call *call, char role)
{
    return *call_place(call, role);
}

static ALWAYS_INLINE int call_int(const struct mpi_call *call, char role)
{
    return (int)call_word(call, role);
}

// Puts the arguments gathered so far on a record of their own, inside the call's slice.
static inline void call_flush(struct mpi_call *call)
{
    if (call->recorded && call->arguments.count)
        emit_at(call->thread, RECORD_DETAIL, 0, &call->arguments, call->ticks);
    call->arguments.count = 0;
    call->has_message = false;
}
