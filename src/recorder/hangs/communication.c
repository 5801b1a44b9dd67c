#include "recorder/hangs/communication.h"

#include <inttypes.h>

#include "bare/text.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/wire_names.h"
#include "wire/sources/communication.h"

// The program can scribble on the lists, and make them endless.
#define MOST_RECORDS 65536
#define MOST_NEEDS 65536u
// A loop that has not polled for so long has been left. Few sleep longer between two polls.
#define POLL_TIMEOUT_NS (2500 * NS_PER_MS)
// The past of a thread that has completed a call since then is of no interest: it does not hang.
#define RECENT_NS (200 * NS_PER_MS)
// The identities of a channel's messages lie closer together than this.
#define CHANNEL_SPAN (UINT64_C(1) << 32)
// No source gives a group this identity, since theirs are hashes.
#define GROUP_OF_UNSEEN_CALLS 2

struct reading {
    struct sink *out;
    struct wire_names *names;
    struct process *process;
    struct snapshot *snapshot;
    size_t first_thread;
    uint64_t ns;
    bool has_quiet_thread;
    struct map callers; // by tid
};

static const char *name_of(const struct reading *reading, arena_ref name)
{
    uint32_t id = name_id(reading->names, reading->process, name, USE_STRING);
    return snapshot_text(reading->snapshot, catalog_text(reading->out->catalog, id));
}

static uint64_t ns_of(const struct reading *reading, uint64_t ticks)
{
    return ticks ? timebase_ns(&reading->out->time, ticks) : 0;
}

static struct source_state *add_source(struct snapshot *snapshot, int pid, enum source_kind kind)
{
    VEC_PUSH(snapshot->sources, {.pid = pid, .kind = kind, .name = "", .text = ""});
    return &VEC_LAST(snapshot->sources);
}

static struct thread_state *thread_with_serial(const struct reading *reading, uint32_t serial)
{
    const struct traced_thread *traced =
        (const struct traced_thread *)map_get(&reading->process->space.threads_by_serial, serial);
    for (size_t i = reading->first_thread; traced && i < reading->snapshot->threads.count; i++)
        if (reading->snapshot->threads.items[i].track == traced->track)
            return &reading->snapshot->threads.items[i];
    return NULL;
}

static struct wire_group group_at(const struct reading *reading, arena_ref ref)
{
    const struct wire_group *shared = arena_at(&reading->process->space.arena, ref, sizeof *shared);
    return shared ? *shared : (struct wire_group){0};
}

// The agent counts MPI_Init or shmem_init as the first collective of all, which no user would.
static uint64_t number_in(const struct wire_group *group, uint64_t number)
{
    bool counts_init = (group->flags | GROUP_OF_PES) == (GROUP_IS_WORLD | GROUP_OF_PES) &&
                       !group->name && group->size;
    return excess(number, counts_init);
}

// torch.distributed names its groups. MPI's get the number that their slices have.
static const char *group_name(const struct reading *reading, const struct wire_group *group)
{
    SCOPED_MEMORY char *name =
        group->flags & GROUP_OF_PES
            ? text_format(group->flags & GROUP_IS_WORLD ? "all PEs" : "a set of %" PRIu32 " PEs",
                          group->size)
        : group->flags & GROUP_IS_WORLD
            ? text_copy(group->name ? "the default group" : "MPI_COMM_WORLD")
        : group->name
            ? text_format("group %s", name_of(reading, group->name))
            : text_format(
                  "communicator %" PRIu64,
                  communicator_name(group->flags & GROUP_IS_CHANNEL ? group->parent : group->id));
    return snapshot_text(reading->snapshot, group->size ? name : "");
}

static void describe_need(struct buffer *text, const struct reading *reading,
                          const struct wire_need *need, const struct wire_group *group)
{
    if (need->kind != NEED_COLLECTIVE) {
        buffer_print(text, need->peer == PEER_ANY ? "any peer" : "peer %d", need->peer);
        buffer_print(text, need->tag == TAG_ANY ? ", any tag, " : ", tag %d, ", need->tag);
    } else if (need->number && group->size) {
        buffer_print(text, "no. %" PRIu64 " of ", need->number);
    }
    buffer_print(text, "%s", group_name(reading, group));
}

