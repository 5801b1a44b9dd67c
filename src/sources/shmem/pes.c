#include "sources/shmem/pes.h"

#include "agent/patching/modules.h"
#include "agent/spinlock.h"
#include "sources/mpi/groups.h"

// A program that uses the rows and columns of a grid, or the levels of a tree, has a few dozen.
#define MOST_SETS 4096
#define MOST_LOG_STRIDE 30
#define THREAD_MULTIPLE 3

int shmem_my_pe(void);
int shmem_n_pes(void);
void shmem_query_thread(int *level);
int shmem_team_my_pe(long team);
int shmem_team_n_pes(long team);
SOLE_COPY(shmem_my_pe, IN_SHMEM);
LOCATE(shmem_n_pes, IN_SHMEM);
LOCATE(shmem_query_thread, IN_SHMEM);
LOCATE(shmem_team_my_pe, IN_SHMEM);
LOCATE(shmem_team_n_pes, IN_SHMEM);

struct pe_job pe_job;

static uint32_t spinlock;
static struct word_map set_places, team_contexts;
static struct pe_set *sets; // the first is that of all PEs
static struct module_identity program;
static uint64_t first_allocation;

static struct pe_set *set_find(const struct members *members)
{
    uint64_t key = hash_word(hash_word((uint64_t)members->first << 32 | (uint32_t)members->count) +
                             (uint64_t)members->stride) >>
                   1;
    struct pe_set **place = word_map_find(&set_places, key);
    if (place)
        return *place;
    if (set_places.count == MOST_SETS ||
        !(place = word_map_add(&set_places, key, sizeof(void *)))) {
        session_count(FAILURE_NO_MEMORY);
        return NULL;
    }
    struct pe_set *set = *place = &sets[set_places.count - 1];
    *set = (struct pe_set){.id = hash_word(key + pe_job.hash) | 1};
    struct wire_group *shared = group_publish(&set->published);
    shared->flags = GROUP_OF_PES | (set == sets ? GROUP_IS_WORLD : 0) |
                    (pe_job.is_in_step ? 0 : GROUP_IS_UNCOUNTED);
    shared->rank = (uint32_t)members->index;
    shared->size = (uint32_t)members->count;
    STORE(shared->id, set->id);
    return set;
}

static struct members all_members(void)
{
    return (struct members){
        .index = pe_job.pe, .count = pe_job.pes, .first = 0, .stride = 1, .set = sets};
}

static void describe_job(bool in_step)
{
    int level = THREAD_MULTIPLE;
    if (ORIGINAL(shmem_query_thread))
        ORIGINAL(shmem_query_thread)(&level);
    pe_job = (struct pe_job){.pe = ORIGINAL(shmem_my_pe)(),
                             .pes = ORIGINAL(shmem_n_pes)(),
                             .is_in_step = in_step,
                             .is_multithreaded = level >= THREAD_MULTIPLE,
                             .hash = in_step ? mpi_job_hash() : 1};
    word_map_free(&set_places);
    first_allocation = 0;
    const struct module_table *table = modules_acquire();
    for (size_t i = 0; module_table_at(table, i); i++)
        if (module_table_at(table, i)->identity.flags & MODULE_MAIN)
            memcpy(&program, &module_table_at(table, i)->identity, sizeof program);
    modules_release();
    struct members all = all_members();
    if (pe_job.pe < 0 || !session_alive() || !set_find(&all))
        return;
    struct arena_header *header = arena_header(&agent.session->arena);
    header->rank = (uint32_t)pe_job.pe;
    STORE(header->ranks, (uint32_t)pe_job.pes);
    STORE(pe_job.generation, agent.generation);
}

void pe_job_begin(bool in_step)
{
    spinlock_acquire(&spinlock);
    if (pe_job.generation != agent.generation && ORIGINAL(shmem_my_pe) && ORIGINAL(shmem_n_pes) &&
        (sets || (sets = sys_map(MOST_SETS * sizeof *sets))))
        describe_job(in_step);
    spinlock_release(&spinlock);
}

struct pe_set *pe_set_of_all(void)
{
    return sets;
}

static struct members members_of_set(const struct hook_call *call)
{
    unsigned log_stride = (unsigned)shmem_word_after(call, ROLE_SET, 1);
    struct members members = {.first = (int)shmem_word(call, ROLE_SET),
                              .count = (int)shmem_word_after(call, ROLE_SET, 2)};
    if (log_stride > MOST_LOG_STRIDE || members.first < 0 || members.first > pe_job.pe)
        return (struct members){0};
    members.stride = 1 << log_stride;
    members.index = (pe_job.pe - members.first) / members.stride;
    if (members.index >= members.count)
        return (struct members){0};
    spinlock_acquire(&spinlock);
    members.set = set_find(&members);
    spinlock_release(&spinlock);
    return members;
}

// Translating a team's PEs needs the handle of the world, which each library has in its own way.
// Threads may use two teams of all PEs at once, and so in any order.
static struct members members_of_team(const struct hook_call *call)
{
    if (!ORIGINAL(shmem_team_my_pe) || !ORIGINAL(shmem_team_n_pes))
        return (struct members){0};
    long team = shmem_word(call, ROLE_TEAM);
    struct members members = {.index = ORIGINAL(shmem_team_my_pe)(team),
                              .count = MAX(ORIGINAL(shmem_team_n_pes)(team), 0)};
    members.set = members.count == pe_job.pes && !pe_job.is_multithreaded ? sets : NULL;
    return members;
}

struct members members_of(const struct hook_call *call)
{
    return shmem_has(call, ROLE_SET)    ? members_of_set(call)
           : shmem_has(call, ROLE_TEAM) ? members_of_team(call)
                                        : all_members();
}

void pe_job_note_context(const struct hook_call *call)
{
    struct members team = members_of_team(call);
    if (!call->c || (team.count == pe_job.pes && team.index == pe_job.pe))
        return;
    spinlock_acquire(&spinlock);
    word_map_add(&team_contexts, *(const uint64_t *)call->c, 0);
    pe_job.has_team_contexts = true;
    spinlock_release(&spinlock);
}

bool context_is_of_team(long context)
{
    spinlock_acquire(&spinlock);
    bool is = word_map_find(&team_contexts, (uint64_t)context);
    spinlock_release(&spinlock);
    return is;
}

// Each PE may have the heap at another address, but all allocate alike.
void symmetric_note_allocation(uint64_t address)
{
    if (!first_allocation && pe_job.is_in_step)
        first_allocation = address;
}

uint64_t symmetric_id(uint64_t address, int pe)
{
    bool is_static = address >= program.start && address < program.end;
    return hash_word(pe_job.hash + ((uint64_t)(uint32_t)pe << 1 | is_static)) + address -
           (is_static ? program.start : first_allocation);
}
