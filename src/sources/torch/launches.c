// The methods of the back ends, which have the same parameters in all of them.
#include "agent/state.h"
#include "sources/torch/tensors.h"
#include "sources/torch/works.h"

// The Work is returned through the first word, and `this` is the second.
enum { WORD_WORK, WORD_BACK_END, WORD_FIRST, WORD_SECOND, WORD_THIRD };

enum flow {
    FLOW_AMONG_ALL,
    FLOW_LOOSE, // some members need nothing from some others
    FLOW_BROADCAST,
    FLOW_SCATTER,
    FLOW_SEND,
    FLOW_RECEIVE,
    FLOW_RECEIVE_ANY,
    FLOW_BARRIER,
};

// Outputs come before inputs. A method with only one of the two works in place.
struct method {
    const char *name, *wait_name;
    enum flow flow;
    enum tensors_form outputs, inputs;
    bool only_queues; // on a GPU's stream, so that a wait may end before the others have come
};

// One method may be made of others, which then count as part of it.
struct launch {
    bool is_open;
    long inner_work;
    struct transfer transfer;
};

THREAD_STATE(struct launch, launch_of);

static void describe_collective(const struct hook_call *call, const struct method *method,
                                struct transfer *transfer, struct arguments *arguments)
{
    const struct ticket *ticket = &transfer->ticket;
    const long *inputs = &call->words[method->outputs ? WORD_SECOND : WORD_FIRST];
    uint64_t sent = tensors_bytes(method->inputs, *inputs),
             received = method->outputs ? tensors_bytes(method->outputs, call->words[WORD_FIRST])
                        : method->flow == FLOW_LOOSE ? 0
                                                     : sent;
    bool has_root = method->flow == FLOW_BROADCAST || method->flow == FLOW_SCATTER;
    // The options follow the inputs, and begin with the root.
    int64_t root = has_root ? *(const int64_t *)inputs[1] : -1;
    transfer->ticket = group_next_collective(
        transfer->back_end,
        (struct wire_collective){.name = transfer->name, .root = (int32_t)root, .count = 0},
        method->only_queues);
    // Without data a member has nothing to wait for.
    enum collective_pattern pattern =
        method->flow == FLOW_BARRIER || (method->flow == FLOW_AMONG_ALL && sent) ? COLLECTIVE_OF_ALL
                                                                                 : COLLECTIVE_LOOSE;
    if (has_root) {
        bool is_root = root == ticket->rank;
        pattern = is_root ? COLLECTIVE_AS_ROOT : COLLECTIVE_NEEDS_ROOT;
        if (method->flow == FLOW_BROADCAST)
            *(is_root ? &received : &sent) = 0;
    }
    transfer_add_arguments(transfer, arguments);
    transfer->sent_bytes = sent;
    transfer->received_bytes = received;
    if (!ticket->id)
        return;
    ADD_ARGUMENT(arguments, ARG_MEMBERS, ARGUMENT_INT, ticket->size);
    ADD_ARGUMENT(arguments, ARG_PATTERN, ARGUMENT_KEY,
                 method->only_queues ? COLLECTIVE_LOOSE : pattern);
    ADD_ARGUMENT(arguments, ARG_JOINS, ARGUMENT_KEY, ticket->id);
}

static void describe_message(const struct hook_call *call, const struct method *method,
                             struct transfer *transfer, struct arguments *arguments)
{
    bool sends = method->flow == FLOW_SEND, names_peer = method->flow != FLOW_RECEIVE_ANY;
    uint64_t bytes = tensors_bytes(TENSORS_LIST, call->words[WORD_FIRST]);
    transfer->kind = sends ? TRANSFER_SEND : names_peer ? TRANSFER_RECEIVE : TRANSFER_RECEIVE_ANY;
    transfer->tag = (int)call->words[names_peer ? WORD_THIRD : WORD_SECOND];
    *(sends ? &transfer->sent_bytes : &transfer->received_bytes) = bytes;
    transfer->posted_ticks = ticks_now();
    transfer->ticket = group_next_message(transfer->back_end,
                                          names_peer ? (int)call->words[WORD_SECOND] : PEER_ANY,
                                          transfer->tag, sends, method->only_queues);
    transfer_add_arguments(transfer, arguments);
    if (sends && transfer->ticket.id)
        ADD_ARGUMENT(arguments, ARG_MESSAGE, ARGUMENT_LINK_FROM, transfer->ticket.id);
}

// A back end checks its arguments before it counts the call.
static void launch_failed(struct thread *thread, const struct cleanup *cleanup)
{
    struct launch *open = launch_of_if_made(thread);
    if (open && EXCHANGE(open->is_open, false))
        group_withdraw(open->transfer.back_end, &open->transfer.ticket);
    transfer_end_with_error(thread, cleanup);
}

