#include "sources/ucx/sizes.h"

#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "sources/ucx/abi.h"

// A program that never looks at its requests again must not fill the memory. These take 4 MiB.
#define MOST_PENDING 65536

// A receive that is under way, or a message that a probe has taken.
struct pending {
    struct wire_tally *tally; // NULL for a message
    uint64_t bytes;           // of a message
    bool is_stream;
};

struct pending_table {
    uint32_t spinlock;
    struct word_map by_address;
};

PROCESS_FIELD(struct pending_table, pending_of_process);

static void pending_put(uint64_t address, struct pending pending)
{
    struct pending_table *table = pending_of_process();
    spinlock_acquire(&table->spinlock);
    struct pending *place = table->by_address.count < MOST_PENDING
                                ? word_map_add(&table->by_address, address, sizeof pending)
                                : word_map_find(&table->by_address, address);
    if (place)
        *place = pending;
    spinlock_release(&table->spinlock);
}

static bool pending_take(uint64_t address, struct pending *pending)
{
    struct pending_table *table = pending_of_process();
    if (!LOAD(table->by_address.count))
        return false;
    spinlock_acquire(&table->spinlock);
    struct pending *place = word_map_find(&table->by_address, address);
    if (place) {
        *pending = *place;
        word_map_remove(&table->by_address, place);
    }
    spinlock_release(&table->spinlock);
    return place;
}

static const struct ucx_operation *operation_of(const struct hook_call *call)
{
    return (const struct ucx_operation *)ucx_word(call, ROLE_OPERATION);
}

static uint32_t mask_of(const struct hook_call *call)
{
    return operation_of(call) ? operation_of(call)->mask : 0;
}

// Only the program's own functions know the size of a generic datatype.
static uint64_t buffer_bytes(const struct hook_call *call)
{
    if (!ucx_has(call, ROLE_COUNT))
        return ucx_function_of(call)->fixed_bytes;
    uint64_t count = ucx_word(call, ROLE_COUNT);
    if (!ucx_has(call, ROLE_DATATYPE) && !(mask_of(call) & OPERATION_HAS_DATATYPE))
        return count;
    uint64_t datatype =
                 operation_of(call) ? operation_of(call)->datatype : ucx_word(call, ROLE_DATATYPE),
             class = datatype % (1 << DATATYPE_CLASS_BITS), bytes = 0;
    if (class == DATATYPE_CONTIGUOUS)
        return count * (datatype >> DATATYPE_CLASS_BITS);
    const struct ucx_vector *vectors = (const struct ucx_vector *)ucx_word(call, ROLE_BUFFER);
    for (uint64_t i = 0; class == DATATYPE_VECTOR && vectors && i < count; i++)
        bytes += vectors[i].bytes;
    return class == DATATYPE_VECTOR ? bytes : SIZE_UNKNOWN;
}

// A receive that finds its message there gives no request, and before UCX 1.16 nothing else that
// tells its size. So kymo looks first, with a probe that leaves the message where it is.
static uint64_t arrived_bytes(const struct hook_call *call)
{
    struct pending message;
    if (ucx_has(call, ROLE_MESSAGE))
        return pending_take(ucx_word(call, ROLE_MESSAGE), &message) && !message.tally
                   ? message.bytes
                   : SIZE_UNKNOWN;
    word_function *probe = operation_of(call) && !(mask_of(call) & OPERATION_NEEDS_REQUEST)
                               ? ucx_helper(call, UCX_TAG_PROBE)
                               : NULL;
    struct ucx_message_info info;
    return probe && probe(call->a, call->d, call->e, false, (long)&info, 0) ? info.bytes
                                                                            : SIZE_UNKNOWN;
}

static bool stream_fills_buffer(const struct hook_call *call)
{
    uint64_t flags = mask_of(call) & OPERATION_HAS_FLAGS ? operation_of(call)->flags
                                                         : ucx_word(call, ROLE_FLAGS);
    return flags & STREAM_WAITS_FOR_ALL;
}

