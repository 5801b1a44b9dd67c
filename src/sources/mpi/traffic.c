#include "sources/mpi/traffic.h"

static struct word_map tallies; // by the peer's rank in the world

void traffic_begin(void)
{
    word_map_free(&tallies);
}

static NOINLINE struct wire_tally **first_use(uint64_t peer)
{
    struct wire_tally **place = word_map_add(&tallies, peer, sizeof(void *));
    if (place)
        *place = tally_for(TALLY_TRAFFIC, 0, peer);
    else
        session_count(FAILURE_NO_MEMORY);
    return place;
}

void traffic_add(const struct mpi_call *call, struct group *group, int partner, int tag,
                 struct volume volume)
{
    const struct channel *channel = group ? group_channel(group, partner, tag) : NULL;
    if (!channel || channel->world_rank < 0 || !(volume.sent | volume.received) ||
        !thread_is_recording(call->thread))
        return;
    struct wire_tally **place = word_map_find(&tallies, (uint64_t)channel->world_rank);
    if (UNLIKELY(!place) && !(place = first_use((uint64_t)channel->world_rank)))
        return;
    uint64_t *values = (*place)->values;
    values[TRAFFIC_PUTS] += volume.sent != 0;
    values[TRAFFIC_PUT_BYTES] += volume.sent;
    values[TRAFFIC_GETS] += volume.received != 0;
    values[TRAFFIC_GOT_BYTES] += volume.received;
    tally_changed(*place);
}
