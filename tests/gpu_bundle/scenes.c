// CUDA programs with known answers, which `check` has. Usage: scenes SCENE
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MIB ((size_t)1 << 20)
#define SKIPPED 77
#define SCENE static __attribute__((noipa, optimize("no-optimize-sibling-calls"))) void

// "slow" takes 50 ms, "quick" and "behind" 100 microseconds; "touch" adds 1 to bytes 0 and 4096.
const void *kernel_named(const char *name);

#define MUST(call) must(call, #call)
static void must(cudaError_t error, const char *call)
{
    if (error) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        exit(1);
    }
}

static void launch_on(const void *kernel, cudaStream_t stream, char *memory)
{
    static const dim3 one = {1, 1, 1};
    MUST(cudaLaunchKernel(kernel, one, one, (void *[]){(void *)&memory}, 0, stream));
}

static void launch(const char *name, cudaStream_t stream)
{
    launch_on(kernel_named(name), stream, NULL);
}

static cudaStream_t new_stream(void)
{
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    return stream;
}

SCENE streams(void)
{
    cudaStream_t first = new_stream(), second = new_stream();
    launch("slow", first);
    launch("behind", first);
    for (int i = 0; i < 100; i++)
        launch("quick", second);
    MUST(cudaStreamSynchronize(second));
    MUST(cudaDeviceSynchronize());
}

SCENE copies(void)
{
    cudaStream_t stream = new_stream();
    char *pageable = memset(malloc(MIB), 7, MIB), *pinned, *device;
    MUST(cudaMalloc((void **)&device, 8 * MIB));
    MUST(cudaMallocHost((void **)&pinned, 2 * MIB));
    MUST(cudaMemsetAsync(device, 1, 3 * MIB, stream));
    MUST(cudaMemcpyAsync(device, pageable, MIB, cudaMemcpyHostToDevice, stream));
    MUST(cudaMemcpyAsync(pinned, device, 2 * MIB, cudaMemcpyDeviceToHost, stream));
    MUST(cudaStreamSynchronize(stream));
    printf("%d %d\n", pinned[0], pinned[MIB]);
    free(pageable);
}

SCENE events(void)
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t ready, done;
    MUST(cudaEventCreate(&ready));
    MUST(cudaEventCreate(&done));
    launch("slow", first);
    MUST(cudaEventRecord(ready, first));
    MUST(cudaStreamWaitEvent(second, ready, 0));
    launch("behind", second);
    MUST(cudaEventRecord(done, second));
    MUST(cudaEventSynchronize(done));
}

SCENE graph(void)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t captured;
    cudaGraphExec_t executable;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch("quick", stream);
    launch("quick", stream);
    launch("behind", stream);
    MUST(cudaStreamEndCapture(stream, &captured));
    MUST(cudaGraphInstantiate(&executable, captured, 0));
    for (int i = 0; i < 5; i++)
        MUST(cudaGraphLaunch(executable, stream));
    MUST(cudaStreamSynchronize(stream));
}

SCENE unified(void)
{
    char *memory;
    MUST(cudaMallocManaged((void **)&memory, 2 * MIB, cudaMemAttachGlobal));
    memset(memory, 1, 2 * MIB);
    launch_on(kernel_named("touch"), NULL, memory);
    MUST(cudaDeviceSynchronize());
    printf("%d\n", memory[4096]);
}

SCENE nvtx(void)
{
    nvtxRangeId_t whole = nvtxRangeStartA("whole");
    nvtxRangePushA("outer");
    for (int i = 0; i < 3; i++) {
        nvtxRangePushA("inner");
        launch("quick", NULL);
        nvtxRangePop();
    }
    nvtxMarkA("mark");
    MUST(cudaDeviceSynchronize());
    nvtxRangePop();
    nvtxRangeEnd(whole);
}

SCENE crash(void)
{
    for (int i = 0; i < 3; i++)
        launch("quick", NULL);
    MUST(cudaDeviceSynchronize());
    launch("slow", NULL);
    __builtin_trap();
}

// The kernel writes to address 0, which spoils the context.
SCENE fault(void)
{
    launch("quick", NULL);
    MUST(cudaDeviceSynchronize());
    launch("touch", NULL);
    printf("%d\n", cudaDeviceSynchronize());
}

// NVML's utilization is of a period that lasts up to a second.
SCENE sensors(void)
{
    for (int i = 0; i < 40; i++)
        launch("slow", NULL);
    MUST(cudaDeviceSynchronize());
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int in_order(const void *left, const void *right)
{
    long a = *(const long *)left, b = *(const long *)right;
    return (a > b) - (a < b);
}

// Prints the nanoseconds of a launch in the median round. A round is too short to fill the queue.
SCENE cost(void)
{
    enum { ROUNDS = 25, LAUNCHES = 200 };
    cudaStream_t stream = new_stream();
    const void *kernel = kernel_named("empty");
    long rounds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        long start_ns = now_ns();
        for (int i = 0; i < LAUNCHES; i++)
            launch_on(kernel, stream, NULL);
        rounds[round] = (now_ns() - start_ns) / LAUNCHES;
        MUST(cudaStreamSynchronize(stream));
    }
    qsort(rounds, ROUNDS, sizeof *rounds, in_order);
    printf("%ld\n", rounds[ROUNDS / 2]);
}

SCENE device(void)
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ||
        error == cudaErrorStubLibrary) {
        printf("%s\n", error == cudaErrorNoDevice ? "the driver has no device"
                                                  : "there is no driver for CUDA 12 or later");
        exit(SKIPPED);
    }
    must(error, "cudaGetDeviceCount");
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"streams", streams}, {"copies", copies}, {"events", events}, {"graph", graph},
                  {"unified", unified}, {"nvtx", nvtx},     {"crash", crash},   {"fault", fault},
                  {"sensors", sensors}, {"cost", cost},     {"device", device}};
    for (size_t i = 0; count == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(words[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    fputs("usage: scenes SCENE\n", stderr);
    return 2;
}
