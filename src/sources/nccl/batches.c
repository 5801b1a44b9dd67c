#include "sources/nccl/batches.h"

#include "agent/notifiers.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "agent/word_map.h"
#include "bare/communication.h"
#include "sources/nccl/tool_api.h"

// A tracer reports some thousands of kernels at once.
#define RING_BATCHES (UINT64_C(1) << 14)
#define RING_CALLS (UINT64_C(1) << 16)
// A purpose is a batch's serial, and below it which of its kernels this is.
#define PART_BITS 8
#define PART_OF_GRAPH ((1u << PART_BITS) - 1)

struct batch {
    uint64_t serial;
    struct membership membership;
    const char *name;
    uint64_t stream, number; // the second of its first collective
    uint64_t bytes, bus_bytes;
    uint64_t first_call;
    uint32_t calls, collectives, launches;
    uint32_t graph_batches, graph_reports; // in the first of a graph's launch
    bool is_of_all, has_work, is_withdrawn;
};

struct entered_call {
    struct nccl_call call;
    uint64_t identity; // of a message
};

// Each batch's calls end with one that has no hook.
struct graph {
    struct call_list calls;
    uint64_t stream;
    long handle;
    bool is_unordered; // its kernels cannot be told apart by the order in which they run
};

struct batches {
    uint32_t spinlock;
    bool has_noted;
    uint64_t last_serial, end_call;
    struct word_map graphs;
    struct batch ring[RING_BATCHES];
    struct entered_call calls[RING_CALLS];
};

struct expectation {
    struct batch_run run;
    uint64_t generation;
};

PROCESS_STATE(struct batches, batches_of_process);
THREAD_FIELD(struct expectation, expectation_of);

static struct batches *lock(void)
{
    struct batches *all = thread_current() ? batches_of_process() : NULL;
    if (all)
        spinlock_acquire(&all->spinlock);
    return all;
}

// Most programs have no NCCL, and then pay no lock.
static struct batches *lock_if_used(void)
{
    return thread_current() && LOAD(*batches_of_process_pointer()) ? lock() : NULL;
}

static void unlock(struct batches *all)
{
    if (all)
        spinlock_release(&all->spinlock);
}

// These two give NULL for what the rings no longer hold.
static struct batch *batch_at(struct batches *all, uint64_t serial)
{
    struct batch *batch = &all->ring[serial % RING_BATCHES];
    return serial && batch->serial == serial ? batch : NULL;
}

static const struct entered_call *call_of(const struct batches *all, const struct batch *batch,
                                          uint32_t index)
{
    return index < batch->calls && all->end_call - batch->first_call <= RING_CALLS
               ? &all->calls[(batch->first_call + index) % RING_CALLS]
               : NULL;
}

// The formulas are those of nccl-tests.
static void add_collective(struct batch *batch, const struct nccl_call *call, uint64_t number)
{
    uint64_t size = batch->membership.size, bytes = call->count * call->element_bytes;
    bool has_parts = call->shape == SHAPE_PARTS_OF_ALL || call->shape == SHAPE_PARTS_OF_ROOT;
    batch->bytes += has_parts ? bytes * size : bytes;
    batch->bus_bytes += has_parts                     ? bytes * (size - 1)
                        : call->shape == SHAPE_ROOTED ? bytes
                                                      : 2 * (bytes - bytes / size);
    batch->is_of_all |= bytes && call->shape <= SHAPE_PARTS_OF_ALL;
    batch->has_work |= call->count != 0;
    batch->number = batch->collectives++ ? batch->number : number;
}

static const char *joined_name(const struct batch *batch, const struct nccl_call *call)
{
    return !batch->name || text_equal(batch->name, call->hook->name) ? call->hook->name
           : batch->collectives || !call_is_message(call)            ? NCCL_MIXED_CALLS
                                                                     : NCCL_MESSAGES;
}

