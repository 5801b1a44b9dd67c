// Stands in for HIP 6 with two devices, the HSA beneath it, the driver's files, ROCTx and RCCL.
// A kernel's address is its name. "stuck" never ends, and "untimed" gets no times.
#define _GNU_SOURCE
#include "hip.h"

#include <dlfcn.h>
#include <stdio.h>

#define DATA_BYTES 1520
#define DEVICES 2
#define OUT_OF_MEMORY 2
#define INVALID_CONFIGURATION 9
#define NOT_SUPPORTED 801

__attribute__((weak)) int rocprofiler_register_library_api_table(const char *name, void *import,
                                                                 uint32_t version, void **tables,
                                                                 uint64_t count, uint64_t *id);

static const char *names[64];
static int (*own_callback)(uint32_t domain, uint32_t id, void *data);
static struct hip_table table;
static struct hsa_table hsa;
static struct work unreported[DEVICES][MAX_WORK];
static size_t unreported_count[DEVICES];
static bool is_stuck[DEVICES];
static uint64_t managed;
static __thread int device, last_error;
static __thread uint64_t correlation;

// The driver's files are in the folder that a variable names.
static const char *redirect(const char *path, char *moved, size_t size)
{
    const char *root = getenv("PRETENDED_ROOT");
    if (!root || !(strstr(path, "/kfd") || strstr(path, "/renderD")))
        return path;
    snprintf(moved, size, "%s%s", root, path);
    return moved;
}

FILE *fopen(const char *path, const char *mode)
{
    char moved[4096];
    return ((__typeof__(&fopen))dlsym(RTLD_NEXT, "fopen"))(redirect(path, moved, sizeof moved),
                                                           mode);
}

int access(const char *path, int mode)
{
    char moved[4096];
    return ((__typeof__(&access))dlsym(RTLD_NEXT, "access"))(redirect(path, moved, sizeof moved),
                                                             mode);
}

// Node 0 is the processor. A rank may be given only the second GPU, which is then its device 0.
static unsigned node_of(int ordinal)
{
    const char *visible = getenv("ROCR_VISIBLE_DEVICES");
    return 1 + (unsigned)(ordinal + (visible && *visible == '1'));
}

static int64_t wait_for_zero(const int64_t *signal, __attribute__((unused)) int condition,
                             __attribute__((unused)) int64_t value, uint64_t ticks,
                             __attribute__((unused)) int how)
{
    for (uint64_t start_ns = boot_clock_ns(); *signal && boot_clock_ns() - start_ns < ticks;)
        usleep(1000);
    return *signal;
}

static void register_table(const char *name, void *functions)
{
    if (rocprofiler_register_library_api_table)
        rocprofiler_register_library_api_table(name, NULL, 60300, &functions, 1, &(uint64_t){0});
}

// A program's constructors register its kernels.
__attribute__((constructor)) static void register_compiler_table(void)
{
    static struct hip_table compiler;
    register_table("hip_compiler", &compiler);
}

const char *hipApiName(uint32_t id)
{
    return names[id];
}

static uint32_t id_of(const char *name)
{
    for (uint32_t id = 0;; id++) {
        const char *known = NULL;
        if (__atomic_compare_exchange_n(&names[id], &known, name, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            strcmp(known, name) == 0)
            return id;
    }
}

void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, void *))
{
    own_callback = callback;
}

struct call {
    uint32_t id, own_id;
    uint64_t slot, data[DATA_BYTES / 8 + 4];
    bool is_wrapped, is_own;
};

static void tell_own(struct call *call, int phase)
{
    void (*callback)(uint32_t, void *);
    memcpy(&callback, &call->data[DATA_BYTES / 8 + 2 + phase], sizeof callback);
    if (call->is_own && callback)
        callback(call->own_id, call->data);
}

// HIP's own callback gets `own_name`, and a copy of the target after the word numbered `pointer`.
static void enter(struct call *call, const char *name, const char *own_name, int pointer,
                  size_t target_words, const uint64_t *words)
{
    static struct hsa_core core = {.wait_relaxed = wait_for_zero, .wait_acquiring = wait_for_zero};
    if (!table.name) {
        table.name = hipApiName;
        hsa.core = &core;
        register_table("hip", &table);
        register_table("hsa", &hsa);
    }
    *call = (struct call){.id = id_of(name), .own_id = id_of(own_name), .is_wrapped = table.enter};
    if (call->is_wrapped)
        call->slot = table.enter(call->id, words);
    call->is_own = own_callback && own_callback(3, call->own_id, call->data) == 0;
    correlation = call->data[0];
    for (int i = 0; i < ARGUMENT_WORDS; i++)
        call->data[2 + i + (pointer >= 0 && i > pointer ? target_words : 0)] = words[i];
    tell_own(call, 0);
}