static void add_needs(const struct reading *reading, const struct wire_call *call,
                      struct thread_state *thread)
{
    uint32_t count = MIN(call->need_count, MOST_NEEDS);
    const struct wire_need *needs =
        arena_at(&reading->process->space.arena, call->needs, count * sizeof *needs);
    SCOPED_BUFFER(object);
    for (uint32_t i = 0; needs && i < count; i++) {
        struct wire_need need = needs[i];
        struct wire_group group = group_at(reading, need.group);
        if (!group.id || need.kind >= NEED_KINDS)
            continue;
        if (need.kind == NEED_COLLECTIVE)
            need.number = number_in(&group, need.number);
        struct source_state *source = add_source(reading->snapshot, thread->pid, SOURCE_NEED);
        source->tid = thread->tid;
        source->flags = need.kind;
        source->group = group.id;
        source->peer = need.peer < 0 ? PEER_ANY : (int64_t)need.peer + group.first_peer;
        source->tag = need.tag;
        source->number = need.number;
        if (object.count)
            continue;
        describe_need(&object, reading, &need, &group);
        thread->kind = need.kind == NEED_COLLECTIVE ? WAIT_COLLECTIVE : WAIT_MPI;
    }
    if (object.count && count > 1)
        buffer_print(&object, " and %" PRIu32 " more", count - 1);
    thread->object = snapshot_text(reading->snapshot, buffer_text(&object));
}

static void add_messages(const struct reading *reading, struct wire_call *call)
{
    size_t count = MIN(call->message_count, RECENT_MESSAGES);
    qsort(call->messages, count, sizeof *call->messages, number_order);
    for (size_t i = 0; i < count; i++)
        if (call->messages[i] << 1 &&
            (i + 1 == count || call->messages[i + 1] - call->messages[i] >= CHANNEL_SPAN))
            add_source(reading->snapshot, reading->process->pid, SOURCE_MESSAGE)->number =
                call->messages[i];
}

// Code of the user's that MPI calls back, such as a reduction, may wait for a lock.
static bool waits_inside_call(const struct thread_state *thread)
{
    return thread->targets.count && wait_should_be_short(thread->kind);
}

static void mark_in_call(struct thread_state *thread, const char *call, uint64_t since_ns)
{
    thread->kind = WAIT_MPI;
    thread->call = call;
    thread->address = 0;
    thread->since_ns = thread->progress_ns = since_ns;
    thread->flags &= STATE_STACK_IS_CUT | STATE_STACK_SAMPLED;
    thread->targets.count = 0;
}

static void add_call(struct reading *reading, struct wire_call *call)
{
    struct thread_state *thread = thread_with_serial(reading, call->thread_serial);
    if (!thread || thread->activity == THREAD_ENDED)
        return;
    struct source_state *caller = add_source(reading->snapshot, thread->pid, SOURCE_CALLER);
    caller->tid = thread->tid;
    map_put(&reading->callers, (uint64_t)thread->tid, 1);
    caller->since_ns = ns_of(reading, call->completed_ticks);
    bool is_quiet = caller->since_ns + RECENT_NS < reading->ns;
    reading->has_quiet_thread |= is_quiet;
    if (call->since_ticks && !waits_inside_call(thread) &&
        (!call->polled_ticks ||
         ns_of(reading, call->polled_ticks) + POLL_TIMEOUT_NS > reading->ns)) {
        mark_in_call(thread, name_of(reading, call->name), ns_of(reading, call->since_ticks));
        thread->flags |=
            (call->needs_any ? STATE_NEEDS_ANY : 0) | (is_quiet ? 0 : STATE_PROGRESSED);
        add_needs(reading, call, thread);
    }
    if (is_quiet)
        add_messages(reading, call);
}

static void add_group(const struct reading *reading, const struct wire_group *group)
{
    bool queues = group->flags & GROUP_QUEUES, is_channel = group->flags & GROUP_IS_CHANNEL;
    const struct thread_state *thread =
        queues ? thread_with_serial(reading, group->thread_serial) : NULL;
    const char *name = group_name(reading, group);
    struct source_state *source =
        add_source(reading->snapshot, reading->process->pid, SOURCE_GROUP);
    source->tid = thread ? thread->tid : 0;
    source->flags = group->flags | (is_channel && !group->rank ? GROUP_SENDS : 0);
    source->text = name;
    source->group = group->id;
    source->peer = is_channel ? group->peer : group->rank;
    source->tag = is_channel ? (int64_t)group->parent : group->size;
    source->number = number_in(group, group->entered);
    source->since_ns = queues ? ns_of(reading, group->ticks) : 0;
    uint64_t count =
        queues || reading->has_quiet_thread ? MIN(source->number, RECENT_COLLECTIVES) : 0;
    while (count--) {
        const struct wire_collective *past =
            &group->recent[(group->entered - count) % RECENT_COLLECTIVES];
        if (!past->name)
            continue;
        name = name_of(reading, past->name);
        source = add_source(reading->snapshot, reading->process->pid, SOURCE_COLLECTIVE);
        source->name = name;
        source->group = group->id;
        source->number = number_in(group, group->entered - count);
        source->peer = past->root;
        source->tag = (int64_t)past->count;
    }
}