static long launch(const struct hook_call *call, const struct method *method)
{
    struct thread *thread = thread_current();
    struct launch *open = thread && torch_is_supported() ? launch_of(thread) : NULL;
    const long *work = (const long *)call->words[WORD_WORK];
    if (!open || open->is_open) {
        long result = hook_call_original_wide(call);
        if (open)
            open->inner_work = *work;
        return result;
    }
    memset(open, 0, sizeof *open);
    struct transfer *transfer = &open->transfer;
    transfer->back_end = call->words[WORD_BACK_END];
    transfer->name = name_intern(NAME_MPI, method->name);
    transfer->wait_name = name_intern(NAME_MPI, method->wait_name);
    struct arguments arguments;
    arguments.count = 0;
    if (method->flow >= FLOW_SEND && method->flow <= FLOW_RECEIVE_ANY)
        describe_message(call, method, transfer, &arguments);
    else
        describe_collective(call, method, transfer, &arguments);
    struct cleanup cleanup = {.run = launch_failed,
                              .span = span_begin(thread, transfer->name, &arguments)};
    open->is_open = true;
    long result = torch_call_original(thread, call, &cleanup);
    open->is_open = false;
    arguments.count = 0;
    transfer_add_site(cleanup.span, &arguments);
    if (transfer->sent_bytes)
        ADD_ARGUMENT(&arguments, ARG_SENT, ARGUMENT_AMOUNT, transfer->sent_bytes);
    if (transfer->received_bytes && transfer->kind == TRANSFER_COLLECTIVE)
        ADD_ARGUMENT(&arguments, ARG_RECEIVED, ARGUMENT_AMOUNT, transfer->received_bytes);
    span_end(thread_recorded(), cleanup.span, &arguments);
    // If there was an inner method, the outer one's Work only waits for the inner one's.
    if (thread_recorded())
        transfer_launched(open->inner_work ? open->inner_work : *work, transfer);
    return result;
}

#define BACK_END_METHOD(function, where, queues, call_name, how, output_form, input_form)         \
    HOOK_EVERY_COPY(function, IN_##where)                                                         \
    {                                                                                             \
        static const struct method method = {.name = "torch.distributed." call_name,              \
                                             .wait_name = "torch.distributed." call_name ".wait", \
                                             .flow = FLOW_##how,                                  \
                                             .outputs = TENSORS_##output_form,                    \
                                             .inputs = TENSORS_##input_form,                      \
                                             .only_queues = (queues)};                            \
        return launch(call, &method);                                                             \
    }
#define METHOD(rest, ...)                                                        \
    BACK_END_METHOD(_ZN4c10d16ProcessGroupGloo##rest, TORCH, false, __VA_ARGS__) \
    BACK_END_METHOD(_ZN4c10d16ProcessGroupNCCL##rest, TORCH_GPU, true, __VA_ARGS__)

// clang-format off
METHOD(9allreduceERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE, "all_reduce", AMONG_ALL, NONE, LIST)
METHOD(16allreduce_sparseERSt6vectorIN2at6TensorESaIS3_EERKNS_16AllreduceOptionsE, "all_reduce", AMONG_ALL, NONE, LIST)
METHOD(19allreduce_coalescedERSt6vectorIN2at6TensorESaIS3_EERKNS_25AllreduceCoalescedOptionsE, "all_reduce", AMONG_ALL, NONE, LIST)
METHOD(9broadcastERSt6vectorIN2at6TensorESaIS3_EERKNS_16BroadcastOptionsE, "broadcast", BROADCAST, NONE, LIST)
METHOD(6reduceERSt6vectorIN2at6TensorESaIS3_EERKNS_13ReduceOptionsE, "reduce", LOOSE, NONE, LIST)
METHOD(6gatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_13GatherOptionsE, "gather", LOOSE, LISTS, LIST)
METHOD(7scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_14ScatterOptionsE, "scatter", SCATTER, LIST, LISTS)
METHOD(9allgatherERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, LISTS, LIST)
METHOD(19allgather_coalescedERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, LISTS, LIST)
METHOD(14reduce_scatterERSt6vectorIN2at6TensorESaIS3_EERS1_IS5_SaIS5_EERKNS_20ReduceScatterOptionsE, "reduce_scatter", AMONG_ALL, LIST, LISTS)
METHOD(8alltoallERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_15AllToAllOptionsE, "all_to_all", LOOSE, LIST, LIST)
METHOD(7barrierERKNS_14BarrierOptionsE, "barrier", BARRIER, NONE, NONE)
METHOD(4sendERSt6vectorIN2at6TensorESaIS3_EEii, "send", SEND, NONE, LIST)
METHOD(4recvERSt6vectorIN2at6TensorESaIS3_EEii, "recv", RECEIVE, NONE, LIST)
METHOD(13recvAnysourceERSt6vectorIN2at6TensorESaIS3_EEi, "recv", RECEIVE_ANY, NONE, LIST)
// These have been renamed.
METHOD(15_allgather_baseERN2at6TensorES3_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, ONE, ONE)
METHOD(17all_gather_singleERN2at6TensorES3_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, ONE, ONE)
METHOD(31allgather_into_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, LIST, LIST)
METHOD(27all_gather_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_16AllgatherOptionsE, "all_gather", AMONG_ALL, LIST, LIST)
METHOD(20_reduce_scatter_baseERN2at6TensorES3_RKNS_20ReduceScatterOptionsE, "reduce_scatter", AMONG_ALL, ONE, ONE)
METHOD(21reduce_scatter_singleERN2at6TensorES3_RKNS_20ReduceScatterOptionsE, "reduce_scatter", AMONG_ALL, ONE, ONE)
METHOD(31reduce_scatter_tensor_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_20ReduceScatterOptionsE, "reduce_scatter", AMONG_ALL, LIST, LIST)
METHOD(31reduce_scatter_single_coalescedERSt6vectorIN2at6TensorESaIS3_EES6_RKNS_20ReduceScatterOptionsE, "reduce_scatter", AMONG_ALL, LIST, LIST)
METHOD(13alltoall_baseERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE, "all_to_all", LOOSE, ONE, ONE)
METHOD(17all_to_all_singleERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE, "all_to_all", LOOSE, ONE, ONE)
// clang-format on