// Of those calls that have the first one's communicator. A link carries both directions at once.
static void make_batch(struct batches *all, const struct nccl_call *calls, size_t count)
{
    struct membership membership = communicator_membership(calls->handle);
    if (!membership.size)
        return;
    struct batch *batch = &all->ring[++all->last_serial % RING_BATCHES];
    uint64_t moved[2] = {0, 0}, moved_out[2] = {0, 0};
    memset(batch, 0, sizeof *batch);
    batch->serial = all->last_serial;
    batch->membership = membership;
    batch->first_call = all->end_call;
    for (const struct nccl_call *call = calls; call < calls + count; call++) {
        if (call->handle != calls->handle)
            continue;
        struct entered_call *entered = &all->calls[all->end_call++ % RING_CALLS];
        memcpy(&entered->call, call, sizeof *call);
        entered->identity = communicator_enter(call);
        batch->name = joined_name(batch, call);
        batch->stream = call->stream;
        batch->calls++;
        if (!call_is_message(call)) {
            add_collective(batch, call, entered->identity);
            continue;
        }
        uint64_t bytes = call->count * call->element_bytes;
        moved[call->shape == SHAPE_SEND] += bytes;
        moved_out[call->shape == SHAPE_SEND] += (uint32_t)call->peer == membership.rank ? 0 : bytes;
        batch->has_work = true;
    }
    batch->bytes += MAX(moved[0], moved[1]);
    batch->bus_bytes += MAX(moved_out[0], moved_out[1]);
}

struct batch_run batches_make(const struct nccl_call *calls, size_t count)
{
    struct batches *all = count ? lock() : NULL;
    if (!all)
        return (struct batch_run){0};
    struct batch_run run = {.first = all->last_serial + 1};
    for (size_t i = 0; i < count; i++) {
        size_t earlier = i;
        while (earlier && calls[earlier - 1].handle != calls[i].handle)
            earlier--;
        if (!earlier)
            make_batch(all, calls + i, count - i);
    }
    run.count = all->last_serial + 1 - run.first;
    unlock(all);
    return run;
}

static void withdraw(const struct batches *all, struct batch *batch)
{
    for (uint32_t i = 0; !batch->is_withdrawn && call_of(all, batch, i); i++)
        communicator_withdraw(&call_of(all, batch, i)->call);
    batch->is_withdrawn = true;
}

void batches_withdraw(struct batch_run run)
{
    struct batches *all = lock_if_used();
    for (uint64_t serial = run.first; all && serial < run.first + run.count; serial++)
        if (batch_at(all, serial))
            withdraw(all, batch_at(all, serial));
    unlock(all);
}

void batches_expect_launches(struct batch_run run)
{
    if (thread_current())
        *expectation_of(thread_current()) = (struct expectation){run, agent.generation};
}

static void pass_on_expectation(struct thread *creator, struct thread *child,
                                UNUSED struct hook *hook)
{
    *expectation_of(child) = *expectation_of(creator);
}

ON(before_thread_create, pass_on_expectation, &agent.options.gpu);

// NCCL launches each batch on a stream of its calls. It takes a process's members of one
// communicator from the last to the first, and different communicators in an order of its own.
static struct batch *launched_batch(struct batches *all, struct batch_run run, uint64_t stream,
                                    bool is_kernel)
{
    struct batch *found = NULL;
    for (uint64_t serial = run.first; serial < run.first + run.count; serial++) {
        struct batch *batch = batch_at(all, serial);
        if (!batch || !batch->has_work || (!is_kernel && batch->membership.size > 1) ||
            (batch->stream != stream && (run.count > 1 || !is_kernel)))
            continue;
        if (found && found->membership.id != batch->membership.id)
            return NULL;
        found = !found || batch->launches <= found->launches ? batch : found;
    }
    return found;
}

static struct graph *graph_for(struct batches *all, uint64_t key)
{
    return word_map_add(&all->graphs, key, sizeof(struct graph));
}