struct ucx_sizes sizes_before(const struct hook_call *call)
{
    enum ucx_action action = ucx_function_of(call)->action;
    if (action == UCX_RECEIVES_TAGGED)
        return (struct ucx_sizes){.received = arrived_bytes(call)};
    if (action == UCX_RECEIVES_STREAM)
        return (struct ucx_sizes){.received = stream_fills_buffer(call) ? buffer_bytes(call)
                                                                        : SIZE_UNKNOWN};
    if (action != UCX_SENDS && action != UCX_GETS && action != UCX_SWAPS)
        return (struct ucx_sizes){0};
    uint64_t bytes = buffer_bytes(call);
    bool fetches = action == UCX_GETS || (action == UCX_SWAPS && !operation_of(call)) ||
                   (action == UCX_SWAPS && mask_of(call) & OPERATION_HAS_REPLY);
    return (struct ucx_sizes){.sent = action == UCX_GETS      ? 0
                                      : bytes == SIZE_UNKNOWN ? bytes
                                                              : bytes + ucx_word(call, ROLE_HEADER),
                              .received = fetches ? bytes : 0};
}

uint64_t sizes_received(const struct hook_call *call, long result, uint64_t guess)
{
    const uint64_t *length = (const uint64_t *)ucx_word(call, ROLE_LENGTH);
    enum ucx_action action = ucx_function_of(call)->action;
    struct pending earlier; // at the same address, of which the program has never asked
    if (result && (action == UCX_RECEIVES_TAGGED || action == UCX_RECEIVES_STREAM))
        pending_take((uint64_t)result, &earlier);
    if (action != UCX_RECEIVES_STREAM)
        return guess;
    // The call without a buffer gives the data, or NULL if there is none.
    if (!ucx_has(call, ROLE_BUFFER))
        return result && length ? *length : 0;
    return !result && length ? *length : guess;
}

static void settle(const struct pending *pending, uint64_t bytes)
{
    if (!pending->tally || bytes == SIZE_UNKNOWN)
        return;
    FETCH_ADD(pending->tally->values[UCX_UNSIZED], UINT64_MAX);
    tally_add(pending->tally, UCX_RECEIVED_BYTES, bytes);
}

void sizes_follow(uint64_t request, struct wire_tally *tally, bool is_stream)
{
    pending_put(request, (struct pending){.tally = tally, .bytes = 0, .is_stream = is_stream});
}

void sizes_note_probe(const struct hook_call *call, uint64_t message)
{
    const struct ucx_message_info *info = (const struct ucx_message_info *)call->e;
    if ((int)call->d)
        pending_put(message,
                    (struct pending){.tally = NULL, .bytes = info->bytes, .is_stream = false});
}

// Of UCX's tests only this one takes a request of any kind, which an address may be by now.
static void settle_tagged(const struct hook_call *call, const struct pending *pending)
{
    word_function *test = pending->is_stream ? NULL : ucx_helper(call, UCX_REQUEST_TEST);
    struct ucx_message_info info = {.tag = 0, .bytes = SIZE_UNKNOWN};
    int status = test ? ucx_status(test(call->a, (long)&info, 0, 0, 0, 0)) : UCS_INPROGRESS;
    if (status != UCS_INPROGRESS)
        settle(pending, status == UCS_OK ? info.bytes : 0);
}

long sizes_call_on_request(const struct hook_call *call)
{
    const struct ucx_function *function = ucx_function_of(call);
    struct pending pending;
    if (function->action == UCX_FREES_REQUEST) {
        if (pending_take((uint64_t)call->a, &pending))
            settle_tagged(call, &pending);
        return hook_call_original(call);
    }
    long result = hook_call_original(call);
    bool is_done =
        function->result == GIVES_STATUS ? ucx_status(result) != UCS_INPROGRESS : (int)result;
    if (!is_done || !pending_take((uint64_t)call->a, &pending))
        return result;
    if (function->action == UCX_TESTS_STREAM)
        settle(&pending, ucx_status(result) == UCS_OK ? *(const uint64_t *)call->b : 0);
    else if (pending.is_stream) // the program may yet ask for its size
        pending_put((uint64_t)call->a, pending);
    else
        settle_tagged(call, &pending);
    return result;
}
