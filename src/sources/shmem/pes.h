// The job as this PE knows it: its number, the sets of PEs that it has used, and where symmetric
// objects lie. All members give a collective the same identity, by counting those of its set.
#pragma once
#include "sources/shmem/functions.h"
#include "sources/waits/communication.h"

struct pe_job {
    uint32_t generation; // the agent's, once the rest describes a running job
    int pe, pes;
    bool is_in_step; // we saw it start, so our counts are those of the other PEs
    bool is_multithreaded;
    bool has_team_contexts;
    bool has_ended;
    uint64_t hash;
};

extern __attribute__((visibility("hidden"))) struct pe_job pe_job;

struct pe_set {
    uint64_t id, collectives;
    struct published_group published;
};

// Those who take part in a collective.
struct members {
    int index, count;   // of this PE among them, and of all
    int first, stride;  // the stride is 0 if it is not known who they are
    struct pe_set *set; // NULL likewise
};

// These three may call the library.
void pe_job_begin(bool in_step);
struct members members_of(const struct hook_call *call);
void pe_job_note_context(const struct hook_call *call);

// After attaching, the job is running already. A forked child must leave it alone.
static ALWAYS_INLINE bool pe_job_get_ready(unsigned traits)
{
    if (UNLIKELY(pe_job.generation != agent.generation) && !agent.arguments && !pe_job.has_ended &&
        !(traits & (SHMEM_INITIALIZES | SHMEM_FINALIZES | SHMEM_USES_FLOATS)))
        pe_job_begin(false);
    return pe_job.generation == agent.generation;
}

static inline void pe_job_end(void)
{
    pe_job.has_ended = true;
    STORE(pe_job.generation, 0);
}

// Libraries call shmem_finalize at exit, whether or not the program has.
static ALWAYS_INLINE bool pe_job_ends_again(const struct hook_call *call)
{
    return UNLIKELY(pe_job.has_ended) && shmem_function_of(call)->traits & SHMEM_FINALIZES;
}

struct pe_set *pe_set_of_all(void);
// Whether PEs have other numbers in that context.
bool context_is_of_team(long context);

void symmetric_note_allocation(uint64_t address);
// What all PEs know the object at that address of theirs by, as it is on `pe`.
uint64_t symmetric_id(uint64_t address, int pe);
