#include "analysis/waits/needless_syncs.h"

#include "bare/text.h"
#include "capture/operation.h"

// A launch whose work never comes leaves its wait behind, until another takes the slot.
#define PENDING_SLOTS 65536

// Ids are summed, so that a wait and a queue can be compared without a list of them.
struct sync {
    uint32_t stack, call;
    uint64_t waited_ns, works, id_sum;
    uint64_t next_work;
};

struct thread_state {
    struct sync open, last; // the second has works if nothing has needed it so far
    uint64_t opened_ns;
};

// The most that one wait names.
#define REMEMBERED_WORKS 1024

struct queue_state {
    uint64_t last_id, end_ns;
    uint64_t works;                         // since the last that the host may have needed
    uint64_t id_sums[REMEMBERED_WORKS + 1]; // of the first so many, as a ring
};

struct sync_state {
    struct thread_state *threads; // by track, as are the next two
    struct queue_state **queues;
    bool *shares_memory; // a process whose host can read results without a copy
    struct sync pending[PENDING_SLOTS];
};

static struct sync_state *state_new(const struct catalog *catalog)
{
    struct sync_state *state = NEW(struct sync_state);
    state->threads = NEW_ARRAY(struct thread_state, track_count(catalog));
    state->queues = NEW_ARRAY(struct queue_state *, track_count(catalog));
    state->shares_memory = NEW_ARRAY(bool, track_count(catalog));
    for (uint32_t id = 1; id < tally_count(catalog); id++) {
        const struct tally_item *tally = tally_at(catalog, id);
        state->shares_memory[tally->track] |=
            tally->kind == TALLY_DEVICE_MEMORY && tally->number == MEMORY_MANAGED;
    }
    return state;
}

// Such a call may pass the results on, as MPI does from a device's memory. It may also be the one
// that has waited.
static bool may_need_results(const struct catalog *catalog, uint32_t function)
{
    static const char *const harmless[] = {"",       "cuda",       "hip",         "hsa",   "opencl",
                                           "python", SOURCE_TORCH, SOURCE_MARKER, "kokkos"};
    const char *source = catalog_text(catalog, function_at(catalog, function)->source);
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (text_equal(source, harmless[i]))
            return false;
    return true;
}

static void take_call(struct sync_scan *scan, const struct event *event)
{
    const struct catalog *catalog = scan->part->catalog;
    struct thread_state *thread = &scan->state->threads[event->track];
    if (may_need_results(catalog, event->id))
        thread->last.works = 0;
    struct argument argument;
    for (struct cursor in = cursor_over(event->arguments); argument_read(&in, &argument);) {
        if (argument.type == ARGUMENT_KEY && event->kind == EVENT_BEGIN &&
            argument.value < stack_count(catalog) &&
            text_equal(catalog_text(catalog, argument.name), ARG_SITE)) {
            thread->open = (struct sync){.stack = (uint32_t)argument.value, .call = event->id};
            thread->opened_ns = event->ns;
        } else if (argument.type == ARGUMENT_AWAITS && thread->open.call == event->id) {
            thread->open.works++;
            thread->open.id_sum += argument.value;
        } else if (argument.type == ARGUMENT_SUBMITS && thread->last.works) {
            thread->last.next_work = argument.value;
            scan->state->pending[argument.value % PENDING_SLOTS] = thread->last;
            thread->last.works = 0;
        }
    }
    if (event->kind != EVENT_END || thread->open.call != event->id)
        return;
    thread->open.waited_ns = excess(event->ns, thread->opened_ns);
    if (thread->open.works)
        thread->last = thread->open;
    thread->open = (struct sync){0};
}

static uint64_t *id_sum(struct queue_state *queue, uint64_t works)
{
    return &queue->id_sums[works % COUNT_OF(queue->id_sums)];
}

static bool stays_on_device(const struct catalog *catalog, const struct event *event,
                            const struct operation *operation)
{
    const char *name = catalog_text(catalog, function_at(catalog, event->id)->name);
    return operation->kind == OPERATION_KERNEL || text_equal(name, COPY_ON_DEVICE) ||
           text_equal(name, "fill");
}

static void take_operation(struct sync_scan *scan, const struct event *event)
{
    const struct catalog *catalog = scan->part->catalog;
    struct sync_state *state = scan->state;
    struct operation operation = operation_read(event);
    if (!operation.id || state->shares_memory[track_at(catalog, event->track)->parent])
        return;
    if (!state->queues[event->track])
        state->queues[event->track] = NEW(struct queue_state);
    struct queue_state *queue = state->queues[event->track];
    struct sync *slot = &state->pending[operation.id % PENDING_SLOTS], sync = {0};
    if (slot->next_work == operation.id && operation.id != queue->last_id)
        sync = *slot;
    if (sync.works && sync.works <= MIN(queue->works, REMEMBERED_WORKS) &&
        operation.kind == OPERATION_KERNEL &&
        *id_sum(queue, queue->works) - *id_sum(queue, queue->works - sync.works) == sync.id_sum)
        scan->take(scan->context,
                   &(struct needless_sync){
                       .queue = event->track,
                       .stack = sync.stack,
                       .call = sync.call,
                       .from_ns = queue->end_ns,
                       .to_ns = MIN(operation.start_ns, queue->end_ns + sync.waited_ns)});
    // All nodes of a graph have the id of its launch.
    if (!stays_on_device(catalog, event, &operation)) {
        queue->works = 0;
    } else if (operation.id != queue->last_id) {
        *id_sum(queue, queue->works + 1) = *id_sum(queue, queue->works) + operation.id;
        queue->works++;
    }
    queue->last_id = operation.id;
    queue->end_ns = MAX(queue->end_ns, operation.start_ns + operation.duration_ns);
}

void sync_scan_take(struct sync_scan *scan, const struct event *event)
{
    if (!scan->state)
        scan->state = state_new(scan->part->catalog);
    if (event->kind == EVENT_OPERATION)
        take_operation(scan, event);
    else if (event->kind == EVENT_BEGIN || event->kind == EVENT_END)
        take_call(scan, event);
}

void sync_scan_free(struct sync_scan *scan)
{
    struct sync_state *state = scan->state;
    if (!state)
        return;
    for (uint32_t id = 0; id < track_count(scan->part->catalog); id++)
        free(state->queues[id]);
    free(state->threads);
    free(state->queues);
    free(state->shares_memory);
    free(state);
}
