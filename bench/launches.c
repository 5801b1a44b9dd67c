// Launches kernels on the stand-in of CUDA from a number of different stacks, and prints the CPU
// time of each in nanoseconds. With "subscribe" it keeps CUPTI busy itself, with callbacks that do
// nothing, so that the stand-in's own cost is in the baseline.
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LAUNCHES 200000
#define LAUNCHES_IN_STEP 1000
#define DEPTH 60
#define MOST_KERNELS 64
#define BUFFER_BYTES (1 << 20)

// As long as those of PyTorch's templates.
static char names[MOST_KERNELS][256];
static volatile int turns[2];

static void ignore_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *event)
{
    (void)data, (void)domain, (void)id, (void)event;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(*size = BUFFER_BYTES);
    *most_records = 0;
}

static void drop_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t used)
{
    (void)context, (void)stream, (void)size, (void)used;
    free(buffer);
}

static void subscribe(void)
{
    CUpti_SubscriberHandle subscriber;
    cuptiSubscribe(&subscriber, ignore_call, NULL);
    cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    cuptiActivityRegisterCallbacks(give_buffer, drop_buffer);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

// Each bit of `path` chooses one of two calls. As in a model, stacks differ in their depth too.
static __attribute__((noipa)) void descend(int depth, unsigned long path, const char *kernel)
{
    if (!depth) {
        cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL);
    } else if (path & 1) {
        descend(depth - 1, path >> 1, kernel);
        turns[0]++;
    } else {
        descend(depth - 1, path >> 1, kernel);
        turns[1]++;
    }
    __asm__ volatile("");
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// The first round, in which kymo meets each stack, does not count.
static double time_launches(int stacks)
{
    double start_ns = 0;
    for (int i = 0; i < stacks + LAUNCHES; i++) {
        int stack = i % stacks;
        start_ns = i == stacks ? cpu_ns() : start_ns;
        descend(DEPTH + stack / MOST_KERNELS % 32, (unsigned long)stack,
                names[stack % MOST_KERNELS]);
        if (i % LAUNCHES_IN_STEP == LAUNCHES_IN_STEP - 1)
            cudaStreamSynchronize(NULL);
    }
    return (cpu_ns() - start_ns) / LAUNCHES;
}

int main(int count, char **words)
{
    int stacks = count > 1 ? (int)strtol(words[1], NULL, 10) : 1;
    if (count > 2)
        subscribe();
    for (int i = 0; i < MOST_KERNELS; i++)
        snprintf(names[i], sizeof *names, "tiny%0240d", i);
    printf("%.0f\n", time_launches(stacks));
    return 0;
}