// The calls will be entered each time that the graph is launched, and not now.
static void capture_batches(struct batches *all, struct batch_run run, const struct batch *launched,
                            uint64_t capture)
{
    struct graph *graph = graph_for(all, capture);
    if (graph && (!launched || launched->launches > 1 || launched->membership.size == 1))
        graph->is_unordered = true;
    for (uint64_t serial = run.first; graph && serial < run.first + run.count; serial++) {
        struct batch *batch = batch_at(all, serial);
        if (!batch || batch->is_withdrawn || (launched && batch != launched && batch->has_work))
            continue;
        for (uint32_t i = 0; call_of(all, batch, i); i++)
            graph->is_unordered |= !call_list_add(&graph->calls, &call_of(all, batch, i)->call);
        long handle = graph->calls.count ? graph->calls.items[graph->calls.count - 1].handle : 0;
        graph->is_unordered |=
            !batch->has_work || !call_list_add(&graph->calls, &(struct nccl_call){0});
        // The kernels of one communicator run in turn, and so do those of one stream.
        if (graph->calls.count > batch->calls + 1) {
            graph->handle = graph->handle == handle ? handle : 0;
            graph->stream = graph->stream == batch->stream ? batch->stream : UINT64_MAX;
        } else {
            graph->handle = handle;
            graph->stream = batch->stream;
        }
        graph->is_unordered |= !graph->handle && graph->stream == UINT64_MAX;
        withdraw(all, batch);
    }
}

uint64_t kymo_nccl_launch(uint64_t stream, bool is_kernel, uint64_t capture)
{
    struct thread *thread = thread_current();
    if (LIKELY(!thread || !expectation_of(thread)->run.count))
        return 0;
    struct expectation expected = *expectation_of(thread);
    struct batches *all = expected.generation == agent.generation ? lock_if_used() : NULL;
    struct batch *batch = all ? launched_batch(all, expected.run, stream, is_kernel) : NULL;
    uint64_t purpose = 0;
    if (batch && batch->launches < PART_OF_GRAPH)
        purpose = batch->serial << PART_BITS | batch->launches++;
    if (all && capture && (batch || is_kernel))
        capture_batches(all, expected.run, batch, capture);
    unlock(all);
    return capture ? 0 : purpose;
}

static void forget_graph(struct batches *all, uint64_t key)
{
    struct graph *graph = word_map_find(&all->graphs, key);
    if (graph) {
        call_list_free(&graph->calls);
        word_map_remove(&all->graphs, graph);
    }
}

void kymo_nccl_forget_graph(uint64_t graph)
{
    struct batches *all = lock_if_used();
    if (all)
        forget_graph(all, graph);
    unlock(all);
}

void kymo_nccl_copy_graph(uint64_t from, uint64_t to)
{
    struct batches *all = from != to ? lock_if_used() : NULL;
    if (all)
        forget_graph(all, to);
    struct graph *copy = all && word_map_find(&all->graphs, from) ? graph_for(all, to) : NULL;
    if (copy) {
        const struct graph *graph = word_map_find(&all->graphs, from);
        copy->is_unordered = graph->is_unordered;
        for (size_t i = 0; i < graph->calls.count; i++)
            copy->is_unordered |= !call_list_add(&copy->calls, &graph->calls.items[i]);
    }
    unlock(all);
}

uint64_t kymo_nccl_launch_graph(uint64_t key)
{
    struct batches *all = lock_if_used();
    const struct graph *graph = all ? word_map_find(&all->graphs, key) : NULL;
    uint64_t first = graph ? all->last_serial + 1 : 0;
    uint32_t count = 0;
    for (size_t start = 0, end = 0; graph && end < graph->calls.count; end++) {
        if (graph->calls.items[end].hook)
            continue;
        make_batch(all, graph->calls.items + start, end - start);
        count++;
        start = end + 1;
    }
    struct batch *batch = graph && !graph->is_unordered && all->last_serial + 1 - first == count
                              ? batch_at(all, first)
                              : NULL;
    if (batch)
        batch->graph_batches = count;
    unlock(all);
    return batch ? first << PART_BITS | PART_OF_GRAPH : 0;
}