// The outermost, or NULL. A location has no name yet in the first snapshot that meets it.
static const char *hooked_call_on_stack(const struct catalog *catalog,
                                        const struct module_file *file, uint64_t stack)
{
    const char *call = NULL;
    for (; stack; stack = stack_at(catalog, stack)->caller) {
        const struct location_item *location =
            location_at(catalog, stack_at(catalog, stack)->location);
        for (uint64_t frame = location->module == file->module ? location->frame : 0; frame;
             frame = frame_at(catalog, frame)->inlined_into) {
            const char *name = mpi_plain_name(catalog_text(
                catalog, function_at(catalog, frame_at(catalog, frame)->function)->name));
            call = strings_find(&file->mpi_calls, name) ? name : call;
        }
    }
    return call;
}

// A thread that is in a hooked function, and yet has passed no hook, has been there since before
// kymo attached. Any rank may be the one that it waits for.
static void add_unseen_calls(const struct reading *reading, const struct module_file *file)
{
    struct snapshot *snapshot = reading->snapshot;
    for (size_t i = reading->first_thread; i < snapshot->threads.count; i++) {
        struct thread_state *thread = &snapshot->threads.items[i];
        const char *call = thread->ranks && thread->activity != THREAD_ENDED &&
                                   !map_get(&reading->callers, (uint64_t)thread->tid) &&
                                   !waits_inside_call(thread)
                               ? hooked_call_on_stack(reading->out->catalog, file, thread->stack)
                               : NULL;
        if (!call)
            continue;
        mark_in_call(thread, snapshot_text(snapshot, call), MAX(snapshot->start_ns, 1));
        thread->object = "";
        struct source_state *need = add_source(snapshot, thread->pid, SOURCE_NEED);
        need->tid = thread->tid;
        need->flags = NEED_MESSAGE;
        need->group = GROUP_OF_UNSEEN_CALLS;
        need->peer = PEER_ANY;
        need->tag = TAG_UNSEEN;
        struct source_state *group = add_source(snapshot, thread->pid, SOURCE_GROUP);
        group->flags = GROUP_IS_WORLD | GROUP_IS_UNCOUNTED;
        group->group = GROUP_OF_UNSEEN_CALLS;
        group->peer = thread->rank;
        group->tag = thread->ranks;
    }
}

void communication_add_process(struct sink *out, struct wire_names *names, struct process *process,
                               struct snapshot *snapshot, size_t first_thread)
{
    if (!process_has_agent(process) || first_thread == snapshot->threads.count)
        return;
    struct reading reading = {.out = out,
                              .names = names,
                              .process = process,
                              .snapshot = snapshot,
                              .first_thread = first_thread,
                              .ns = sink_now_ns(out)};
    struct arena_view *arena = &process->space.arena;
    arena_ref ref = LOAD(arena_header(arena)->calls);
    for (size_t left = MOST_RECORDS; ref && left; left--) {
        const struct wire_call *shared = arena_at(arena, ref, sizeof *shared);
        struct wire_call call = shared ? *shared : (struct wire_call){0};
        ref = call.node.next;
        if (call.thread_serial)
            add_call(&reading, &call);
    }
    ref = LOAD(arena_header(arena)->groups);
    for (size_t left = MOST_RECORDS; ref && left; left--) {
        struct wire_group group = group_at(&reading, ref);
        ref = group.node.next;
        if (group.id && group.size != 1)
            add_group(&reading, &group);
    }
    VEC_EACH (mapping, process->space.mappings)
        if (mapping->file->mpi_calls.texts.count && !mapping->file->was_refused)
            add_unseen_calls(&reading, mapping->file);
    map_free(&reading.callers);
}

// Of several jobs in one run, the latest counts.
void communication_add_gone_ranks(struct snapshot *snapshot)
{
    SCOPED(map_free) struct map seen = {0};
    VEC_EACH (thread, snapshot->threads)
        if (thread->ranks)
            map_put(&seen, key_pair(thread->ranks, thread->rank), 1);
    for (uint32_t id = track_count(snapshot->catalog); seen.count && --id;) {
        const struct track_item *track = track_at(snapshot->catalog, id);
        if (!track->ranks || map_get(&seen, key_pair(track->ranks, track->rank)) ||
            snapshot_find(snapshot, (int)track->pid, 0) || (!track->end_ns && !track->ending))
            continue;
        map_put(&seen, key_pair(track->ranks, track->rank), 1);
        struct source_state *source = add_source(snapshot, (int)track->pid, SOURCE_GONE);
        source->peer = (int64_t)track->rank;
        source->tag = (int64_t)track->ranks;
        source->flags = (uint32_t)track->ending;
        source->number = track->status;
    }
}