static int leave(struct call *call, int status)
{
    last_error = status;
    tell_own(call, 1);
    if (call->is_wrapped)
        table.leave(call->id, call->slot, status);
    return status;
}

#define ENTER_AS(own_name, pointer, target_words, ...)      \
    struct call call;                                       \
    enter(&call, __func__, own_name, pointer, target_words, \
          (const uint64_t[ARGUMENT_WORDS]){__VA_ARGS__})
#define ENTER(pointer, ...) ENTER_AS(__func__, pointer, 1, __VA_ARGS__)
#define NONE (-1)
#define W(pointer) (uintptr_t)(pointer)
#define PAIR(low, high) ((low) | (uint64_t)(high) << 32)

static struct graph {
    const void *stream; // while it is being captured
    size_t count;
    const char *kernels[8];
} graph;

static void submit(const char *kernel, const void *stream, uint64_t bytes)
{
    static uint64_t busy_until_ns[DEVICES];
    if (stream && stream == graph.stream) {
        graph.kernels[graph.count++] = kernel;
        return;
    }
    uint64_t start_ns = boot_clock_ns() + 10000;
    start_ns = start_ns > busy_until_ns[device] ? start_ns : busy_until_ns[device];
    busy_until_ns[device] = start_ns + 100000;
    is_stuck[device] |= kernel && strcmp(kernel, "stuck") == 0;
    bool is_timed = !kernel || strcmp(kernel, "untimed") != 0;
    struct work work = {.kernel = kernel,
                        .correlation = correlation,
                        .start_ns = is_timed ? start_ns : 0,
                        .end_ns = is_timed ? busy_until_ns[device] : 0,
                        .queue = W(stream) % 16,
                        .bytes = bytes,
                        .managed = kernel ? managed : 0,
                        .node = node_of(device),
                        .is_stuck = is_stuck[device]};
    if (hsa.submit)
        hsa.submit(&work);
    if (!work.is_stuck && own_callback && own_callback(2, !kernel, NULL) == 0)
        unreported[device][unreported_count[device]++] = work;
}

// HIP tells its callback of work only when someone waits.
static int synchronize(struct call *call)
{
    usleep(2000);
    for (size_t i = 0; own_callback && i < unreported_count[device]; i++) {
        const struct work *work = &unreported[device][i];
        _Alignas(8) char record[64];
        PUT(record, 0, uint32_t, 2);
        PUT(record, 4, uint32_t, work->kernel ? 0x11F0 : 0x11F4);
        PUT(record, 8, uint32_t, !work->kernel);
        memcpy(record + 16, &work->correlation, 3 * sizeof(uint64_t));
        PUT(record, 40, int32_t, work->node);
        PUT(record, 48, uint64_t, work->queue);
        PUT(record, 56, uint64_t, work->kernel ? W(work->kernel) : work->bytes);
        own_callback(2, !work->kernel, record);
    }
    unreported_count[device] = 0;
    while (is_stuck[device])
        pause();
    return leave(call, 0);
}

static int allocate(struct call *call, void **memory, size_t size)
{
    *memory = size >> 40 ? NULL : malloc(size);
    return leave(call, *memory ? 0 : OUT_OF_MEMORY);
}

static int launch(struct call *call, const void *kernel, struct triple block, const void *stream)
{
    if (block.x)
        submit(kernel, stream, 0);
    return leave(call, block.x ? 0 : INVALID_CONFIGURATION);
}

#define LAUNCH_PARAMETERS                                                                          \
    (const void *kernel, struct triple grid, struct triple block, void **arguments, size_t shared, \
     void *stream)
#define LAUNCH_WORDS                                                                              \
    W(kernel), PAIR(grid.x, grid.y), PAIR(grid.z, block.x), PAIR(block.y, block.z), W(arguments), \
        shared, W(stream)

