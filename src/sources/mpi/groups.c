#include "sources/mpi/groups.h"

#include "wire/preload.h"

// Translating a rank can take as long as the job is large, so larger groups are told by a sample.
#define SAMPLED_MEMBERS 32
#define SLAB_BYTES (16 * KIB)

int mpi_world_rank;
static struct word_map groups[GROUP_KINDS], births_by_members;
static struct group *spares, *last_found;

struct group *group_find(enum group_kind kind, mpi_handle handle)
{
    if (last_found && last_found->handle == handle && last_found->kind == kind)
        return last_found;
    struct group **place = word_map_find(&groups[kind], handle);
    return last_found = place ? *place : NULL;
}

void group_forget(struct group *group)
{
    word_map_remove(&groups[group->kind], word_map_find(&groups[group->kind], group->handle));
    word_map_free(&group->channels);
    group->id = 0;
    group->next_spare = spares;
    spares = group;
    last_found = NULL;
}

// They are never unmapped, so a request can point at its group, and compare the identity.
static struct group *group_allocate(void)
{
    struct group *slab = spares ? NULL : sys_map(SLAB_BYTES);
    for (size_t i = 0; slab && i < SLAB_BYTES / sizeof *slab; i++) {
        slab[i].next_spare = spares;
        spares = &slab[i];
    }
    struct group *group = spares;
    if (group)
        spares = group->next_spare;
    return group;
}

static void to_world_ranks(const struct group *group, bool other_side, int count, const int *ranks,
                           int *world_ranks)
{
    mpi_handle members = 0, world = 0;
    if (group->kind == GROUP_WINDOW)
        MPI_ASK(Win_get_group, group->handle, &members, 0, 0, 0);
    else if (group->kind == GROUP_FILE)
        MPI_ASK(File_get_group, group->handle, &members, 0, 0, 0);
    else if (other_side)
        MPI_ASK(Comm_remote_group, group->handle, &members, 0, 0, 0);
    else
        MPI_ASK(Comm_group, group->handle, &members, 0, 0, 0);
    MPI_ASK(Comm_group, mpi_abi.world, &world, 0, 0, 0);
    MPI_ASK(Group_translate_ranks, members, count, ranks, world, world_ranks);
    MPI_ASK(Group_free, &members, 0, 0, 0, 0);
    MPI_ASK(Group_free, &world, 0, 0, 0, 0);
}

static uint64_t hash_side(struct group *group, bool other_side, int size)
{
    int count = MIN(size, SAMPLED_MEMBERS), ranks[SAMPLED_MEMBERS] = {0},
        world_ranks[SAMPLED_MEMBERS] = {0};
    for (int i = 1; i < count; i++)
        ranks[i] = (int)((int64_t)i * (size - 1) / (count - 1));
    to_world_ranks(group, other_side, count, ranks, world_ranks);
    for (int i = 0; i < count; i++)
        group->is_in_step &= world_ranks[i] >= 0;
    return hash_word(hash_bytes(world_ranks, sizeof world_ranks) + (uint64_t)size);
}

static void describe(struct group *group)
{
    int is_inter = 0;
    MPI_ASK(Comm_test_inter, group->handle, &is_inter, 0, 0, 0);
    MPI_ASK(Comm_rank, group->handle, &group->rank, 0, 0, 0);
    MPI_ASK(Comm_size, group->handle, &group->size, 0, 0, 0);
    group->partners = group->size;
    group->members_hash = hash_side(group, false, group->size);
    if ((group->is_inter = is_inter)) {
        MPI_ASK(Comm_remote_size, group->handle, &group->partners, 0, 0, 0);
        group->members_hash += hash_side(group, true, group->partners);
    }
}

// Tells apart the jobs of one run, where the launcher names them.
static uint64_t job_hash(void)
{
    static const char *const variables[] = {
        "PMIX_NAMESPACE=", "OMPI_MCA_ess_base_jobid=", "PMI_JOBID=", "PMI_KVSNAME="};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = preload_find(agent.environment, variables[i]);
        if (value)
            return hash_bytes(value, text_length(value));
    }
    return 0;
}

struct group *group_register(enum group_kind kind, mpi_handle handle, const struct group *model,
                             bool in_step)
{
    static uint64_t job;
    job = job ? job : job_hash() | 1;
    struct group *stale = group_find(kind, handle);
    if (stale)
        group_forget(stale);
    bool is_describable =
        model || (kind == GROUP_COMMUNICATOR && handle != mpi_abi.null_communicator);
    struct group *group = is_describable ? group_allocate() : NULL;
    struct group **place = group ? word_map_add(&groups[kind], handle, sizeof(void *)) : NULL;
    if (!place)
        return NULL;
    *place = group;
    *group = (struct group){.kind = kind, .handle = handle, .is_in_step = in_step, .sources = -1};
    if (model) {
        group->members_hash = model->members_hash;
        group->is_in_step &= model->is_in_step;
        group->is_inter = model->is_inter;
        group->rank = model->rank;
        group->size = model->size;
        group->partners = model->partners;
    } else {
        describe(group);
    }
    // One that only this member knows of must not disturb the count.
    uint64_t *births = group->is_in_step ? word_map_add(&births_by_members,
                                                        group->members_hash >> 1, sizeof *births)
                                         : NULL;
    group->id = hash_word(hash_word(group->members_hash + job) + (births ? ++*births : 0)) | 1;
    return group;
}

void groups_begin(bool in_step)
{
    for (enum group_kind kind = 0; kind < GROUP_KINDS; kind++)
        word_map_free(&groups[kind]);
    word_map_free(&births_by_members);
    last_found = NULL;
    const struct group *world = group_register(GROUP_COMMUNICATOR, mpi_abi.world, NULL, in_step);
    group_register(GROUP_COMMUNICATOR, mpi_abi.self, NULL, in_step);
    if (!world || !session_alive())
        return;
    struct arena_header *header = arena_header(&agent.session->arena);
    header->rank = (uint32_t)(mpi_world_rank = world->rank);
    STORE(header->ranks, (uint32_t)world->size);
}

struct channel *group_find_channel(struct group *group, int partner, uint64_t key)
{
    if (partner < 0 || partner >= group->partners)
        return NULL;
    group->last_channel_key = key;
    if (LIKELY(group->last_channel = word_map_find(&group->channels, key)))
        return group->last_channel;
    struct channel *channel = group->last_channel =
        word_map_add(&group->channels, key, sizeof *channel);
    if (!channel)
        return NULL;
    channel->world_rank = partner;
    if (group->handle != mpi_abi.world || group->kind != GROUP_COMMUNICATOR)
        to_world_ranks(group, group->is_inter, 1, &partner, &channel->world_rank);
    return channel;
}

void group_count_neighbors(struct group *group)
{
    if (group->sources >= 0)
        return;
    int topology = 0, count = 0, weighted;
    MPI_ASK(Topo_test, group->handle, &topology, 0, 0, 0);
    if (topology == mpi_abi.cartesian)
        MPI_ASK(Cartdim_get, group->handle, &count, 0, 0, 0);
    else if (topology == mpi_abi.graph)
        MPI_ASK(Graph_neighbors_count, group->handle, group->rank, &count, 0, 0);
    group->sources = group->destinations = topology == mpi_abi.cartesian ? 2 * count : count;
    if (topology != mpi_abi.cartesian && topology != mpi_abi.graph)
        MPI_ASK(Dist_graph_neighbors_count, group->handle, &group->sources, &group->destinations,
                &weighted, 0);
}
