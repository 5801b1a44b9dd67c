// Stands in for CUPTI, as its headers describe it: one subscriber, one set of enabled kinds,
// records that take their place in a buffer at launch, and a plain flush that keeps unfinished
// buffers.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda_tools.h"

#define RECORD_BYTES 512
#define MAX_RECORDS 2048
#define MAX_BUFFERS 64

struct buffer {
    uint8_t *bytes;
    size_t size, count;
    struct cuda_work *works;
};

struct reading {
    uint64_t ns, theirs;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

// cuptiFinalize clears it all.
static struct {
    bool is_subscribed, is_unified_configured;
    CUpti_CallbackFunc callback;
    void *data;
    bool callbacks[CUPTI_CB_DOMAIN_SIZE][1024], kinds[CUPTI_ACTIVITY_KIND_COUNT];
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    CUpti_TimestampCallbackFunc clock;
    struct reading first;
    struct buffer buffers[MAX_BUFFERS];
    size_t buffer_count, dropped;
} state;

static void on_event(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (state.callback && state.callbacks[domain][id])
        state.callback(state.data, domain, id, data);
}

static struct reading read_clocks(void)
{
    struct reading best = {0};
    for (uint64_t i = 0, tightest = NEVER; i < 9; i++) {
        uint64_t ns = clock_ns(CLOCK_REALTIME), theirs = state.clock(),
                 width = clock_ns(CLOCK_REALTIME) - ns;
        if (width < tightest) {
            tightest = width;
            best = (struct reading){ns, theirs};
        }
    }
    return best;
}

// The device's times are brought to the client's clock afterwards, by interpolation.
static uint64_t stamp(uint64_t ns, struct reading last)
{
    if (!state.clock || !ns)
        return ns;
    double rate = (double)(last.theirs - state.first.theirs) / (double)(last.ns - state.first.ns);
    return last.theirs - (uint64_t)((double)(last.ns - ns) * rate);
}

static void write_record(void *record, const struct cuda_work *work, uint64_t start, uint64_t end)
{
#define COMMON                                                                      \
    .start = start, .end = end, .deviceId = work->device, .streamId = work->stream, \
    .correlationId = work->correlation
    bool is_to_device =
        work->counter == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
    if (work->kernel)
        *(CUpti_ActivityKernel9 *)record =
            (CUpti_ActivityKernel9){work->kind,          COMMON,      .gridX = 8,
                                    .gridY = 2,          .gridZ = 1,  .blockX = 64,
                                    .blockY = 1,         .blockZ = 1, .dynamicSharedMemory = 512,
                                    .name = work->kernel};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        *(CUpti_ActivityMemcpy6 *)record =
            (CUpti_ActivityMemcpy6){work->kind,      work->direction,       work->from_memory,
                                    work->to_memory, .bytes = work->amount, COMMON};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        *(CUpti_ActivityMemset4 *)record =
            (CUpti_ActivityMemset4){work->kind, .value = 0x01010101, .bytes = work->amount, COMMON};
    else
        *(CUpti_ActivityUnifiedMemoryCounter3 *)record = (CUpti_ActivityUnifiedMemoryCounter3){
            work->kind,
            work->counter,
            work->amount,
            start,
            end,
            work->address,
            .srcId = is_to_device ? UINT32_MAX : work->device,
            .dstId = is_to_device ? work->device : UINT32_MAX};
}

static bool is_finished(const struct buffer *buffer, uint64_t now_ns)
{
    for (size_t i = 0; i < buffer->count; i++)
        if (buffer->works[i].end_ns > now_ns)
            return false;
    return true;
}

static void deliver(bool by_force)
{
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    struct reading last = state.clock ? read_clocks() : (struct reading){0};
    for (size_t i = 0; i < state.buffer_count;) {
        struct buffer buffer = state.buffers[i];
        if (!by_force && !is_finished(&buffer, now_ns)) {
            i++;
            continue;
        }
        memmove(state.buffers + i, state.buffers + i + 1,
                (--state.buffer_count - i) * sizeof buffer);
        for (size_t n = 0; n < buffer.count; n++) {
            const struct cuda_work *work = &buffer.works[n];
            bool has_ended = work->end_ns <= now_ns;
            write_record(buffer.bytes + n * RECORD_BYTES, work,
                         stamp(has_ended ? work->start_ns : 0, last),
                         stamp(has_ended ? work->end_ns : 0, last));
        }
        state.complete(NULL, 0, buffer.bytes, buffer.size, buffer.count * RECORD_BYTES);
        free(buffer.works);
    }
}

// NULL if there is no room.
static struct buffer *open_buffer(void)
{
    struct buffer *last = state.buffer_count ? &state.buffers[state.buffer_count - 1] : NULL;
    if (last && last->count < MAX_RECORDS && (last->count + 1) * RECORD_BYTES <= last->size)
        return last;
    deliver(false);
    struct buffer fresh = {0};
    if (state.request && state.buffer_count < MAX_BUFFERS)
        state.request(&fresh.bytes, &fresh.size, &(size_t){0});
    if (!fresh.bytes)
        return NULL;
    fresh.works = malloc(MAX_RECORDS * sizeof *fresh.works);
    state.buffers[state.buffer_count] = fresh;
    return &state.buffers[state.buffer_count++];
}

// There is never room for the kernel "dropped".
static void on_work(const struct cuda_work *work)
{
    if (!state.kinds[work->kind])
        return;
    pthread_mutex_lock(&lock);
    struct buffer *buffer =
        work->kernel && strcmp(work->kernel, "dropped") == 0 ? NULL : open_buffer();
    if (buffer)
        buffer->works[buffer->count++] = *work;
    state.dropped += !buffer;
    pthread_mutex_unlock(&lock);
}

static const struct cuda_tool tool = {on_event, on_work};

static bool attach(void)
{
    cuda_tool = cuda_tool ? cuda_tool : &tool;
    return cuda_tool == &tool;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    Dl_info place;
    if (getenv("TELL_CUPTI_PATH") && dladdr(&state, &place))
        puts(place.dli_fname);
    if (!attach() || state.is_subscribed)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *subscriber = (CUpti_SubscriberHandle)&state;
    state.is_subscribed = true;
    state.callback = callback;
    state.data = userdata;
    return CUPTI_SUCCESS;
}

static CUptiResult set_callbacks(CUpti_SubscriberHandle subscriber, bool *first, size_t count,
                                 uint32_t enable)
{
    if (!state.is_subscribed || subscriber != (CUpti_SubscriberHandle)&state)
        return CUPTI_ERROR_INVALID_PARAMETER;
    memset(first, !!enable, count);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    CUptiResult result = set_callbacks(subscriber, *state.callbacks, sizeof state.callbacks, 0);
    state.is_subscribed &= result != CUPTI_SUCCESS;
    return result;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain)
{
    return set_callbacks(subscriber, state.callbacks[domain], sizeof *state.callbacks, enable);
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    return set_callbacks(subscriber, &state.callbacks[domain][cbid], 1, enable);
}

CUptiResult cuptiGetCallbackState(uint32_t *enable, CUpti_SubscriberHandle subscriber,
                                  CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    *enable = state.callbacks[domain][cbid];
    return set_callbacks(subscriber, *state.callbacks, 0, 0);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
#define RUNTIME_NAME(call, version) \
    [CUPTI_RUNTIME_TRACE_CBID_##call##_##version] = #call "_" #version,
#define DRIVER_NAME(call) [CUPTI_DRIVER_TRACE_CBID_##call] = #call,
    // NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
    static const char *const runtime[1024] = {RUNTIME_CALLS(RUNTIME_NAME)};
    static const char *const driver[1024] = {DRIVER_CALLS(DRIVER_NAME)};
    *name = cbid < 1024 ? (domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime : driver)[cbid] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    state.request = funcBufferRequested;
    state.complete = funcBufferCompleted;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    if (!attach())
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && !state.is_unified_configured)
        return CUPTI_ERROR_NOT_READY;
    state.kinds[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    state.kinds[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
                                           uint32_t count)
{
    state.is_unified_configured = count && config->enable && !getenv("PRETEND_NO_UNIFIED");
    return state.is_unified_configured ? CUPTI_SUCCESS : CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
}

// The real one's behaviour is undefined if a kind is enabled.
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
    bool is_early = attr != CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER ||
                    !memchr(state.kinds, true, sizeof state.kinds);
    return is_early && valueSize && value ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    state.clock = funcTimestamp;
    state.first = read_clocks();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    if (!state.complete)
        return CUPTI_ERROR_INVALID_OPERATION;
    pthread_mutex_lock(&lock);
    deliver(flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + RECORD_BYTES : buffer);
    return (uint8_t *)*record < buffer + validBufferSizeBytes ? CUPTI_SUCCESS
                                                              : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    *dropped = context || streamId ? 0 : __atomic_exchange_n(&state.dropped, 0, __ATOMIC_RELAXED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
    memset(&state, 0, sizeof state);
    cuda_tool = cuda_tool == &tool ? NULL : cuda_tool;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    const char *pretended = getenv("PRETENDED_VERSION");
    *version = pretended ? (uint32_t)strtol(pretended, NULL, 10) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    *timestamp = state.clock ? state.clock() : clock_ns(CLOCK_REALTIME);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
    *deviceId = context->device;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
    *str = result == CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
               ? "CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED"
               : "CUPTI_ERROR_UNKNOWN";
    return CUPTI_SUCCESS;
}
