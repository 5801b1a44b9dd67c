#include "sources/mpi/describe.h"

#include "sources/mpi/traffic.h"

static enum group_kind kind_of(char role)
{
    return role == 'c' || role == 'x'   ? GROUP_COMMUNICATOR
           : role == 'w' || role == 'y' ? GROUP_WINDOW
                                        : GROUP_FILE;
}

static mpi_handle group_handle_at(enum group_kind kind, long place)
{
    return !place ? 0 : kind == GROUP_FILE ? *(const uint64_t *)place : handle_at(place, 0);
}

static void find_group(struct mpi_call *call, struct progress *progress)
{
    char role = (char)call->function->group_role;
    if (call->traits & MPI_FINALIZES)
        call->group = group_find(GROUP_COMMUNICATOR, mpi_abi.world);
    if (!role)
        return;
    enum group_kind kind = kind_of(role);
    long word = call_word(call, role);
    progress->group_handle = role >= 'x'          ? group_handle_at(kind, word)
                             : kind == GROUP_FILE ? (uint64_t)word
                                                  : handle_in(word);
    call->group = group_find(kind, progress->group_handle);
    if (call->group)
        CALL_ARGUMENT(call, "communicator", ARGUMENT_UINT,
                      call->group->handle == mpi_abi.world ? 0 : call->group->id >> 40);
}

static void add_world_rank(struct mpi_call *call, arena_ref name, int rank)
{
    if (!call->recorded)
        return;
    int tag = MAX(call_int(call, 'h'), 0); // the channel that it will use anyway
    const struct channel *channel = call->group ? group_channel(call->group, rank, tag) : NULL;
    if (channel)
        arguments_add(&call->arguments, name, ARGUMENT_INT, (uint64_t)(int64_t)channel->world_rank);
}

void describe_before(struct mpi_call *call, struct progress *progress)
{
    if (call_has(call, 'q'))
        return;
    find_group(call, progress);
    if (call_has(call, 'M') && call_word(call, 'M'))
        progress->transfer = requests_take_message(handle_at(call_word(call, 'M'), 0));
    else
        transfer_describe(&progress->transfer, call);
    if (call_has(call, 'r'))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, "root"), call_int(call, 'r'));
    if (call_has(call, 's') && call_has(call, 'R') && !call_has(call, 'd')) {
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, ARG_PEER), call_int(call, 's'));
        CALL_ARGUMENT(call, ARG_TAG, ARGUMENT_INT, (int64_t)call_receive_tag(call));
    }
    if (call_has(call, 'd') && !call_has(call, 'g'))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, ARG_PEER), call_int(call, 'd'));
    // So that a receive that never returns shows whom it waits for.
    if (call_has(call, 's') && !call_has(call, 'R') && !(call->traits & MPI_POLLS))
        add_world_rank(call, CONSTANT_NAME(NAME_PLAIN, "source"), call_int(call, 's'));
    if (!progress->transfer.is_persistent)
        transfer_arrive(&progress->transfer, call);
    if (call_has(call, 'S') && call_word(call, 'S') == mpi_abi.ignored_status)
        *call_word_pointer(call, 'S') = (long)progress->status;
}

static void update_groups(struct mpi_call *call, const struct progress *progress)
{
    char role = (char)call->function->group_role;
    if (role == 'c' && !call->group)
        call->group = group_register(GROUP_COMMUNICATOR, progress->group_handle, NULL, false);
    if (role >= 'x' && call->group)
        group_forget(call->group);
    for (enum group_kind kind = 0; kind < GROUP_KINDS; kind++) {
        long place = call_word(call, "CWF"[kind]);
        bool is_like_it = kind != GROUP_COMMUNICATOR || call->traits & MPI_COPIES;
        if (place && (call->group || !is_like_it))
            group_register(kind, group_handle_at(kind, place), is_like_it ? call->group : NULL,
                           agent.arguments != NULL);
    }
}

static void describe_receive(struct mpi_call *call, struct transfer *transfer)
{
    struct mpi_status status = mpi_status_at(call_word(call, 'S'), 0);
    if (call->traits & MPI_PROBES) {
        transfer_probe(transfer, call, status, call_has(call, 'm'));
        if (call_has(call, 'm'))
            requests_hold_message(handle_at(call_word(call, 'm'), 0), transfer);
        return;
    }
    transfer_finish_receive(transfer, call, &status);
    call->received_bytes += status.cancelled ? 0 : status.bytes;
    // The slice's own peer and tag are those of the send.
    if (transfer->sends)
        call_flush(call);
}

void describe_after(struct mpi_call *call, struct progress *progress)
{
    struct transfer *transfer = &progress->transfer;
    if (call_has(call, 'q')) {
        if (progress->requests)
            requests_after(call, progress->requests);
        return;
    }
    if (transfer->receives && call_has(call, 'S'))
        describe_receive(call, transfer);
    if (call_has(call, 't') || call_has(call, 'T') || call_has(call, 'u'))
        transfer->volume = call_volume(call);
    if (!transfer->is_persistent)
        call_count_volume(
            call, (struct volume){.sent = transfer->volume.sent,
                                  .received = transfer->receives ? 0 : transfer->volume.received});
    if (call_has(call, 'd') && !transfer->is_persistent)
        traffic_add(
            call, call->group, call_int(call, 'd'), call_int(call, 'g'),
            (struct volume){.sent = transfer->volume.sent,
                            .received = call_has(call, 'g') ? 0 : transfer->volume.received});
    if (!call_has(call, 'R')) {
        transfer_complete(transfer, call);
    } else if (transfer->sends || transfer->receives || transfer->is_collective) {
        if (transfer->receives && !transfer->is_persistent && !call_has(call, 'M'))
            transfer_post_receive(transfer, progress->start_ticks);
        requests_add(call, handle_at(call_word(call, 'R'), 0), transfer);
    }
    if (UNLIKELY(call->function->changes_groups || (call_has(call, 'c') && !call->group)))
        update_groups(call, progress);
}
