#include "sources/mpi/transfers.h"

#include "bare/late_id.h"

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
    const struct group *group = transfer->group;
    if (sender < 0 || receiver < 0)
        return 0;
    uint64_t ends = (uint64_t)sender << 32 | (uint32_t)receiver;
    if (UNLIKELY(!group->is_in_step))
        return group->late_hash
                   ? late_id(hash_word(hash_word(group->late_hash ^ ends) + (unsigned)tag), number)
                   : 0;
    return hash_word(hash_word(transfer->group_id ^ ends) + (unsigned)tag) + number;
}

// Receives match in the order in which they were posted. Behind a wildcard that order is not known,
// so those are numbered as they complete: two alike may swap, but none precedes its send.
static struct channel *channel_if_in_order(struct group *group, const struct transfer *transfer)
{
    return group->unnumbered_receives || transfer->receive_tag == MPI_ANY_TAG
               ? NULL
               : group_channel(group, transfer->source, transfer->receive_tag);
}

static uint64_t next_received_id(const struct transfer *transfer, const struct channel *channel)
{
    return message_id(transfer, channel->world_rank, mpi_world_rank, transfer->receive_tag,
                      channel->received);
}

static enum collective_pattern pattern_of(const struct mpi_call *call)
{
    const struct group *group = call->group;
    if (!group || group->is_inter)
        return COLLECTIVE_LOOSE;
    if (call->traits & MPI_FINALIZES)
        return COLLECTIVE_OF_FINALIZE;
    if (call->traits & MPI_TO_ROOT && call_int(call, 'r') != group->rank)
        return COLLECTIVE_TO_ROOT;
    if (call->traits & MPI_FROM_ROOT)
        return call_int(call, 'r') == group->rank ? COLLECTIVE_AS_ROOT : COLLECTIVE_NEEDS_ROOT;
    bool has_data =
        call_has(call, 'N') ? call_int(call, 'N') : !call_has(call, 'n') || call_int(call, 'n');
    return call->traits & MPI_NEEDS_ALL && has_data ? COLLECTIVE_OF_ALL : COLLECTIVE_LOOSE;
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
        transfer->receive_tag = call_receive_tag(call);
        transfer->receives = transfer->source != mpi_abi.no_process;
    }
}

static struct wire_collective collective_of(const struct mpi_call *call)
{
    // Members may start persistent ones in any order.
    if (call->traits & MPI_STARTS)
        return (struct wire_collective){.name = 0, .root = -1, .count = 0};
    // Only reductions must have one count: elsewhere, other types can make up for it.
    bool reduces = (call->traits & (MPI_MIRRORS | MPI_FROM_ROOT)) == MPI_MIRRORS &&
                   !call->group->is_inter,
         has_root = call_has(call, 'r') && !call->group->is_inter;
    return (struct wire_collective){.name = call->name,
                                    .root = has_root ? call_int(call, 'r') : -1,
                                    .count = reduces ? (uint32_t)call_int(call, 'n') : 0};
}

static void arrive_at_collective(struct transfer *transfer, struct mpi_call *call)
{
    struct group *group = group_of(transfer);
    if (!group || !(group->is_in_step || group->late_hash))
        return;
    transfer->number = (uint32_t)++group->collectives;
    if (LIKELY(group->is_in_step)) {
        transfer->match_id = hash_word(group->id) + group->collectives;
        group_enter(&group->published, group->collectives, collective_of(call));
    } else {
        transfer->match_id = late_id(group->late_hash, group->collectives);
    }
    CALL_ARGUMENT(call, ARG_MEMBERS, ARGUMENT_INT,
                  group->size + (group->is_inter ? group->partners : 0));
    CALL_ARGUMENT(call, ARG_PATTERN, ARGUMENT_KEY, transfer->pattern);
    CALL_ARGUMENT(call, ARG_JOINS, ARGUMENT_KEY, transfer->match_id);
}

void transfer_arrive(struct transfer *transfer, struct mpi_call *call)
{
    transfer->match_id = 0;
    if (transfer->is_collective)
        arrive_at_collective(transfer, call);
    struct channel *channel =
        transfer->sends ? channel_of(transfer, transfer->destination, transfer->send_tag) : NULL;
    if (!channel)
        return;
    transfer->match_id = message_id(transfer, mpi_world_rank, channel->world_rank,
                                    transfer->send_tag, channel->sent++);
    CALL_ARGUMENT(call, ARG_PEER, ARGUMENT_INT, channel->world_rank);
    CALL_ARGUMENT(call, ARG_TAG, ARGUMENT_INT, transfer->send_tag);
    bool is_in_step = transfer->group->is_in_step;
    open_call_note_message(call->open, is_in_step ? transfer->match_id : 0);
    if (transfer->match_id && is_in_step)
        CALL_ARGUMENT(call, ARG_MESSAGE, ARGUMENT_LINK_FROM, transfer->match_id);
    else if (transfer->match_id)
        CALL_ARGUMENT(call, ARG_SENDS, ARGUMENT_KEY, transfer->match_id);
}

