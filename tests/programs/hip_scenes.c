// Plays the scenes that its arguments name, on the stand-in for HIP. It prints what it sees.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../stand_ins/hip.h"

typedef int launcher(const void *, struct triple, struct triple, void **, size_t, void *);
launcher hipLaunchKernel, hipLaunchKernel_spt;
int hipExtLaunchKernel(const void *, struct triple, struct triple, void **, size_t, void *, void *,
                       void *, int);
int hipLaunchKernelExC(const struct configuration *, const void *, void **);
int hipDrvLaunchKernelEx(const struct configuration *, const void *, void **, void **);
int hipProfilerStart(void), hipSetDevice(int), hipGetLastError(void), hipDeviceSynchronize(void),
    hipFree(void *);
int hipMalloc(void **, size_t), hipHostMalloc(void **, size_t, unsigned),
    hipMallocManaged(void **, size_t, unsigned);
int hipMemcpyAsync(void *, const void *, size_t, int, void *);
int hipStreamSynchronize(void *), hipStreamSynchronize_spt(void *);
int hipStreamBeginCapture(void *, int), hipStreamEndCapture(void *, void **);
int hipGraphInstantiate(void **, void *, void **, char *, size_t), hipGraphLaunch(void *, void *);

static char stream[64], pageable[4096];

static int launch(launcher *function, const char *name, void *on, unsigned threads)
{
    return function(name, (struct triple){8, 2, 1}, (struct triple){threads, 1, 1}, NULL, 512, on);
}

static void kernel(void)
{
    launch(hipLaunchKernel, "plain", NULL, 64);
    hipDeviceSynchronize();
}

static void environment(void)
{
    for (char **entry = environ; *entry; entry++)
        if (!strncmp(*entry, "ROCP", 4) || !strncmp(*entry, "GLOG", 4) ||
            !strncmp(*entry, "HSA", 3))
            puts(*entry);
}

// Leaves without waiting, with the first device stuck.
static void stuck(void)
{
    launch(hipLaunchKernel, "stuck", stream, 64);
    launch(hipLaunchKernel, "behind", stream, 64);
    hipSetDevice(1);
    launch(hipLaunchKernel, "other", NULL, 64);
    hipSetDevice(0);
}

static void graph(void)
{
    void *captured, *ready;
    hipStreamBeginCapture(stream, 0);
    launch(hipLaunchKernel, "first_node", stream, 64);
    launch(hipLaunchKernel, "second_node", stream, 64);
    hipStreamEndCapture(stream, &captured);
    hipGraphInstantiate(&ready, captured, NULL, NULL, 0);
    for (int i = 0; i < 3; i++)
        hipGraphLaunch(ready, stream);
    hipStreamSynchronize(stream);
}

static void extended(void)
{
    static char own_stream[64];
    struct configuration how = {{8, 2, 1}, {64, 1, 1}, .stream = own_stream};
    hipExtLaunchKernel("by_ext", how.grid, how.block, NULL, 0, own_stream, NULL, NULL, 0);
    hipLaunchKernelExC(&how, "by_runtime", NULL);
    hipDrvLaunchKernelEx(&how, "by_driver", NULL, NULL);
    hipStreamSynchronize(own_stream);
}

// The SDK still holds the kernel's record.
static void forks(void)
{
    launch(hipLaunchKernel, "parents", NULL, 64);
    usleep(1000);
    if (fork() == 0)
        exit(0);
    wait(NULL);
}

static void untimed(void)
{
    launch(hipLaunchKernel, "untimed", NULL, 64);
    hipDeviceSynchronize();
}

static void *on_other_thread(void *nothing)
{
    launch(hipLaunchKernel_spt, "other_threads", NULL, 64);
    return nothing;
}

// Three default streams, and a wait for just one of them each time.
static void defaults(void)
{
    pthread_t thread;
    hipSetDevice(1);
    launch(hipLaunchKernel, "second_devices", NULL, 64);
    hipSetDevice(0);
    pthread_create(&thread, NULL, on_other_thread, NULL);
    pthread_join(thread, NULL);
    launch(hipLaunchKernel_spt, "own_threads", NULL, 64);
    hipStreamSynchronize_spt(NULL);
    hipSetDevice(1);
    hipStreamSynchronize(NULL);
    hipSetDevice(0);
}

static void memory(void)
{
    void *first, *second, *pinned, *refused = pageable;
    printf("%d", hipMalloc(&refused, SIZE_MAX));
    printf(" %d\n", hipGetLastError());
    hipMalloc(&first, 1 << 20);
    hipHostMalloc(&pinned, 2000, 0);
    hipMemcpyAsync(first, pageable, 1000, 1, stream);
    hipMemcpyAsync(first, pinned, 2000, 1, stream);
    hipFree(first);
    hipSetDevice(1);
    hipMalloc(&second, 3 << 20);
    hipSetDevice(0);
}

// The buffer is allocated only the first time.
static void pinned_copy(void)
{
    static void *pinned;
    if (!pinned)
        hipHostMalloc(&pinned, 2000, 0);
    hipMemcpyAsync(stream, pinned, 2000, 1, stream);
    hipStreamSynchronize(stream);
}

static void failure(void)
{
    printf("%d\n", launch(hipLaunchKernel, "refused", NULL, 0));
}

static void unified(void)
{
    void *managed;
    hipMallocManaged(&managed, 1 << 16, 1);
    kernel();
}

static void call_named(const char *library, const char *function, long first, void *second)
{
    int (*found)(long, void *) = (int (*)(long, void *))dlsym(dlopen(library, RTLD_LAZY), function);
    printf("%s %d\n", function, found(first, second));
}

static void force(void)
{
    call_named("librocprofiler-sdk.so.1", "rocprofiler_force_configure",
               (long)dlsym(dlopen("libforced.so", RTLD_LAZY), "own_configure"), NULL);
}

static void load_sdk(void)
{
    dlopen("librocprofiler-sdk.so.1", RTLD_LAZY | RTLD_GLOBAL);
}

static void ignore_call(void)
{
}

static void own_tracer(void)
{
    call_named("libroctracer64.so.4", "roctracer_enable_domain_callback", 3, (void *)ignore_call);
}

static void pause_profiler(void)
{
    call_named("librocprofiler-sdk-roctx.so.1", "roctxProfilerPause", 0, NULL);
}

static void resume_profiler(void)
{
    call_named("librocprofiler-sdk-roctx.so.1", "roctxProfilerResume", 0, NULL);
}

static void start_profiler(void)
{
    hipProfilerStart();
}

static void await_line(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

#define SCENE(function)     \
    {                       \
#function, function \
    }

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        SCENE(kernel),         SCENE(environment),     SCENE(stuck),         SCENE(graph),
        SCENE(untimed),        SCENE(defaults),        SCENE(memory),        SCENE(failure),
        SCENE(unified),        SCENE(force),           SCENE(load_sdk),      SCENE(own_tracer),
        SCENE(pause_profiler), SCENE(resume_profiler), SCENE(await_line),    SCENE(extended),
        SCENE(pinned_copy),    SCENE(forks),           SCENE(start_profiler)};
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
            if (strcmp(words[word], scenes[i].name) == 0)
                scenes[i].play();
    return 0;
}
