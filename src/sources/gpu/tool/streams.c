#include "sources/gpu/tool/streams.h"

#include <string.h>

#include "bare/hash.h"
#include "sources/gpu/tool/signatures.h"

// A library calls the runtime, and that the driver: real calls nest three deep.
#define MAX_DEPTH 8
// A flush is slow, but a crash loses what the vendor's library still holds.
#define FLUSH_PERIOD_NS (200 * NS_PER_MS)
// For the launches whose work has not been reported. Only the pages that are used cost memory.
#define CORRELATION_SLOTS (UINT64_C(1) << 18)
#define CONFIGURATION_STREAM_OFFSET 32

struct open_call {
    struct source_call call;
    const char *api;
    unsigned effects;
    uint64_t stream, event;
    struct correlated *correlated;
};

struct correlated {
    uint64_t correlation, dependency;
    struct launch launch;
    enum { UNREPORTED, EXPECTED, REPORTED } state;
    struct correlated *outer; // that of the launching call
};

static __thread struct {
    bool hides;
    unsigned depth;
    unsigned acting_depth; // of the outermost call with effects; the inner ones only carry it out
    struct launch launch;
    struct open_call calls[MAX_DEPTH];
} own;

static struct correlated correlations[CORRELATION_SLOTS];
static bool has_launched, has_reported;

static const struct signature *signature_cached(const char *name)
{
    static __thread struct {
        const char *name;
        const struct signature *signature;
    } recent[128];
    size_t slot = hash_word((uintptr_t)name) % COUNT_OF(recent);
    if (recent[slot].name != name)
        recent[slot].signature = signature_of(recent[slot].name = name);
    return recent[slot].signature;
}

static uint64_t take_value(const char *arguments, size_t *offset, size_t size)
{
    uint64_t value = 0;
    *offset = ALIGN_UP(*offset, size) + size;
    memcpy(&value, arguments + *offset - size, size);
    return value;
}

static void read_arguments(const struct stream_api *api, const struct signature *signature,
                           const char *arguments, struct open_call *call,
                           struct few_arguments *list)
{
    static const char *const shape[] = {ARG_SHAPE};
    size_t offset = 0;
    for (const char *const *parameter = signature->parameters; *parameter; parameter++) {
        char type = **parameter;
        const char *name = *parameter + 1;
        for (size_t i = 0; type == 'd' && i < 3; i++)
            ADD(list, shape[(*name == 'g' ? 0 : 3) + i], ARGUMENT_UINT,
                take_value(arguments, &offset, 4));
        uint64_t value = type == 'd' ? 0 : take_value(arguments, &offset, type == 'i' ? 4 : 8);
        offset += type == 'P' && api->copies_targets ? 8 : 0;
        if (type == 'c' && value)
            value = take_value((const char *)value, &(size_t){CONFIGURATION_STREAM_OFFSET}, 8);
        if (type == 's' || type == 'c')
            ADD(list, "stream", ARGUMENT_POINTER, call->stream = value);
        else if (type == 'e')
            ADD(list, "event", ARGUMENT_POINTER, call->event = value);
        else if (type == 'b')
            ADD(list, ARG_BYTES, ARGUMENT_AMOUNT, value);
        else if (*name && type != 'd')
            ADD(list, name, type == 'p' ? ARGUMENT_POINTER : ARGUMENT_INT,
                type == 'i' ? (uint64_t)(int32_t)value : value);
    }
}

void stream_call_begin(const struct stream_api *api, const char *name, const void *arguments,
                       uint64_t correlation)
{
    if (own.hides || own.depth++ >= MAX_DEPTH)
        return;
    const struct signature *signature = signature_cached(name);
    struct open_call *call = &own.calls[own.depth - 1];
    *call =
        (struct open_call){.api = api->name, .effects = own.acting_depth ? 0 : signature->effects};
    struct few_arguments list;
    list.count = 0;
    if (arguments && !own.acting_depth)
        read_arguments(api, signature, arguments, call, &list);
    if (call->effects)
        own.acting_depth = own.depth;
    uint64_t id = call->effects & LAUNCHES ? work_new_id() : 0;
    if (id)
        ADD(&list, api->name, ARGUMENT_SUBMITS, id);
    call->call = kymo_source_begin(api->category, name, call->effects, ARGUMENTS(&list));
    if (id)
        own.launch = (struct launch){.id = call->call.name ? id : 0,
                                     .ticks = call->call.start_ticks,
                                     .ns = host_now_ns(),
                                     .tid = call->call.tid};
    // The work may carry the number of any call inside the launch.
    struct correlated *slot = &correlations[correlation % CORRELATION_SLOTS];
    if (!own.launch.ticks || (!id && slot->correlation == correlation))
        return;
    *slot = (struct correlated){.correlation = 0,
                                .dependency = id ? queue_take_dependency(call->stream) : 0,
                                .launch = own.launch,
                                .state = UNREPORTED,
                                .outer = id ? slot : own.calls[own.acting_depth - 1].correlated};
    STORE(slot->correlation, correlation);
    call->correlated = slot;
}

