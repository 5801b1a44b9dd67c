#include "sources/gpu/tool/streams.h"

#include "bare/hash.h"
#include "sources/gpu/tool/launches.h"
#include "sources/gpu/tool/memory.h"
#include "sources/gpu/tool/queues.h"
#include "sources/gpu/tool/signatures.h"
#include "sources/nccl/tool_api.h"

// A library calls the runtime, and that the driver: real calls nest three deep.
#define MAX_DEPTH 8
#define NAME_WAYS 4
// A flush is slow, but a crash loses what the vendor's library still holds.
#define FLUSH_PERIOD_NS (200 * NS_PER_MS)

// These are the same in CUDA and HIP.
enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2 };
enum { STREAM_IS_NON_BLOCKING = 1 };
enum { COPY_TO_DEVICES = 1, COPY_FROM_DEVICES = 2, COPY_WITHIN_DEVICES = 3 };

#define AWAITS (AWAITS_STREAM | AWAITS_DEVICE | AWAITS_EVENT)
#define USES_STREAM \
    (LAUNCHES | AWAITS_STREAM | RECORDS_EVENT | ORDERS_STREAM | BEGINS_CAPTURE | ENDS_CAPTURE)
#define HAS(effects, effect) (((effects) & (effect)) == (effect))

// The outermost call with effects. The calls inside it only carry it out.
struct acting_call {
    unsigned depth, effects;
    const struct stream_api *api;
    enum memory_kind memory;
    bool is_per_thread;
    struct call_values values;
    struct pending_launch *pending;
    struct launch launch;
};

static __thread struct thread_calls {
    bool hides, is_told_context;
    unsigned depth;
    uint64_t serial, context;
    const struct device *device;
    struct acting_call acting;
    struct source_call calls[MAX_DEPTH];
    struct recent_name {
        const char *name;
        const struct signature *signature;
        bool is_per_thread;
    } recent[32][NAME_WAYS];
} thread_calls;

static bool has_launched, graphs_are_thinned;

void stream_use_context(uint64_t context, const struct device *device)
{
    struct thread_calls *own = &thread_calls;
    own->is_told_context = true;
    own->context = context;
    own->device = device;
}

// The acting call's queue. A default stream has no handle of its own.
static uint64_t queue_of(struct thread_calls *own)
{
    static uint64_t threads;
    const struct acting_call *call = &own->acting;
    uint64_t stream = call->values.stream;
    enum queue_order order = QUEUE_INDEPENDENT;
    if (!call->values.is_complete) {
        stream = hash_word(hash_word(own->context) - 1);
    } else if (stream == STREAM_PER_THREAD || (!stream && call->is_per_thread)) {
        own->serial = own->serial ? own->serial : FETCH_ADD(threads, 1) + 1;
        stream = hash_word(hash_word(own->context) + STREAM_LEGACY + own->serial);
        order = QUEUE_BLOCKING;
    } else if (stream <= STREAM_LEGACY) {
        stream = hash_word(hash_word(own->context) + STREAM_LEGACY);
        order = QUEUE_LEGACY;
    }
    queue_describe(stream, own->context, order, false);
    return stream;
}

static bool is_on_device(enum memory_kind kind)
{
    return kind == MEMORY_DEVICE || kind == MEMORY_MAPPED;
}

// NULL unless the call or the allocations tell.
static const char *direction_of(const struct acting_call *call, enum memory_kind to,
                                enum memory_kind from)
{
    uint32_t kind = call->values.copy_kind;
    if (kind >= COPY_TO_DEVICES && kind <= COPY_WITHIN_DEVICES)
        return kind == COPY_TO_DEVICES     ? COPY_TO_DEVICE
               : kind == COPY_FROM_DEVICES ? COPY_TO_HOST
                                           : COPY_ON_DEVICE;
    if (call->api->missed_allocations || to == MEMORY_MANAGED || from == MEMORY_MANAGED)
        return NULL;
    return is_on_device(to)     ? is_on_device(from) ? COPY_ON_DEVICE : COPY_TO_DEVICE
           : is_on_device(from) ? COPY_TO_HOST
                                : NULL;
}

