#include "sources/mpi/transfers.h"

static struct group *group_of(const struct transfer *transfer)
{
    return transfer->group && transfer->group->id == transfer->group_id ? transfer->group : NULL;
}

static struct channel *channel_of(const struct transfer *transfer, int partner, int tag)
{
    return group_of(transfer) ? group_channel(transfer->group, partner, tag) : NULL;
}

// Messages of one channel have consecutive identities, which compress well.
static uint64_t message_id(const struct transfer *transfer, int sender, int receiver, int tag,
                           uint32_t number)
{
    if (!transfer->group->is_in_step || sender < 0 || receiver < 0)
        return 0;
    uint64_t ends = (uint64_t)sender << 32 | (uint32_t)receiver;
    return hash_word(hash_word(transfer->group_id ^ ends) + (unsigned)tag) + number;
}

static enum meeting_pattern pattern_of(const struct mpi_call *call)
{
    const struct group *group = call->group;
    if (!group || group->is_inter)
        return MEETING_LOOSE;
    if (call->traits & MPI_FROM_ROOT)
        return call_int(call, 'r') == group->rank ? MEETING_AS_ROOT : MEETING_NEEDS_ROOT;
    bool has_data =
        call_has(call, 'N') ? call_int(call, 'N') : !call_has(call, 'n') || call_int(call, 'n');
    return call->traits & MPI_NEEDS_ALL && has_data ? MEETING_OF_ALL : MEETING_LOOSE;
}

void transfer_describe(struct transfer *transfer, const struct mpi_call *call)
{
    // Copying is quicker here than the string instruction that a compiler clears it with.
    static const volatile struct transfer empty;
    *transfer = empty;
    transfer->group = call->group;
    transfer->group_id = call->group ? call->group->id : 0;
    transfer->is_persistent = call->traits & MPI_PERSISTS;
    if ((transfer->is_collective = call->traits & MPI_COLLECTIVE))
        transfer->pattern = (uint8_t)pattern_of(call);
    if (call_has(call, 'g')) {
        transfer->destination = call_int(call, 'd');
        transfer->send_tag = call_int(call, 'g');
        transfer->sends = transfer->destination != mpi_abi.no_process;
    }
    if (call_has(call, 's')) {
        transfer->source = call_int(call, 's');
        transfer->receive_tag = call_int(call, 'h');
        transfer->receives = transfer->source != mpi_abi.no_process;
    }
}

static void arrive_at_collective(struct transfer *transfer, struct mpi_call *call)
{
    struct group *group = group_of(transfer);
    if (!group || !group->is_in_step)
        return;
    transfer->meeting = hash_word(group->id) + ++group->collectives;
    ADD_ARGUMENT(&call->arguments, ARG_MEMBERS, ARGUMENT_INT,
                 group->size + (group->is_inter ? group->partners : 0));
    ADD_ARGUMENT(&call->arguments, ARG_PATTERN, ARGUMENT_KEY, transfer->pattern);
    ADD_ARGUMENT(&call->arguments, ARG_JOINS, ARGUMENT_KEY, transfer->meeting);
}

void transfer_arrive(struct transfer *transfer, struct mpi_call *call)
{
    transfer->meeting = 0;
    if (transfer->is_collective)
        arrive_at_collective(transfer, call);
    struct channel *channel =
        transfer->sends ? channel_of(transfer, transfer->destination, transfer->send_tag) : NULL;
    if (!channel)
        return;
    transfer->meeting = message_id(transfer, mpi_world_rank, channel->world_rank,
                                   transfer->send_tag, channel->sent++);
    ADD_ARGUMENT(&call->arguments, ARG_PEER, ARGUMENT_INT, channel->world_rank);
    ADD_ARGUMENT(&call->arguments, ARG_TAG, ARGUMENT_INT, transfer->send_tag);
    if (transfer->meeting)
        ADD_ARGUMENT(&call->arguments, ARG_MESSAGE, ARGUMENT_LINK_FROM, transfer->meeting);
}

