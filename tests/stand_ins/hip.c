// Stands in for HIP 6.3 with a device, and for ROCTx and RCCL.
#include "hip.h"

#define DATA_BYTES 1520

struct tracer pretended_tracer;
static int (*own_callback)(uint32_t domain, uint32_t id, void *data);
__attribute__((weak)) void pretended_registration(void);

const char *hipApiName(uint32_t id)
{
    static const char *const names[] = {"hipMalloc",       "hipMemcpyAsync",
                                        "hipLaunchKernel", "hipStreamSynchronize",
                                        "hipEventRecord",  "hipEventSynchronize"};
    return names[id];
}

void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, void *))
{
    own_callback = callback;
}

int hipRuntimeGetVersion(int *version)
{
    *version = 60342134;
    return 0;
}

static int call(uint32_t id, const uint64_t *plain, const uint64_t *with_copies, const char *kernel,
                const void *stream, uint64_t bytes)
{
    static uint64_t count;
    if (!count++ && pretended_registration)
        pretended_registration();
    uint64_t data[DATA_BYTES / 8 + 4] = {count};
    void (**phases)(uint32_t, void *) = (void (**)(uint32_t, void *)) & data[DATA_BYTES / 8 + 2];
    memcpy(data + 2, with_copies, ARGUMENT_WORDS * sizeof *data);
    int is_own = own_callback && own_callback(3, id, data) == 0;
    for (int is_exit = 0; is_exit < 2; is_exit++) {
        if (is_own)
            phases[is_exit](id, data);
        else if (pretended_tracer.call)
            pretended_tracer.call(id, is_exit, count, plain, with_copies);
        if (!is_exit && (id == HIP_STREAM_WAIT || id == HIP_EVENT_WAIT))
            usleep(2000);
        if (is_exit || !(kernel || bytes))
            continue;
        struct work work = work_now(kernel, data[0], stream, bytes, CLOCK_BOOTTIME);
        _Alignas(8) char record[64];
        put_activity(record, &work);
        if (is_own && own_callback(2, 0, NULL) == 0 && own_callback(2, 0, (void *)1) == 0)
            own_callback(2, 0, record);
        else if (pretended_tracer.work)
            pretended_tracer.work(&work);
    }
    return 0;
}

#define WORDS(...)                   \
    (const uint64_t[ARGUMENT_WORDS]) \
    {                                \
        __VA_ARGS__                  \
    }
#define BOTH(...) WORDS(__VA_ARGS__), WORDS(__VA_ARGS__)
#define W(pointer) (uintptr_t)(pointer)
#define PAIR(low, high) ((low) | (uint64_t)(high) << 32)

int hipMalloc(void **memory, size_t size)
{
    return call(HIP_MALLOC, WORDS(W(memory), size), WORDS(W(memory), 0, size), NULL, NULL, 0);
}
int hipMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream)
{
    return call(HIP_COPY, BOTH(W(to), W(from), size, (unsigned)kind, W(stream)), NULL, stream,
                size);
}
int hipStreamSynchronize(void *stream)
{
    return call(HIP_STREAM_WAIT, BOTH(W(stream)), NULL, NULL, 0);
}
int hipEventRecord(void *event, void *stream)
{
    return call(HIP_EVENT_RECORD, BOTH(W(event), W(stream)), NULL, NULL, 0);
}
int hipEventSynchronize(void *event)
{
    return call(HIP_EVENT_WAIT, BOTH(W(event)), NULL, NULL, 0);
}

int hipLaunchKernel(const void *kernel, struct triple grid, struct triple block, void **arguments,
                    size_t shared, void *stream)
{
#define SHAPE \
    W(kernel), PAIR(grid.x, grid.y), PAIR(grid.z, block.x), PAIR(block.y, block.z), W(arguments)
    return call(HIP_LAUNCH, WORDS(SHAPE, shared, W(stream)), WORDS(SHAPE, 0, shared, W(stream)),
                kernel, stream, 0);
}

static volatile int depth;
static volatile uint64_t ranges;

int roctxRangePushA(const char *name)
{
    return name ? depth++ : -1;
}
int roctxRangePop(void)
{
    return --depth;
}
void roctxMarkA(const char *name)
{
    ranges += !name;
}
uint64_t roctxRangeStartA(const char *name)
{
    return name ? ranges++ : 0;
}
void roctxRangeStop(uint64_t id)
{
    ranges += id > ranges;
}
int ncclAllReduce(void)
{
    return depth + 4;
}
int ncclSend(void)
{
    return depth + 5;
}