// A copy within the devices' memory does not hold up the host, whatever its name.
static void describe_copy(struct acting_call *call, struct pending_launch *launch)
{
    const struct call_values *values = &call->values;
    enum memory_kind to = values->to ? memory_kind_at(values->to) : MEMORY_DEVICE,
                     from = values->from ? memory_kind_at(values->from) : MEMORY_DEVICE;
    launch->to_is_pageable = to == MEMORY_KINDS && !call->api->missed_allocations;
    launch->from_is_pageable = from == MEMORY_KINDS && !call->api->missed_allocations;
    launch->direction = direction_of(call, to, from);
    if (!values->stream && (values->to || values->from) &&
        (values->copy_kind == COPY_WITHIN_DEVICES || (is_on_device(to) && is_on_device(from))))
        call->effects &= ~(unsigned)AWAITS_STREAM;
    launch->flags |= call->effects & AWAITS_STREAM ? OPERATION_BLOCKS : 0;
}

// A graph's handle stands, as an event's does, for a number: its kernels plus one, or 0.
static uint32_t kernels_of_launch(const struct acting_call *call)
{
    if (!HAS(call->effects, LAUNCHES_GRAPH))
        return HAS(call->effects, LAUNCHES_KERNEL);
    uint64_t known = event_work(call->values.object);
    // HIP's older tracers may have one record for all of a graph's kernels.
    uint64_t most = LOAD(graphs_are_thinned) ? 0 : call->api->copies_targets ? 1 : UINT16_MAX;
    return known > UINT32_MAX ? 0 : (uint32_t)MIN(known ? known - 1 : 1, most);
}

static const struct device *current_device(struct thread_calls *own)
{
    if (own->is_told_context || !own->acting.api->device_numbered)
        return own->device;
    own->hides = true;
    const struct device *device = own->acting.api->device_numbered((int)own->context);
    own->hides = false;
    return device;
}

static uint64_t purpose_of(const struct acting_call *call, uint64_t capture)
{
    if (HAS(call->effects, LAUNCHES_GRAPH))
        return capture ? 0 : kymo_nccl_launch_graph(call->values.object);
    return call->effects & LAUNCHES
               ? kymo_nccl_launch(call->values.stream, HAS(call->effects, LAUNCHES_KERNEL), capture)
               : 0;
}

static struct source_call begin_acting(struct thread_calls *own, const char *name,
                                       struct few_arguments *list, uint64_t correlation)
{
    struct acting_call *call = &own->acting;
    bool is_kernel = HAS(call->effects, LAUNCHES_KERNEL);
    uint64_t capture = call->effects & LAUNCHES ? queue_capture(queue_of(own), is_kernel) : 0,
             purpose = purpose_of(call, capture);
    if (capture) {
        ADD(list, "captured", ARGUMENT_BOOL, true);
        call->effects = 0;
    }
    // Before the call ends, another thread may be given the same address.
    const struct device *device = call->effects & FREES && call->values.object
                                      ? memory_freed(call->values.object, call->values.bytes)
                                      : NULL;
    if (device)
        ADD(list, "on_device", ARGUMENT_NAME, device->name);
    // The stack is taken first, so that its time is not that of the call.
    bool has_site = call->effects & (LAUNCHES | AWAITS) && kymo_source_is_recording();
    source_tally site = has_site ? kymo_source_site(call->values.object) : 0;
    if (!(call->effects & LAUNCHES)) {
        if (site)
            ADD(list, ARG_SITE, ARGUMENT_SITE, (arena_ref)site);
        return kymo_source_begin(call->api->category, name, true, ARGUMENTS(list));
    }
    struct pending_launch pending = {
        .correlation = correlation,
        .purpose = purpose,
        .bytes = call->values.bytes,
        .flags = HAS(call->effects, LAUNCHES_GRAPH) ? OPERATION_OF_GRAPH : 0};
    if (call->values.to || call->values.from)
        describe_copy(call, &pending);
    uint64_t id = work_new_id();
    ADD(list, call->api->name, ARGUMENT_SUBMITS, id);
    struct source_call slice = kymo_source_begin(call->api->category, name, true, ARGUMENTS(list));
    pending.launch = call->launch = (struct launch){.id = slice.name ? id : 0,
                                                    .ticks = slice.start_ticks,
                                                    .ns = host_now_ns(),
                                                    .site = site,
                                                    .tid = slice.tid};
    pending.dependency = queue_take_dependency(queue_of(own));
    call->pending = launch_begin(&pending);
    return slice;
}