// clang-format off
int hipRuntimeGetVersion(int *version) { ENTER(0, W(version)); *version = 60342134; return leave(&call, 0); }
int hipGetDeviceCount(int *count) { ENTER(0, W(count)); *count = DEVICES; return leave(&call, 0); }
int hipSetDevice(int ordinal) { ENTER(NONE, (unsigned)ordinal); device = ordinal; return leave(&call, 0); }
int hipPeekAtLastError(void) { ENTER(NONE, 0); return leave(&call, last_error); }
int hipGetLastError(void) { ENTER(NONE, 0); int error = last_error; leave(&call, 0); return error; }
int hipDeviceGetPCIBusId(char *text, int size, int ordinal) { ENTER(0, W(text)); snprintf(text, (size_t)size, "0000:%x3:00.0", 4 * node_of(ordinal)); return leave(&call, 0); }

int hipMalloc(void **memory, size_t size) { ENTER(0, W(memory), size); return allocate(&call, memory, size); }
int hipHostMalloc(void **memory, size_t size, unsigned flags) { ENTER(0, W(memory), size, flags); return allocate(&call, memory, size); }
int hipMallocManaged(void **memory, size_t size, unsigned flags) { ENTER(0, W(memory), size, flags); int status = allocate(&call, memory, size); managed = W(*memory); return status; }
int hipFree(void *memory) { ENTER(NONE, W(memory)); free(memory); return leave(&call, 0); }
int hipMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) { ENTER(NONE, W(to), W(from), size, (unsigned)kind, W(stream)); submit(NULL, stream, size); return leave(&call, 0); }

int hipLaunchKernel LAUNCH_PARAMETERS { ENTER(4, LAUNCH_WORDS); return launch(&call, kernel, block, stream); }
int hipLaunchKernel_spt LAUNCH_PARAMETERS { ENTER_AS("hipLaunchKernel", 4, 1, LAUNCH_WORDS); return launch(&call, kernel, block, stream); }
int hipExtLaunchKernel(const void *kernel, struct triple grid, struct triple block, void **arguments, size_t shared, void *stream, void *start, void *stop, int flags)
{ ENTER(4, LAUNCH_WORDS, W(start), W(stop), (unsigned)flags); return launch(&call, kernel, block, stream); }
int hipLaunchKernelExC(const struct configuration *how, const void *kernel, void **arguments)
{ ENTER_AS(__func__, 0, sizeof *how / 8, W(how), W(kernel), W(arguments)); return launch(&call, kernel, how->block, how->stream); }
int hipDrvLaunchKernelEx(const struct configuration *how, const void *kernel, void **arguments, void **extra)
{ ENTER_AS(__func__, 0, sizeof *how / 8, W(how), W(kernel), W(arguments), W(extra)); return launch(&call, kernel, how->block, how->stream); }
int hipProfilerStart(void) { ENTER(NONE, 0); return leave(&call, NOT_SUPPORTED); }
int hipStreamCreate(void **stream) { static char streams[16]; static size_t count; ENTER(0, W(stream)); *stream = &streams[count++]; return leave(&call, 0); }
int hipEventRecord(void *event, void *stream) { ENTER(NONE, W(event), W(stream)); return leave(&call, 0); }
int hipEventSynchronize(void *event) { ENTER(NONE, W(event)); return synchronize(&call); }
int hipStreamSynchronize(void *stream) { ENTER(NONE, W(stream)); return synchronize(&call); }
int hipStreamSynchronize_spt(void *stream) { ENTER_AS("hipStreamSynchronize", NONE, 0, W(stream)); return synchronize(&call); }
int hipDeviceSynchronize(void) { ENTER(NONE, 0); return synchronize(&call); }

int hipStreamBeginCapture(void *stream, int mode) { ENTER(NONE, W(stream), (unsigned)mode); graph = (struct graph){.stream = stream}; return leave(&call, 0); }
int hipStreamEndCapture(void *stream, void **made) { ENTER(1, W(stream), W(made)); graph.stream = NULL; *made = &graph; return leave(&call, 0); }
int hipGraphDestroy(void *made) { ENTER(NONE, W(made)); return leave(&call, 0); }
int hipGraphInstantiate(void **made, void *from, void **node, char *log, size_t size) { ENTER(0, W(made), W(from), W(node), W(log), size); *made = graph.kernels; return leave(&call, 0); }
// clang-format on

int hipGraphLaunch(void *made, void *stream)
{
    ENTER(NONE, W(made), W(stream));
    for (size_t i = 0; i < graph.count; i++)
        submit(graph.kernels[i], stream, 0);
    return leave(&call, 0);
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
int roctxProfilerPause(uint64_t thread)
{
    return depth + (int)thread;
}
int roctxProfilerResume(uint64_t thread)
{
    return depth - (int)thread;
}