static void finish_launch(const struct open_call *call, const int *status)
{
    if (!own.launch.id || (status && *status))
        return;
    STORE(has_launched, true);
    queue_add_work(call->stream, own.launch.id);
    // Without a status, only a device that has reported before is expected to again.
    __typeof__(call->correlated->state) state = UNREPORTED;
    if ((call->effects & LAUNCHES_KERNEL) == LAUNCHES_KERNEL && (status || has_reported) &&
        COMPARE_SWAP(call->correlated->state, state, EXPECTED))
        kymo_source_expect(1);
}

// Gives whether the call has waited for the device.
static bool end_call(const int *status)
{
    if (own.hides || !own.depth || own.depth-- > MAX_DEPTH)
        return false;
    const struct open_call *call = &own.calls[own.depth];
    unsigned effects = status && *status ? 0 : call->effects;
    struct argument_list list;
    list.count = 0;
    if (status && *status)
        ADD(&list, "error", ARGUMENT_INT, *status);
    if (call->effects & LAUNCHES)
        finish_launch(call, status);
    if (effects & (AWAITS_STREAM | AWAITS_DEVICE))
        queue_take_work(effects & AWAITS_DEVICE ? EVERY_QUEUE : call->stream, call->api, &list);
    if (effects & AWAITS_EVENT && event_work(call->event))
        ADD(&list, call->api, ARGUMENT_AWAITS, event_work(call->event));
    if (effects & RECORDS_EVENT)
        event_set_work(call->event, queue_last_work(call->stream));
    if (effects & ORDERS_STREAM)
        queue_set_dependency(call->stream, event_work(call->event));
    if (effects & DESTROYS_STREAM)
        queue_forget(call->stream);
    if (call->effects) {
        own.acting_depth = 0;
        own.launch = (struct launch){0};
    }
    kymo_source_end(call->call, ARGUMENTS(&list));
    return effects & (AWAITS_STREAM | AWAITS_DEVICE | AWAITS_EVENT);
}

void stream_call_end(const int *status, void (*flush)(void), void (*finish)(void))
{
    static uint64_t flushed_ns;
    static bool will_finish;
    bool has_waited = end_call(status);
    // Only now is the runtime's own exit handler there, which ours must come before.
    if (LOAD(has_launched) && !LOAD(will_finish) && !EXCHANGE(will_finish, true))
        at_own_exit(finish);
    if (flush && has_waited && host_now_ns() > LOAD(flushed_ns) + FLUSH_PERIOD_NS) {
        STORE(flushed_ns, host_now_ns());
        flush();
    }
}

void stream_report(struct source_operation operation, uint64_t correlation, uint64_t start_ns,
                   struct few_arguments *arguments)
{
    struct correlated *slot = &correlations[correlation % CORRELATION_SLOTS];
    bool is_known = correlation && LOAD(slot->correlation) == correlation;
    STORE(has_reported, true);
    uint64_t dependency = is_known ? EXCHANGE(slot->outer->dependency, 0) : 0;
    if (dependency)
        ADD(arguments, operation.api, ARGUMENT_AWAITS, dependency);
    if (is_known && EXCHANGE(slot->outer->state, REPORTED) == EXPECTED)
        kymo_source_expect(-1);
    operation_report(operation, is_known ? &slot->launch : NULL, start_ns, ARGUMENTS(arguments));
}

void streams_hide_calls(bool hides)
{
    own.hides = hides;
}