// Finding a signature takes microseconds, so two names that are used in turn must not share a slot.
static const struct recent_name *look_up(struct thread_calls *own, const char *name)
{
    struct recent_name *set = own->recent[hash_word((uintptr_t)name) % COUNT_OF(own->recent)];
    for (size_t way = 0; way < NAME_WAYS; way++)
        if (set[way].name == name)
            return &set[way];
    __builtin_memmove(set + 1, set, (NAME_WAYS - 1) * sizeof *set);
    set->signature = signature_of(set->name = name, &set->is_per_thread);
    return set;
}

void stream_call_begin(const struct stream_api *api, const char *name, const void *arguments,
                       uint64_t correlation)
{
    struct thread_calls *own = &thread_calls;
    if (own->hides || own->depth++ >= MAX_DEPTH)
        return;
    struct source_call *slice = &own->calls[own->depth - 1];
    struct acting_call *acting = &own->acting;
    struct few_arguments list;
    list.count = 0;
    if (acting->depth) {
        *slice = kymo_source_begin(api->category, name, false, ARGUMENTS(&list));
        if (acting->pending)
            launch_begin(&(struct pending_launch){
                .correlation = correlation, .launch = acting->launch, .outer = acting->pending});
        return;
    }
    const struct recent_name *recent = look_up(own, name);
    const struct signature *signature = recent->signature;
    struct call_values values = signature_read(signature, arguments, api->copies_targets, &list);
    if (!signature->effects) {
        *slice = kymo_source_begin(api->category, name, false, ARGUMENTS(&list));
        return;
    }
    *acting = (struct acting_call){.depth = own->depth,
                                   .effects = signature->effects,
                                   .api = api,
                                   .memory = signature->memory,
                                   .is_per_thread = recent->is_per_thread,
                                   .values = values};
    *slice = begin_acting(own, name, &list, correlation);
}

// Without a status, only a device that has reported before is expected to again.
static void finish_launch(const struct acting_call *call, uint64_t queue, bool has_status)
{
    STORE(has_launched, true);
    if (!call->launch.id)
        return;
    queue_add_work(queue, call->launch.id);
    if (has_status || launches_were_reported())
        launch_expect(call->pending, kernels_of_launch(call));
}

static void follow_streams(struct thread_calls *own, unsigned effects, bool has_status,
                           struct argument_list *list)
{
    const struct acting_call *call = &own->acting;
    const struct call_values *values = &call->values;
    const char *api = call->api->name;
    uint64_t queue = effects & USES_STREAM ? queue_of(own) : 0;
    if (effects & LAUNCHES)
        finish_launch(call, queue, has_status);
    if (effects & AWAITS_STREAM)
        queue_take_work(queue, api, list);
    if (effects & AWAITS_DEVICE)
        context_take_work(own->context, api, list);
    if (effects & AWAITS_EVENT && event_work(values->event))
        ADD(list, api, ARGUMENT_AWAITS, event_work(values->event));
    if (effects & RECORDS_EVENT && values->event)
        queue_record_event(queue, values->event);
    if (effects & ORDERS_STREAM)
        queue_await_event(queue, values->event);
    if (effects & CREATES_STREAM && values->result)
        queue_describe(*values->result, own->context,
                       values->number & STREAM_IS_NON_BLOCKING ? QUEUE_INDEPENDENT : QUEUE_BLOCKING,
                       true);
    if (effects & DESTROYS_STREAM)
        queue_forget(values->stream);
    if (effects & BEGINS_CAPTURE)
        queue_begin_capture(queue);
    if (effects & SETS_DEVICE && values->is_complete && !own->is_told_context)
        own->context = values->number;
}

