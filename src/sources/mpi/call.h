// One call of an MPI function, with its arguments found by their roles; see functions.h.
#pragma once
#include "agent/events/spans.h"
#include "sources/mpi/functions.h"
#include "sources/mpi/sites.h"

#define MPI_MAX_WORDS 13
#define FIRST_ROLE 'B'

#define MPI_NUMBER(name, ...) MPI_NUMBER_##name,
#define MPI_NUMBERS(name, ...) MPI_NUMBER_##name, MPI_NUMBER_##name##_c,
enum { MPI_FUNCTIONS(MPI_NUMBER, MPI_NUMBERS) MPI_FUNCTION_COUNT };

struct mpi_function {
    uint8_t argument_of['z' + 1 - FIRST_ROLE]; // for each role its argument, counted from 1
    uint8_t group_role; // the first of those that name its communicator, or 0
    bool changes_groups;
    bool may_block; // for other ranks
    bool prepared;
};

struct mpi_thread;
struct open_call;

struct mpi_call {
    const struct mpi_function *function;
    unsigned traits;
    long *words; // the first is 0, for the roles that it lacks
    struct thread *thread;
    struct mpi_thread *state;
    struct open_call *open; // what the thread publishes
    arena_ref name;
    uint64_t ticks; // when it began, and later when it returned
    struct call_place place;
    bool recorded;  // it has a slice
    bool is_in_gap; // so it has none, and is tallied
    uint64_t sent_bytes, received_bytes;
    bool has_partner;           // it has completed or found something that it can have waited for
    bool has_message;           // among `arguments`
    struct group *group;        // NULL if it has none, or none that is known
    struct arguments arguments; // for the next record
};

static ALWAYS_INLINE bool call_has(const struct mpi_call *call, char role)
{
    return call->function->argument_of[role - FIRST_ROLE];
}

static ALWAYS_INLINE long *call_word_pointer(const struct mpi_call *call, char role)
{
    return &call->words[call->function->argument_of[role - FIRST_ROLE]];
}

static ALWAYS_INLINE long call_word(const struct mpi_call *call, char role)
{
    return *call_word_pointer(call, role);
}

static ALWAYS_INLINE int call_int(const struct mpi_call *call, char role)
{
    return (int)call_word(call, role);
}

#define CALL_ARGUMENT(call, name, type, value) \
    ((call)->recorded ? ADD_ARGUMENT(&(call)->arguments, name, type, value) : (void)0)

// Puts the arguments gathered so far on a record of their own, inside the call's slice.
static inline void call_flush(struct mpi_call *call)
{
    if (call->recorded && call->arguments.count)
        emit_at(call->thread, RECORD_DETAIL, 0, &call->arguments, call->ticks);
    call->arguments.count = 0;
    call->has_message = false;
}