void transfer_withdraw(struct transfer *transfer)
{
    struct channel *channel =
        transfer->sends ? channel_of(transfer, transfer->destination, transfer->send_tag) : NULL;
    if (channel)
        channel->sent--;
    if (transfer->is_collective && transfer->meeting && group_of(transfer))
        transfer->group->collectives--;
}

void transfer_complete(const struct transfer *transfer, struct mpi_call *call)
{
    if (transfer->meeting)
        ADD_ARGUMENT(&call->arguments, ARG_COMPLETES, ARGUMENT_KEY, transfer->meeting);
}

// Receives match in the order in which they were posted. Behind a wildcard that order is not known,
// so those are numbered as they complete: two alike may swap, but none precedes its send.
void transfer_post_receive(struct transfer *transfer, uint64_t ticks)
{
    struct group *group = group_of(transfer);
    transfer->posted_ticks = ticks;
    transfer->is_numbered = false;
    if (!group)
        return;
    struct channel *channel = group->unnumbered_receives || transfer->receive_tag == MPI_ANY_TAG
                                  ? NULL
                                  : group_channel(group, transfer->source, transfer->receive_tag);
    if ((transfer->is_numbered = channel))
        transfer->number = channel->received++;
    else
        group->unnumbered_receives++;
}

static void add_partner(struct mpi_call *call, const struct channel *channel, int tag)
{
    if (channel)
        ADD_ARGUMENT(&call->arguments, ARG_PEER, ARGUMENT_INT, channel->world_rank);
    ADD_ARGUMENT(&call->arguments, ARG_TAG, ARGUMENT_INT, tag);
}

void transfer_finish_receive(struct transfer *transfer, struct mpi_call *call,
                             const struct mpi_status *status)
{
    if (transfer->posted_ticks && !transfer->is_numbered && group_of(transfer))
        transfer->group->unnumbered_receives--;
    if (!status)
        return;
    struct channel *channel = status->cancelled
                                  ? channel_of(transfer, transfer->source, transfer->receive_tag)
                                  : channel_of(transfer, status->source, status->tag);
    if (status->cancelled) {
        if (channel && transfer->is_numbered)
            channel->received--;
        return;
    }
    add_partner(call, channel, status->tag);
    ADD_ARGUMENT(&call->arguments, ARG_RECEIVED, ARGUMENT_AMOUNT, status->bytes);
    uint64_t id = channel
                      ? message_id(transfer, channel->world_rank, mpi_world_rank, status->tag,
                                   transfer->is_numbered ? transfer->number : channel->received++)
                      : 0;
    if (id && transfer->posted_ticks)
        ADD_ARGUMENT(&call->arguments, ARG_POSTED, ARGUMENT_TICKS,
                     excess(call->ticks, transfer->posted_ticks));
    if (id)
        ADD_ARGUMENT(&call->arguments, ARG_MESSAGE, ARGUMENT_LINK_TO, id);
}

void transfer_probe(struct transfer *transfer, struct mpi_call *call, struct mpi_status status,
                    bool takes)
{
    struct channel *channel = channel_of(transfer, status.source, status.tag);
    add_partner(call, channel, status.tag);
    if (!channel)
        return;
    uint64_t id =
        message_id(transfer, channel->world_rank, mpi_world_rank, status.tag, channel->received);
    if (id)
        ADD_ARGUMENT(&call->arguments, ARG_PROBES, ARGUMENT_KEY, id);
    transfer->is_numbered = takes;
    transfer->number = channel->received;
    channel->received += takes;
}

void call_add_volume(struct mpi_call *call, struct volume volume)
{
    if (volume.sent)
        ADD_ARGUMENT(&call->arguments, ARG_SENT, ARGUMENT_AMOUNT, volume.sent);
    if (volume.received)
        ADD_ARGUMENT(&call->arguments, ARG_RECEIVED, ARGUMENT_AMOUNT, volume.received);
}