static ALWAYS_INLINE struct wire_need need_of(const struct group *group, enum need_kind kind,
                                              int peer, int tag, uint64_t number)
{
    return (struct wire_need){.group = group->published.ref,
                              .kind = kind,
                              .peer = peer,
                              .tag = tag,
                              .number = group->is_in_step ? number : 0};
}

void transfer_add_needs(const struct transfer *transfer, struct open_call *open)
{
    const struct group *group = group_of(transfer);
    if (!group)
        return;
    if (transfer->is_collective) {
        // The transfer has only the low half of its number.
        uint32_t later = (uint32_t)group->collectives - transfer->number;
        open_call_need(open, need_of(group, NEED_COLLECTIVE, PEER_ANY, 0,
                                     transfer->match_id ? group->collectives - later : 0));
    }
    if (transfer->receives) {
        int source = transfer->source == mpi_abi.any_source ? PEER_ANY : transfer->source;
        // Either half of an MPI_Sendrecv may be complete.
        const struct channel *channel = transfer->sends && !transfer->posted_ticks
                                            ? channel_if_in_order(transfer->group, transfer)
                                            : NULL;
        open_call_need(
            open, need_of(group, NEED_MESSAGE, source, transfer->receive_tag,
                          channel ? next_received_id(transfer, channel) : transfer->awaited_id));
    }
    if (transfer->sends)
        open_call_need(open, need_of(group, NEED_RECEIVER, transfer->destination,
                                     transfer->send_tag, transfer->match_id));
}

void transfer_withdraw(struct transfer *transfer)
{
    struct channel *channel =
        transfer->sends ? channel_of(transfer, transfer->destination, transfer->send_tag) : NULL;
    if (channel)
        channel->sent--;
    if (transfer->is_collective && transfer->match_id && group_of(transfer))
        transfer->group->published.shared->entered = --transfer->group->collectives;
}

void transfer_complete(const struct transfer *transfer, struct mpi_call *call)
{
    call->has_partner |= transfer->match_id != 0;
    if (transfer->match_id)
        CALL_ARGUMENT(call, ARG_COMPLETES, ARGUMENT_KEY, transfer->match_id);
}

void transfer_post_receive(struct transfer *transfer, uint64_t ticks)
{
    struct group *group = group_of(transfer);
    transfer->posted_ticks = ticks;
    transfer->is_numbered = false;
    if (!group)
        return;
    struct channel *channel = channel_if_in_order(group, transfer);
    transfer->awaited_id = channel ? next_received_id(transfer, channel) : 0;
    if ((transfer->is_numbered = channel))
        transfer->number = channel->received++;
    else
        group->unnumbered_receives++;
}

static void add_partner(struct mpi_call *call, const struct channel *channel, int tag)
{
    if (channel)
        CALL_ARGUMENT(call, ARG_PEER, ARGUMENT_INT, channel->world_rank);
    CALL_ARGUMENT(call, ARG_TAG, ARGUMENT_INT, tag);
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
    call->has_partner = true;
    CALL_ARGUMENT(call, ARG_RECEIVED, ARGUMENT_AMOUNT, status->bytes);
    uint64_t id = transfer->awaited_id ? transfer->awaited_id
                  : channel
                      ? message_id(transfer, channel->world_rank, mpi_world_rank, status->tag,
                                   transfer->is_numbered ? transfer->number : channel->received++)
                      : 0;
    open_call_note_message(call->open, id + MESSAGE_RECEIVED);
    if (id && transfer->posted_ticks)
        CALL_ARGUMENT(call, ARG_POSTED, ARGUMENT_TICKS,
                      excess(call->ticks, transfer->posted_ticks));
    if (id)
        CALL_ARGUMENT(call, ARG_MESSAGE,
                      transfer->group->is_in_step ? ARGUMENT_LINK_TO : ARGUMENT_KEY, id);
}

void transfer_probe(struct transfer *transfer, struct mpi_call *call, struct mpi_status status,
                    bool takes)
{
    struct channel *channel = channel_of(transfer, status.source, status.tag);
    add_partner(call, channel, status.tag);
    call->has_partner = true;
    if (!channel)
        return;
    uint64_t id =
        message_id(transfer, channel->world_rank, mpi_world_rank, status.tag, channel->received);
    if (id)
        CALL_ARGUMENT(call, ARG_PROBES, ARGUMENT_KEY, id);
    transfer->is_numbered = takes;
    transfer->number = channel->received;
    channel->received += takes;
}

void call_add_volume(struct mpi_call *call, struct volume volume)
{
    if (volume.sent)
        CALL_ARGUMENT(call, ARG_SENT, ARGUMENT_AMOUNT, volume.sent);
    if (volume.received)
        CALL_ARGUMENT(call, ARG_RECEIVED, ARGUMENT_AMOUNT, volume.received);
}
