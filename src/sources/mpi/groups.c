#include "sources/mpi/groups.h"

#include "wire/preload.h"

// Translating a rank can take as long as the job is large, so larger groups are told by a sample.
#define SAMPLED_MEMBERS 32
#define SLAB_BYTES (16 * KIB)

int mpi_world_rank;
static struct word_map groups[GROUP_KINDS], creations_by_members;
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
    if (group->neighbors_bytes)
        sys_unmap(group->sources.ranks, group->neighbors_bytes);
    group->id = 0;
    group->next_spare = spares;
    spares = group;
    last_found = NULL;
}

// Groups are never unmapped, so a request can keep a pointer to one, and check its id later.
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
        uint64_t other_hash = hash_side(group, true, group->partners);
        group->is_second_side = group->members_hash > other_hash;
        group->members_hash += other_hash;
    }
}

uint64_t mpi_job_hash(void)
{
    static const char *const variables[] = {
        "PMIX_NAMESPACE=", "OMPI_MCA_ess_base_jobid=", "PMI_JOBID=", "PMI_KVSNAME="};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = preload_find(agent.environment, variables[i]);
        if (value)
            return hash_bytes(value, text_length(value)) | 1;
    }
    return 1;
}

// The record stays after the group is freed, until it is used again: others may still wait in it.
static void publish(struct group *group)
{
    struct wire_group *shared = group_publish(&group->published);
    bool is_world = group->kind == GROUP_COMMUNICATOR && group->handle == mpi_abi.world;
    shared->flags = (is_world ? GROUP_IS_WORLD : 0) | (group->is_in_step ? 0 : GROUP_IS_UNCOUNTED);
    shared->rank = (uint32_t)(group->rank + (group->is_second_side ? group->partners : 0));
    shared->size = (uint32_t)(group->size + (group->is_inter ? group->partners : 0));
    shared->first_peer = group->is_inter && !group->is_second_side ? (uint32_t)group->size : 0;
    STORE(shared->id, group->id);
}

struct group *group_register(enum group_kind kind, mpi_handle handle, const struct group *model,
                             bool in_step)
{
    static uint64_t job;
    job = job ? job : mpi_job_hash();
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
    *group = (struct group){
        .kind = kind, .handle = handle, .is_in_step = in_step, .published = group->published};
    if (model) {
        group->members_hash = model->members_hash;
        group->is_in_step &= model->is_in_step;
        group->is_inter = model->is_inter;
        group->is_second_side = model->is_second_side;
        group->rank = model->rank;
        group->size = model->size;
        group->partners = model->partners;
    } else {
        describe(group);
    }
    // A group whose creation we missed must not change the count that all members share.
    uint64_t *creations =
        group->is_in_step
            ? word_map_add(&creations_by_members, group->members_hash >> 1, sizeof *creations)
            : NULL;
    group->id =
        hash_word(hash_word(group->members_hash + job) + (creations ? ++*creations : 0)) | 1;
    // Without that count, copies are told apart by their numbers, which MPI mostly gives alike.
    if (!agent.arguments && kind == GROUP_COMMUNICATOR)
        group->late_hash = hash_word(group->members_hash + mpi_communicator_number(handle)) | 1;
    publish(group);
    return group;
}

void groups_begin(bool in_step)
{
    for (enum group_kind kind = 0; kind < GROUP_KINDS; kind++)
        word_map_free(&groups[kind]);
    word_map_free(&creations_by_members);
    last_found = spares = NULL; // their records may be those of an earlier session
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

static void ask_for_neighbors(struct group *group, int topology)
{
    struct neighbors from = group->sources, to = group->destinations;
    if (topology == mpi_abi.cartesian) {
        for (int i = 0; i < from.count; i += 2)
            MPI_ASK(Cart_shift, group->handle, i / 2, 1, &from.ranks[i], &from.ranks[i + 1]);
    } else if (topology == mpi_abi.graph) {
        MPI_ASK(Graph_neighbors, group->handle, group->rank, from.count, from.ranks, 0);
    } else {
        int *weights = to.ranks + to.count;
        ((int (*)(mpi_handle, int, int *, int *, int, int *,
                  int *))mpi_hooks[MPI_NUMBER_Dist_graph_neighbors]
             ->original)(group->handle, from.count, from.ranks, weights, to.count, to.ranks,
                         weights + from.count);
        return;
    }
    group->destinations = from;
}

bool group_find_neighbors(struct group *group)
{
    if (group->neighbors_bytes)
        return true;
    int topology = 0, sources = 0, destinations = 0, weighted;
    MPI_ASK(Topo_test, group->handle, &topology, 0, 0, 0);
    if (topology == mpi_abi.cartesian)
        MPI_ASK(Cartdim_get, group->handle, &sources, 0, 0, 0);
    else if (topology == mpi_abi.graph)
        MPI_ASK(Graph_neighbors_count, group->handle, group->rank, &sources, 0, 0);
    else
        MPI_ASK(Dist_graph_neighbors_count, group->handle, &sources, &destinations, &weighted, 0);
    sources *= topology == mpi_abi.cartesian ? 2 : 1;
    // With room for as many weights, which MPI may write.
    size_t bytes = (2 * ((size_t)sources + (size_t)destinations) + 1) * sizeof(int);
    int *ranks = sys_map(bytes);
    if (!ranks)
        return false;
    group->neighbors_bytes = bytes;
    group->sources = (struct neighbors){.count = sources, .ranks = ranks};
    group->destinations = (struct neighbors){.count = destinations, .ranks = ranks + sources};
    ask_for_neighbors(group, topology);
    return true;
}
