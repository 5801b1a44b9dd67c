#include "sources/mpi/volume.h"

// The roles of one direction.
struct side {
    char count, counts, type, types;
    unsigned each_trait;
};

static const struct side sending = {'n', 'v', 't', 'u', MPI_SENDS_EACH},
                         receiving = {'N', 'V', 'T', 'U', MPI_GETS_EACH};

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

static struct volume collective_volume(const struct mpi_call *call, struct group *group)
{
    unsigned traits = call->traits;
    int root = call_int(call, 'r'), sources = group->partners, destinations = group->partners;
    bool is_root = root == (group->is_inter ? mpi_abi.root_of_other_side : group->rank),
         is_leaf = group->is_inter ? root >= 0 : true;
    bool sends = traits & MPI_FROM_ROOT ? is_root : !(traits & MPI_TO_ROOT) || is_leaf,
         gets = traits & MPI_TO_ROOT ? is_root : !(traits & MPI_FROM_ROOT) || is_leaf;
    if (traits & MPI_NEIGHBORS) {
        group_count_neighbors(group);
        sources = group->sources;
        destinations = group->destinations;
    }
    if (traits & MPI_SCATTERS_SUM)
        return (struct volume){side_bytes(call, &sending, 0, group->size),
                               side_bytes(call, &sending, group->rank, group->rank + 1)};
    if (traits & MPI_MIRRORS) {
        uint64_t bytes = sends || gets ? side_bytes(call, &sending, 0, 1) : 0;
        return (struct volume){sends ? bytes : 0,
                               gets && !(traits & MPI_FROM_ROOT && is_root) ? bytes : 0};
    }
    struct volume volume = {0};
    if (gets && !(call_has(call, 'B') && call_word(call, 'B') == mpi_abi.in_place))
        volume.received = side_bytes(call, &receiving, 0, sources);
    if (!call_has(call, 'b') || call_word(call, 'b') != mpi_abi.in_place)
        volume.sent = sends ? side_bytes(call, &sending, 0, destinations) : 0;
    else if (traits & MPI_SENDS_EACH || call_has(call, 'v'))
        volume.sent = volume.received;
    else
        volume.sent = side_bytes(call, &receiving, group->rank, group->rank + 1);
    return volume;
}

struct volume call_volume(const struct mpi_call *call)
{
    if (call_has(call, 'd') && call_int(call, 'd') == mpi_abi.no_process)
        return (struct volume){0};
    if (call->traits & MPI_COLLECTIVE && call_has(call, 'c'))
        return call->group ? collective_volume(call, call->group) : (struct volume){0};
    uint64_t sent = call_has(call, 't') ? side_bytes(call, &sending, 0, 1) : 0;
    return (struct volume){sent, call->traits & MPI_MIRRORS ? sent
                                 : call_has(call, 'T')      ? side_bytes(call, &receiving, 0, 1)
                                                            : 0};
}
