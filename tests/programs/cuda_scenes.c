// Each argument names a scene for the stand-in of CUDA, which takes a kernel's address for its
// name.
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

cudaError_t cudaProfilerStart(void), cudaProfilerStop(void);
__typeof__(cudaLaunchKernel) cudaLaunchKernel_ptsz;
__typeof__(cudaStreamSynchronize) cudaStreamSynchronize_ptsz;

static const dim3 one = {1, 1, 1};

static void launch(const char *name, cudaStream_t stream)
{
    cudaLaunchKernel(name, one, one, NULL, 0, stream);
    cudaGetLastError();
}

static void devices(void)
{
    launch("on first", NULL);
    cudaSetDevice(1);
    launch("on second", NULL);
    cudaDeviceSynchronize();
    cudaSetDevice(0);
    cudaStreamSynchronize(NULL);
}

static void *other_thread(void *unused)
{
    cudaLaunchKernel_ptsz("of other thread", one, one, NULL, 0, NULL);
    cudaStreamSynchronize_ptsz(NULL);
    return unused;
}

static void threads(void)
{
    pthread_t thread;
    cudaLaunchKernel_ptsz("of main thread", one, one, NULL, 0, NULL);
    pthread_create(&thread, NULL, other_thread, NULL);
    pthread_join(thread, NULL);
    cudaDeviceSynchronize();
}

static void graph(void)
{
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMemsetAsync(&stream, 0, 64, stream);
    launch("first node", stream);
    launch("second node", stream);
    cudaStreamEndCapture(stream, &captured);
    for (int i = 0; i < 3; i++)
        cudaGraphLaunch((cudaGraphExec_t)captured, stream);
    cudaStreamSynchronize(stream);
}

static void copies(void)
{
    static char pageable[1000];
    void *device, *pinned;
    cudaMalloc(&device, 4096);
    cudaMallocHost(&pinned, 2000);
    cudaMemcpyAsync(device, pageable, sizeof pageable, cudaMemcpyHostToDevice, NULL);
    cudaMemcpyAsync(pinned, device, 2000, cudaMemcpyDeviceToHost, NULL);
    cudaMemsetAsync(device, 1, 3000, NULL);
    cudaMemcpy(pageable, device, 500, cudaMemcpyDeviceToHost);
}

static __attribute__((noinline)) void unified(void)
{
    void *memory;
    cudaMallocManaged(&memory, 16384, cudaMemAttachGlobal);
    launch("touch", NULL);
    cudaFree(memory);
    cudaDeviceSynchronize();
}

static void profiler(void)
{
    launch("before", NULL);
    cudaProfilerStart();
    launch("within", NULL);
    cudaDeviceSynchronize();
    cudaProfilerStop();
    launch("after", NULL);
}

static void losses(void)
{
    launch("untimed", NULL);
    launch("dropped", NULL);
    launch("kept", NULL);
    cudaDeviceSynchronize();
}

// Neither device is waited for, and the first is not the thread's at exit.
static void leave(const char *kernel)
{
    launch(kernel, NULL);
    cudaSetDevice(1);
    launch("short", NULL);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"devices", devices}, {"threads", threads}, {"graph", graph},
                  {"copies", copies},   {"unified", unified}, {"profiler", profiler},
                  {"losses", losses}};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(words[1], scenes[i].name) == 0)
            scenes[i].play();
    if (count == 3)
        leave(words[2]);
    return count == 3 ? 3 : 0;
}