static void follow_collectives(struct thread_calls *own, unsigned effects)
{
    const struct call_values *values = &own->acting.values;
    uint64_t capture = own->acting.effects & ENDS_CAPTURE ? queue_capture(queue_of(own), 0) : 0;
    if (effects & (ENDS_CAPTURE | INSTANTIATES_GRAPH) && values->result)
        kymo_nccl_copy_graph(capture ? capture : values->object, *values->result);
    if (effects & UPDATES_GRAPH)
        kymo_nccl_copy_graph(values->from, values->object);
    if (capture || effects & DESTROYS_GRAPH)
        kymo_nccl_forget_graph(capture ? capture : values->object);
}

// A capture that has failed is over too.
static void follow_graphs(struct thread_calls *own, unsigned effects)
{
    const struct call_values *values = &own->acting.values;
    uint64_t kernels = own->acting.effects & ENDS_CAPTURE ? queue_end_capture(queue_of(own)) : 0;
    if (effects & ENDS_CAPTURE && values->result)
        event_set_work(*values->result, kernels + 1);
    if (effects & INSTANTIATES_GRAPH && values->result)
        event_set_work(*values->result, event_work(values->object));
    if (effects & ADDS_KERNEL)
        event_set_work(values->object, MAX(event_work(values->object), 1) + 1);
    if (effects & DESTROYS_GRAPH)
        event_set_work(values->object, 0);
    if (effects & THINS_GRAPH)
        STORE(graphs_are_thinned, true);
}

static void follow_allocation(struct thread_calls *own, const struct device *device)
{
    const struct acting_call *call = &own->acting;
    const struct call_values *values = &call->values;
    uint64_t address = values->result ? *values->result : values->object;
    if (!address)
        return;
    uint64_t bytes = values->pitch ? *values->pitch * values->rows : values->bytes;
    memory_allocated(call->memory, device, address, bytes, bytes);
    static bool has_noted;
    if (call->memory == MEMORY_MANAGED && call->api->why_no_migrations &&
        !EXCHANGE(has_noted, true))
        kymo_source_note(NO_MIGRATIONS_NOTE, call->api->why_no_migrations);
}

// Gives the effects that the call has had.
static unsigned end_call(struct thread_calls *own, const int *status)
{
    if (own->hides || !own->depth || own->depth-- > MAX_DEPTH)
        return 0;
    struct acting_call *acting = &own->acting;
    bool is_acting = acting->depth == own->depth + 1, has_failed = status && *status;
    unsigned effects = is_acting && !has_failed ? acting->effects : 0;
    struct argument_list list;
    list.count = 0;
    if (has_failed)
        ADD(&list, "error", ARGUMENT_INT, *status);
    if (is_acting) {
        follow_streams(own, effects, status, &list);
        follow_collectives(own, effects);
        follow_graphs(own, effects);
    }
    const struct device *device = effects & ALLOCATES ? current_device(own) : NULL;
    if (device)
        ADD(&list, "on_device", ARGUMENT_NAME, device->name);
    kymo_source_end(own->calls[own->depth], ARGUMENTS(&list));
    if (effects & ALLOCATES)
        follow_allocation(own, device);
    if (is_acting)
        *acting = (struct acting_call){0};
    return effects;
}

void stream_call_end(const int *status, void (*flush)(void), void (*finish)(void))
{
    static uint64_t flushed_ns;
    static bool will_finish;
    unsigned effects = end_call(&thread_calls, status);
    if (effects & (STARTS_PROFILER | STOPS_PROFILER))
        kymo_source_request_recording(effects & STARTS_PROFILER);
    // Only now is the runtime's own exit handler there, which ours must come before.
    if (LOAD(has_launched) && !LOAD(will_finish) && !EXCHANGE(will_finish, true))
        at_own_exit(finish);
    if (flush && effects & AWAITS && host_now_ns() > LOAD(flushed_ns) + FLUSH_PERIOD_NS) {
        STORE(flushed_ns, host_now_ns());
        flush();
    }
}

void streams_hide_calls(bool hides)
{
    thread_calls.hides = hides;
}
