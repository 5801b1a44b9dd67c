#include "sources/mpi/requests.h"

#include "bare/page.h"
#include "sources/mpi/traffic.h"

static struct word_map requests, messages;

void requests_begin(void)
{
    word_map_free(&requests);
    word_map_free(&messages);
}

// MPI may give the same request handle to all sends that complete at once.
void requests_add(struct mpi_call *call, mpi_handle request, const struct transfer *transfer)
{
    struct transfer *place = word_map_add(&requests, request, sizeof *place);
    if (!place) {
        session_count(FAILURE_NO_MEMORY);
        return;
    }
    if (place->is_active)
        transfer_complete(place, call);
    if (place->is_active && place->receives)
        transfer_finish_receive(place, call, NULL);
    *place = *transfer;
    place->is_active = !place->is_persistent;
}

void requests_hold_message(mpi_handle message, const struct transfer *transfer)
{
    struct transfer *place = word_map_add(&messages, message, sizeof *place);
    if (place)
        *place = *transfer;
}

struct transfer requests_take_message(mpi_handle message)
{
    struct transfer *place = word_map_find(&messages, message),
                    transfer = place ? *place : (struct transfer){0};
    if (place)
        word_map_remove(&messages, place);
    return transfer;
}

static size_t request_count(const struct mpi_call *call)
{
    return !call_word(call, 'q') ? 0
           : call_has(call, 'k') ? (size_t)MAX(call_int(call, 'k'), 0)
                                 : 1;
}

static void start(struct mpi_call *call, struct transfer *transfer)
{
    transfer->is_active = true;
    transfer_arrive(transfer, call);
    call_count_volume(call, transfer->volume);
    if (transfer->sends && transfer->group && transfer->group->id == transfer->group_id)
        traffic_add(call, transfer->group, transfer->destination, transfer->send_tag,
                    transfer->volume);
    call_flush(call);
    if (transfer->receives)
        transfer_post_receive(transfer, call->ticks);
}

static bool scratch_reach(struct scratch *scratch, size_t size)
{
    if (LIKELY(size <= scratch->size))
        return true;
    if (scratch->memory)
        sys_unmap(scratch->memory, scratch->size);
    size = ALIGN_UP(2 * size, page_size_bytes());
    scratch->memory = sys_map(size);
    scratch->size = scratch->memory ? size : 0;
    return scratch->memory;
}

long requests_before(struct mpi_call *call, struct scratch *scratch)
{
    size_t count = request_count(call), copy_bytes = ALIGN_UP(count * mpi_abi.handle_bytes, 8);
    long given = call_word(call, 'q');
    if (!count || !requests.count)
        return 0;
    for (size_t i = 0; i < count && call->traits & MPI_STARTS; i++) {
        struct transfer *transfer = word_map_find(&requests, handle_at(given, i));
        if (transfer)
            start(call, transfer);
    }
    if (call->traits & MPI_STARTS ||
        !scratch_reach(scratch, copy_bytes + count * mpi_abi.status_bytes))
        return 0;
    memcpy(scratch->memory, (const void *)given, count * mpi_abi.handle_bytes);
    if (call_has(call, 'S') && call_word(call, 'S') == mpi_abi.ignored_status)
        *call_word_pointer(call, 'S') = (long)(scratch->memory + copy_bytes);
    return (long)scratch->memory;
}

void requests_add_needs(const struct mpi_call *call)
{
    long given = call_word(call, 'q');
    for (size_t i = 0, count = request_count(call); i < count; i++) {
        const struct transfer *transfer = word_map_find(&requests, handle_at(given, i));
        if (transfer && transfer->is_active)
            transfer_add_needs(transfer, call->open);
    }
}

// MPICH leaves the status of MPI_Isendrecv empty, so there the request's own figures are used.
static struct mpi_status status_of(const struct mpi_call *call, const struct transfer *transfer,
                                   size_t index)
{
    if (transfer->sends && transfer->source >= 0 && transfer->receive_tag != MPI_ANY_TAG)
        return (struct mpi_status){.source = transfer->source,
                                   .tag = transfer->receive_tag,
                                   .bytes = transfer->volume.received};
    return mpi_status_at(call_word(call, 'S'), index);
}

static void finish(struct mpi_call *call, mpi_handle request, size_t status_index)
{
    struct transfer *transfer = word_map_find(&requests, request);
    if (!transfer)
        return;
    bool is_freed = call->traits & MPI_FREES_REQUEST;
    if (transfer->is_active && transfer->receives) {
        // Each record describes one message at most.
        if (call->has_message || call->arguments.count > MAX_ARGUMENTS / 2)
            call_flush(call);
        struct mpi_status status =
            is_freed ? (struct mpi_status){0} : status_of(call, transfer, status_index);
        transfer_finish_receive(transfer, call, is_freed ? NULL : &status);
        call->received_bytes += status.cancelled ? 0 : status.bytes;
        call->has_message = true;
    }
    if (call->arguments.count > MAX_ARGUMENTS - 4)
        call_flush(call);
    if (transfer->is_active)
        transfer_complete(transfer, call);
    transfer->is_active = false;
    if (!transfer->is_persistent || is_freed)
        word_map_remove(&requests, transfer);
}

void requests_after(struct mpi_call *call, long copy)
{
    size_t count = request_count(call);
    if (call_has(call, 'i') || call_has(call, 'I')) {
        const int *indices = (const int *)(call_word(call, 'i') | call_word(call, 'I'));
        int done = call_has(call, 'o') ? *(const int *)call_word(call, 'o') : 1;
        for (int i = 0; i < done; i++)
            if ((size_t)indices[i] < count)
                finish(call, handle_at(copy, (size_t)indices[i]), (size_t)i);
        return;
    }
    for (size_t i = 0; i < count; i++)
        finish(call, handle_at(copy, i), i);
}
