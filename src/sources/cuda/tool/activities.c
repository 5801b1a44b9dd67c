#include "sources/cuda/tool/activities.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/spinlock.h"
#include "sources/cuda/tool/cupti.h"
#include "sources/cuda/tool/records.h"
#include "sources/gpu/tool/streams.h"

#define BUFFER_BYTES MIB
#define EXIT_WAIT_NS NS_PER_S
#define HANDOVER_WAIT_NS (200 * NS_PER_MS)
// Nothing counts the copies that are under way, and a buffer that is empty may never come back.
#define COPY_WAIT_NS (100 * NS_PER_MS)
#define POLL_PERIOD_US 1000

typedef void buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_full(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

struct buffer {
    struct buffer *next;
    _Alignas(8) uint8_t records[BUFFER_BYTES];
};

static struct {
    bool is_wanted, is_on;
    bool kinds[ACTIVITY_KINDS];
    uint32_t spinlock;
    struct buffer *buffers; // those that CUPTI holds
} own;

static struct {
    buffer_wanted *on_wanted;
    buffer_full *on_full;
    bool kinds[ACTIVITY_KINDS];
    unsigned kind_count;
    int buffer_count;
    bool has_turn, keeps_turn;
} program;

static void on_buffer_wanted(uint8_t **records, size_t *size, size_t *most_records)
{
    buffer_wanted *theirs = LOAD(own.is_on) ? NULL : LOAD(program.on_wanted);
    if (theirs) {
        unsigned outer_calls = EXCHANGE(own_calls, 0);
        theirs(records, size, most_records);
        own_calls = outer_calls;
        FETCH_ADD(program.buffer_count, *records && *size);
        return;
    }
    // The program may have promised CUPTI buffers that are zeroed.
    struct buffer *buffer = calloc(1, sizeof *buffer);
    *records = buffer ? buffer->records : NULL;
    *size = buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
    if (!buffer)
        return;
    spinlock_acquire(&own.spinlock);
    buffer->next = own.buffers;
    STORE(own.buffers, buffer);
    spinlock_release(&own.spinlock);
}

// NULL if it is the program's.
static struct buffer *take_back(const uint8_t *records)
{
    spinlock_acquire(&own.spinlock);
    struct buffer **link = &own.buffers;
    while (*link && (*link)->records != records)
        link = &(*link)->next;
    struct buffer *buffer = *link;
    if (buffer)
        STORE(*link, buffer->next);
    spinlock_release(&own.spinlock);
    return buffer;
}

static void on_buffer_full(void *context, uint32_t stream, uint8_t *records, size_t size,
                           size_t used)
{
    if (LOAD(own.is_wanted))
        records_take(records, used);
    struct buffer *buffer = take_back(records);
    buffer_full *theirs = LOAD(program.on_full);
    size_t dropped = 0;
    // Asking resets the number, so the program's is left to it.
    if (buffer && cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == 0 && dropped)
        stream_report_dropped(dropped);
    if (!buffer && theirs) {
        unsigned outer_calls = EXCHANGE(own_calls, 0);
        theirs(context, stream, records, size, used);
        own_calls = outer_calls;
        FETCH_ADD(program.buffer_count, -(records != NULL));
    }
    free(buffer);
}

static int register_buffers(void)
{
    return OWN_CALL(
        cupti.ActivityRegisterCallbacks((void *)on_buffer_wanted, (void *)on_buffer_full));
}

static int turn_on(void)
{
    STORE(own.is_on, true);
    int status = register_buffers();
    for (int kind = 0; !status && kind < ACTIVITY_KINDS; kind++)
        if (own.kinds[kind])
            status = OWN_CALL(cupti.ActivityEnable(kind));
    return status;
}

// A plain flush gives back the buffers whose work is done, in all contexts. Unlike a synchronize,
// it cannot hang, and it does not break a capture.
static void await_work(uint64_t limit_ns)
{
    uint64_t start_ns = host_now_ns();
    while (OWN_CALL(cupti.ActivityFlushAll(0)) == 0 && LOAD(own.buffers) &&
           host_now_ns() - start_ns < (streams_work_due() ? limit_ns : COPY_WAIT_NS))
        usleep(POLL_PERIOD_US);
}

static void flush_by_force(const char *loss)
{
    uint64_t before = records_untimed();
    OWN_CALL(cupti.ActivityFlushAll(FLUSH_FORCED));
    char count[24];
    snprintf(count, sizeof count, "%llu", (unsigned long long)(records_untimed() - before));
    if (records_untimed() > before)
        kymo_source_note(loss, count);
}

// CUPTI must hold no buffer of kymo's afterwards, or the program's records would go there.
static void turn_off(void)
{
    if (!own.is_on)
        return;
    await_work(HANDOVER_WAIT_NS);
    for (int kind = 0; kind < ACTIVITY_KINDS; kind++)
        if (own.kinds[kind] && !program.kinds[kind])
            OWN_CALL(cupti.ActivityDisable(kind));
    flush_by_force("CUDA's work that was running when the program began to use CUPTI itself is "
                   "missing (kernels and copies: %s)");
    STORE(own.is_on, false);
}

static int update(void)
{
    if (program.keeps_turn || (program.on_wanted && program.kind_count))
        STORE(program.has_turn, true);
    if (program.has_turn || !own.is_wanted)
        turn_off();
    return program.has_turn || !own.is_wanted || own.is_on ? 0 : turn_on();
}

int activities_start(void)
{
    own.kinds[ACTIVITY_KERNEL] = own.kinds[ACTIVITY_COPY] = own.kinds[ACTIVITY_FILL] =
        own.kinds[ACTIVITY_PEER_COPY] = true;
    STORE(own.is_wanted, true);
    return update();
}

void activities_stop(void)
{
    turn_off();
    STORE(own.is_wanted, false);
}

static int configure_unified(uint32_t scope, uint32_t device, uint32_t count)
{
    static const uint32_t counters[] = {COUNTER_TO_DEVICE, COUNTER_TO_HOST, COUNTER_HOST_FAULT,
                                        COUNTER_DEVICE_FAULTS, COUNTER_BETWEEN_DEVICES};
    struct unified_setting settings[COUNT_OF(counters)];
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        settings[i] = (struct unified_setting){scope, counters[i], device, true};
    return OWN_CALL(cupti.ActivityConfigureUnifiedMemoryCounter(settings, count));
}

void activities_add_unified(uint32_t device)
{
    if (own.kinds[ACTIVITY_UNIFIED] || program.kinds[ACTIVITY_UNIFIED])
        return;
    int status = configure_unified(SCOPE_ALL_DEVICES, device, 5);
    if (status && !(status = configure_unified(SCOPE_ONE_DEVICE, device, 4)))
        kymo_source_note("unified memory was recorded only for the device that used it first", "");
    if (!status && own.is_on)
        status = OWN_CALL(cupti.ActivityEnable(ACTIVITY_UNIFIED));
    own.kinds[ACTIVITY_UNIFIED] = !status;
    if (status)
        kymo_source_note("unified memory's faults and migrations are missing: CUPTI answered %s",
                         cupti_status_text(status));
}

void activities_settle(void)
{
    if (!program.keeps_turn && !program.kind_count && LOAD(program.buffer_count) <= 0)
        STORE(program.has_turn, false);
    update();
}

// The program's buffers are left alone: their owner may be destroyed by now, or flush them later.
void activities_finish(void)
{
    if (!own.is_on)
        return;
    await_work(EXIT_WAIT_NS);
    flush_by_force("CUDA's work that had not ended a second after the program is missing (kernels "
                   "and copies: %s)");
}

// Each flush would cost the program a buffer of its own.
void activities_flush(void)
{
    if (LOAD(own.is_on) ||
        (LOAD(own.is_wanted) && !LOAD(program.keeps_turn) && !LOAD(program.kind_count)))
        OWN_CALL(cupti.ActivityFlushAll(0));
}

bool activities_include(int kind)
{
    return LOAD(own.is_on) || LOAD(program.kinds[kind]) ||
           (kind == ACTIVITY_KERNEL && LOAD(program.kinds[ACTIVITY_SERIAL_KERNEL]));
}

static int forward(const struct cupti_call *call)
{
    return OWN_CALL(call->original(call->a, call->b, call->c, call->d));
}

static void set_kind(uint32_t kind, bool is_on)
{
    if (kind < ACTIVITY_KINDS)
        FETCH_ADD(program.kind_count, (unsigned)(is_on - EXCHANGE(program.kinds[kind], is_on)));
}

static int enable_kind(const struct cupti_call *call)
{
    uint32_t kind = (uint32_t)call->a;
    // Kernels cannot be recorded in both ways at once.
    if (program.on_wanted || kind == ACTIVITY_SERIAL_KERNEL) {
        STORE(program.has_turn, true);
        turn_off();
    }
    int status = forward(call);
    if (!status)
        set_kind(kind, true);
    return status;
}

static int disable_kind(const struct cupti_call *call)
{
    uint32_t kind = (uint32_t)call->a;
    set_kind(kind, false);
    return own.is_on && kind < ACTIVITY_KINDS && own.kinds[kind] ? 0 : forward(call);
}

static int set_buffers(const struct cupti_call *call)
{
    if (!call->a || !call->b)
        return forward(call);
    STORE(program.on_full, (buffer_full *)call->b);
    STORE(program.on_wanted, (buffer_wanted *)call->a);
    return own.is_on ? 0 : register_buffers();
}

static int carry_out(const struct cupti_call *call)
{
    enum cupti_action action = call->action;
    if (action == ACTION_SET_BUFFERS)
        return set_buffers(call);
    if (action == ACTION_ENABLE_KIND)
        return enable_kind(call);
    if (action == ACTION_DISABLE_KIND)
        return disable_kind(call);
    if (action == ACTION_ENABLE_CALL_RECORD && !(uint8_t)call->b)
        return forward(call);
    if (action == ACTION_TAKE_OVER || action == ACTION_ENABLE_CALL_RECORD)
        STORE(program.keeps_turn, true);
    turn_off();
    int status = forward(call);
    if (!status && action == ACTION_SET_CLOCK)
        records_use_clock((uint64_t(*)(void))call->a);
    return status;
}

int activities_intercept(const struct cupti_call *call)
{
    int status = carry_out(call);
    update();
    return status;
}

bool activities_end_for_program(void)
{
    if (program.keeps_turn)
        return false;
    for (uint32_t kind = 0; kind < ACTIVITY_KINDS; kind++) {
        if (program.kinds[kind] && !(own.is_on && own.kinds[kind]))
            OWN_CALL(cupti.ActivityDisable((int)kind));
        set_kind(kind, false);
    }
    if (program.has_turn)
        OWN_CALL(cupti.ActivityFlushAll(FLUSH_FORCED));
    STORE(program.on_wanted, NULL);
    STORE(program.buffer_count, 0);
    activities_settle();
    return true;
}

void activities_forget(void)
{
    memset(&program, 0, sizeof program);
    records_use_clock(NULL);
}
