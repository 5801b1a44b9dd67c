#include "sources/mpi/volume.h"

// The roles of one direction.
struct side {
    char count, counts, type, types;
    unsigned each_trait;
};

static const struct side sending = {.count = 'n',
                                    .counts = 'v',
                                    .type = 't',
                                    .types = 'u',
                                    .each_trait = MPI_SENDS_EACH},
                         receiving = {.count = 'N',
                                      .counts = 'V',
                                      .type = 'T',
                                      .types = 'U',
                                      .each_trait = MPI_GETS_EACH};

// An empty transfer may name a type that does not exist.
static uint64_t bytes_of(int64_t count, mpi_handle type)
{
    return count > 0 ? (uint64_t)count * mpi_type_bytes(type) : 0;
}

// For the partners from `first` up to `end`.
static uint64_t side_bytes(const struct mpi_call *call, const struct side *side, int first, int end)
{
    bool is_large = call->traits & MPI_IS_LARGE;
    mpi_handle type = handle_in(call_word(call, side->type));
    if (!call_has(call, side->counts)) {
        int64_t count = !call_has(call, side->count) ? call_has(call, side->type)
                        : is_large                   ? call_word(call, side->count)
                                                     : call_int(call, side->count);
        return bytes_of(call->traits & side->each_trait ? count * (end - first) : count, type);
    }
    long counts = call_word(call, side->counts), types = call_word(call, side->types);
    int64_t sum = 0;
    uint64_t bytes = 0;
    for (int i = first; i < end; i++) {
        int64_t count = is_large ? ((const int64_t *)counts)[i] : ((const int *)counts)[i];
        if (types)
            bytes += bytes_of(count, handle_at(types, (size_t)i));
        else
            sum += count;
    }
    return bytes + bytes_of(sum, type);
}

// Nothing passes over the edge of a grid, where the neighbour is MPI_PROC_NULL.
static uint64_t neighbor_bytes(const struct mpi_call *call, const struct side *side,
                               struct neighbors neighbors)
{
    bool counts_once = !call_has(call, side->counts) && !(call->traits & side->each_trait);
    uint64_t bytes = 0;
    for (int first = 0, end; first < neighbors.count; first = end + 1) {
        for (end = first; end < neighbors.count && neighbors.ranks[end] != mpi_abi.no_process;)
            end++;
        if (end > first)
            bytes = (counts_once ? 0 : bytes) + side_bytes(call, side, first, end);
    }
    return bytes;
}

static struct volume neighbor_volume(const struct mpi_call *call, struct group *group)
{
    if (group_find_neighbors(group))
        return (struct volume){.sent = neighbor_bytes(call, &sending, group->destinations),
                               .received = neighbor_bytes(call, &receiving, group->sources)};
    session_count(FAILURE_NO_MEMORY);
    return (struct volume){0};
}

static struct volume collective_volume(const struct mpi_call *call, struct group *group)
{
    unsigned traits = call->traits;
    int root = call_int(call, 'r');
    bool is_root = root == (group->is_inter ? mpi_abi.root_of_other_side : group->rank),
         is_leaf = group->is_inter ? root >= 0 : true;
    bool sends = traits & MPI_FROM_ROOT ? is_root : !(traits & MPI_TO_ROOT) || is_leaf,
         gets = traits & MPI_TO_ROOT ? is_root : !(traits & MPI_FROM_ROOT) || is_leaf;
    if (traits & MPI_NEIGHBORS)
        return neighbor_volume(call, group);
    if (traits & MPI_SCATTERS_SUM)
        return (struct volume){.sent = side_bytes(call, &sending, 0, group->size),
                               .received =
                                   side_bytes(call, &sending, group->rank, group->rank + 1)};
    if (traits & MPI_MIRRORS) {
        uint64_t bytes = sends || gets ? side_bytes(call, &sending, 0, 1) : 0;
        return (struct volume){.sent = sends ? bytes : 0,
                               .received =
                                   gets && !(traits & MPI_FROM_ROOT && is_root) ? bytes : 0};
    }
    struct volume volume = {0};
    if (gets && !(call_has(call, 'B') && call_word(call, 'B') == mpi_abi.in_place))
        volume.received = side_bytes(call, &receiving, 0, group->partners);
    if (!call_has(call, 'b') || call_word(call, 'b') != mpi_abi.in_place)
        volume.sent = sends ? side_bytes(call, &sending, 0, group->partners) : 0;
    else if (traits & MPI_SENDS_EACH || call_has(call, 'v'))
        volume.sent = volume.received;
    else
        volume.sent = side_bytes(call, &receiving, group->rank, group->rank + 1);
    return volume;
}

static bool names_no_process(const struct mpi_call *call, char role)
{
    return call_has(call, role) && call_int(call, role) == mpi_abi.no_process;
}

struct volume call_volume(const struct mpi_call *call)
{
    if (call->traits & MPI_COLLECTIVE && call_has(call, 'c'))
        return call->group ? collective_volume(call, call->group) : (struct volume){0};
    // A one-sided call's target is its source too.
    bool sends = call_has(call, 't') && !names_no_process(call, 'd'),
         mirrors = call->traits & MPI_MIRRORS,
         gets = (mirrors || call_has(call, 'T')) &&
                !names_no_process(call, call_has(call, 's') ? 's' : 'd');
    return (struct volume){.sent = sends ? side_bytes(call, &sending, 0, 1) : 0,
                           .received =
                               gets ? side_bytes(call, mirrors ? &sending : &receiving, 0, 1) : 0};
}
