// Uses CUPTI in the order in which PyTorch's profiler does, and prints all that it gets. Arguments:
// "early" subscribes before CUDA starts, "teardown" ends each session with cuptiFinalize, and
// "copies" asks for no kernels. The library that CUPTI_LIBRARY names is loaded at the first use.
#include <cupti.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BUFFER_BYTES 65536
#define TICKS_PER_NS 3

#define CUPTI(function) \
    ((__typeof__(&(function)))dlsym(dlopen(getenv("CUPTI_LIBRARY"), RTLD_NOW), #function))
#define CHECK(function, ...) check(#function, CUPTI(function)(__VA_ARGS__))

static CUpti_SubscriberHandle subscriber;
static bool is_tearing_down;
static uint8_t *given;

static void check(const char *function, CUptiResult result)
{
    if (result != CUPTI_SUCCESS)
        printf("%s failed with %d\n", function, result);
}

static uint64_t ticks(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return TICKS_PER_NS * ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

static void on_event(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const void *event)
{
    const CUpti_CallbackData *call = event;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        printf("%s: resource %u\n", (const char *)data, id);
    } else if (call->callbackSite == CUPTI_API_EXIT) {
        printf("%s: %s\n", (const char *)data, call->functionName);
        if (is_tearing_down) {
            CHECK(cuptiUnsubscribe, subscriber);
            CHECK(cuptiFinalize);
            subscriber = NULL;
            is_tearing_down = false;
        }
    }
}

static void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = given = malloc(*size = BUFFER_BYTES);
    *most_records = 0;
}

static void on_buffer_full(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t used)
{
    if (buffer != given || size != BUFFER_BYTES || context || stream)
        puts("a foreign buffer");
    for (CUpti_Activity *record = NULL;
         CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == 0;) {
        const CUpti_ActivityKernel9 *kernel = (const void *)record;
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            printf("record: %s, %s\n", kernel->name,
                   kernel->end && kernel->end < ticks() ? "in ticks" : "untimed");
        else
            printf("record: kind %d\n", record->kind);
    }
    free(buffer);
}

static void subscribe(void)
{
    CHECK(cuptiSubscribe, &subscriber, on_event, "callback");
    CHECK(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
          CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    CHECK(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API,
          CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020);
    uint32_t is_on = 2;
    CHECK(cuptiGetCallbackState, &is_on, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API,
          CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
    CUpti_SubscriberHandle second;
    printf("launches: %u, a second subscriber: %d\n", is_on,
           CUPTI(cuptiSubscribe)(&second, on_event, NULL));
}

static void work(const char *kernel)
{
    static char bytes[100];
    cudaMemcpyAsync(bytes, bytes, sizeof bytes, cudaMemcpyHostToDevice, NULL);
    cudaMemsetAsync(bytes, 0, sizeof bytes, NULL);
    cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL);
    cudaGetLastError();
}

static void profile(const char *kernel, bool wants_kernels, bool tears_down)
{
    CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                  CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    if (!subscriber)
        subscribe();
    CHECK(cuptiActivityRegisterTimestampCallback, ticks);
    CHECK(cuptiActivityRegisterCallbacks, on_buffer_wanted, on_buffer_full);
    for (int i = 0; i < 2 + wants_kernels; i++)
        CHECK(cuptiActivityEnable, kinds[i]);
    work(kernel);
    cudaDeviceSynchronize();
    for (int i = 0; i < 2 + wants_kernels; i++)
        CHECK(cuptiActivityDisable, kinds[i]);
    CHECK(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    CHECK(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &(size_t){1},
          &(uint8_t){0});
    if ((is_tearing_down = tears_down))
        CHECK(cuptiEnableDomain, 1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
}

static bool is_given(char **words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

int main(int count, char **words)
{
    if (count > 1 && is_given(words, "early"))
        subscribe();
    work("before");
    profile("first session", !is_given(words, "copies"), is_given(words, "teardown"));
    work("between");
    profile("second session", true, is_given(words, "teardown"));
    work("after");
    return 0;
}