struct description {
    struct source_argument *items;
    size_t count, room;
};

static void add(struct description *to, const char *name, unsigned type, uint64_t value)
{
    if (to->count < to->room)
        to->items[to->count++] = (struct source_argument){name, type, value};
}

// A batch that is too large for one kernel goes on in others. Its bytes count for the first.
static void describe(const struct batches *all, const struct batch *batch, unsigned part,
                     bool is_kernel, struct description *to)
{
    struct membership own = batch->membership;
    add(to, ARG_CALL, ARGUMENT_NAME, (uintptr_t)batch->name);
    if (own.id)
        add(to, ARG_COMMUNICATOR, ARGUMENT_UINT, communicator_name(own.id));
    if (batch->number)
        add(to, ARG_NUMBER, ARGUMENT_UINT, batch->number);
    if (part || batch->calls > 1)
        add(to, ARG_CALLS, ARGUMENT_UINT, part ? 0 : batch->calls);
    add(to, ARG_RANK, ARGUMENT_UINT, own.rank);
    add(to, ARG_MEMBERS, ARGUMENT_UINT, own.size);
    if (is_kernel) // a copy has its own
        add(to, ARG_BYTES, ARGUMENT_AMOUNT, part ? 0 : batch->bytes);
    add(to, ARG_BUS_BYTES, ARGUMENT_UINT, part ? 0 : batch->bus_bytes);
    if (batch->number) {
        add(to, ARG_PATTERN, ARGUMENT_KEY, batch->is_of_all ? COLLECTIVE_OF_ALL : COLLECTIVE_LOOSE);
        add(to, ARG_JOINS, ARGUMENT_KEY, hash_word(own.id + part) + batch->number);
    }
    uint32_t messages = own.id ? batch->calls - batch->collectives : 0;
    if (messages && (part || !call_of(all, batch, 0) || messages > to->room - to->count)) {
        add(to, ARG_RECEIVES, ARGUMENT_KEY, 0);
        return;
    }
    for (uint32_t i = 0; messages && i < batch->calls; i++) {
        const struct entered_call *entered = call_of(all, batch, i);
        if (call_is_message(&entered->call) && (uint32_t)entered->call.peer != own.rank)
            add(to, entered->call.shape == SHAPE_SEND ? ARG_SENDS : ARG_RECEIVES, ARGUMENT_KEY,
                entered->identity);
    }
}

// A graph's kernels are reported in the order in which they ran.
static const struct batch *reported_batch(struct batches *all, uint64_t purpose, bool is_of_nccl)
{
    struct batch *batch = batch_at(all, purpose >> PART_BITS);
    if (!batch || (purpose & PART_OF_GRAPH) != PART_OF_GRAPH)
        return batch;
    return is_of_nccl && batch->graph_reports < batch->graph_batches
               ? batch_at(all, batch->serial + batch->graph_reports++)
               : NULL;
}

size_t kymo_nccl_describe(uint64_t purpose, const struct source_operation *operation,
                          struct source_argument *arguments, size_t room)
{
    bool is_of_nccl = nccl_is_kernel_name(operation->name);
    struct batches *all = purpose || is_of_nccl ? lock() : NULL;
    if (!all)
        return 0;
    struct description description = {.items = arguments, .room = room};
    const struct batch *batch = reported_batch(all, purpose, is_of_nccl);
    if (batch)
        describe(all, batch, (purpose & PART_OF_GRAPH) % PART_OF_GRAPH,
                 operation->kind == OPERATION_KERNEL, &description);
    bool must_note = !batch && is_of_nccl && !EXCHANGE(all->has_noted, true),
         has_calls = all->last_serial;
    unlock(all);
    if (must_note)
        session_note("some kernels of NCCL have no communicator, bytes or late rank: %s",
                     has_calls ? "they could not be told from others of their group or graph"
                               : "its calls are not seen, as when it is linked statically and "
                                 "then stripped");
    return description.count;
}
