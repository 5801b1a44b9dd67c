// Launches kernels in the way that its argument names, and prints what it can see of its queues.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

#define ITEMS 256
#define ROUNDS 5
#define CHECK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

static const char *source =
    "#define SPIN(name, steps) kernel void name(global int *data) { \\\n"
    "  for (int i = 0; i < steps; i++) data[get_global_id(0)] = data[get_global_id(0)] * 3 + i; }\n"
    "SPIN(finished, 500) SPIN(awaited, 500) SPIN(first, 500) SPIN(second, 500) SPIN(last, 400000) "
    "SPIN(tiny, 1)";
static cl_device_id device;
static cl_context context;
static cl_program program;

static cl_api_clGetDeviceInfo drivers_describe;

// Stands in for a driver with cl_khr_pci_bus_info, whose device is on the bus $BUS.
static cl_int describe(cl_device_id of, cl_device_info what, size_t size, void *value,
                       size_t *size_given)
{
    const char *bus = getenv("BUS");
    if (what != CL_DEVICE_PCI_BUS_INFO_KHR || !bus || size < sizeof(cl_device_pci_bus_info_khr))
        return drivers_describe(of, what, size, value, size_given);
    *(cl_device_pci_bus_info_khr *)value =
        (cl_device_pci_bus_info_khr){.pci_bus = (cl_uint)strtol(bus, NULL, 10)};
    return CL_SUCCESS;
}

static void set_up(void)
{
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    if (getenv("BUS")) {
        drivers_describe = (*(cl_icd_dispatch **)device)->clGetDeviceInfo;
        (*(cl_icd_dispatch **)device)->clGetDeviceInfo = describe;
    }
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

static cl_kernel kernel_on(const char *name, cl_mem *buffer)
{
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), buffer));
    return kernel;
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_event *after, cl_event *event)
{
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ITEMS}, &(size_t){64},
                                 after != NULL, after, event));
}

static cl_mem new_buffer(void)
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE, ITEMS * sizeof(int), NULL, NULL);
}

APART static void prepare_input(void)
{
    BURN_MS(30);
}

// Each kernel is named after the way that it is waited for.
static void *use_two_queues(void *unused)
{
    cl_command_queue one = clCreateCommandQueue(context, device, 0, NULL),
                     other = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = new_buffer();
    int data[ITEMS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        cl_event event;
        CHECK(clEnqueueWriteBuffer(one, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        launch(one, kernel_on("finished", &buffer), NULL, NULL);
        launch(one, kernel_on("finished", &buffer), NULL, NULL);
        CHECK(clFinish(one));
        launch(other, kernel_on("awaited", &buffer), NULL, &event);
        CHECK(clWaitForEvents(1, &event) || clFinish(other) || clReleaseEvent(event));
        launch(one, kernel_on("first", &buffer), NULL, &event);
        launch(other, kernel_on("second", &buffer), &event, NULL);
        CHECK(clEnqueueReadBuffer(other, buffer, CL_TRUE, 0, sizeof data / 2, data, 0, NULL, NULL));
        CHECK(clFinish(one) || clReleaseEvent(event));
    }
    CHECK(clReleaseCommandQueue(one) || clReleaseCommandQueue(other));
    printf("%d\n", data[1]);
    return unused;
}

static void show_what_is_visible(cl_command_queue queue, cl_kernel kernel)
{
    cl_event event, gate = clCreateUserEvent(context, NULL);
    cl_ulong flags = 0, ns;
    size_t size = 0;
    launch(queue, kernel, &gate, &event);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) || clFinish(queue));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size));
    printf("%lu %zu %d %d %d\n", flags, size,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof ns, &ns, NULL),
           clEnqueueNDRangeKernel(queue, kernel, 7, NULL, NULL, NULL, 0, NULL, NULL),
           getenv("OPENCL_LAYERS") != NULL);
}

static void time_launches(cl_command_queue queue, cl_kernel kernel)
{
    enum { LAUNCHES = 40000 };
    struct timespec start, end;
    launch(queue, kernel, NULL, NULL);
    CHECK(clFinish(queue) || clock_gettime(CLOCK_MONOTONIC, &start));
    for (int i = 1; i <= LAUNCHES; i++) {
        launch(queue, kernel, NULL, NULL);
        CHECK(i % 100 == 0 && clFinish(queue));
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n",
           ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / LAUNCHES);
}

static void copy_much(cl_command_queue queue, cl_kernel kernel)
{
    static char data[64 << 20];
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, NULL);
    for (int round = 0; round < 80; round++) {
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        launch(queue, kernel, NULL, NULL);
    }
    CHECK(clFinish(queue));
}

APART static void use_memory(cl_command_queue queue)
{
    cl_mem kept = clCreateBuffer(context, CL_MEM_READ_WRITE, 3 << 20, NULL, NULL); // kept
    CHECK(clRetainMemObject(kept) || clReleaseMemObject(kept));
    for (volatile int i = 0; i < 4; i++) {
        cl_mem brief = clCreateBuffer(context, CL_MEM_READ_WRITE, 1 << 20, NULL, NULL); // brief
        cl_mem part = clCreateSubBuffer(brief, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                        &(cl_buffer_region){0, 1024}, NULL);
        CHECK(clReleaseMemObject(part) || clReleaseMemObject(brief));
    }
    CHECK(!clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, 5000, NULL, NULL)); // pinned
    clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 8192, 0));      // shared
    CHECK(clFinish(queue));
}

// For Python, which loads this file as a library.
void launch_tiny(void)
{
    static cl_command_queue queue;
    static cl_kernel kernel;
    if (!queue) {
        set_up();
        queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
        kernel = kernel_on("tiny", &(cl_mem){new_buffer()});
    }
    launch(queue, kernel, NULL, NULL);
    CHECK(clFinish(queue));
}

int main(int count, char **words)
{
    const char *way = count > 1 ? words[1] : "";
    if (!*way)
        fork();
    set_up();
    if (!*way) {
        pthread_t thread;
        pthread_create(&thread, NULL, use_two_queues, NULL);
        use_two_queues(NULL);
        pthread_join(thread, NULL);
        wait(NULL);
        return 0;
    }
    cl_mem buffer = new_buffer();
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel tiny = kernel_on("tiny", &buffer), last = kernel_on("last", &buffer);
    if (strcmp(way, "many") == 0)
        time_launches(queue, tiny);
    if (strcmp(way, "visible") == 0) {
        show_what_is_visible(queue, tiny);
        show_what_is_visible(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL),
                             tiny);
    }
    for (int round = 0; strcmp(way, "starved") == 0 && round < 20; round++) {
        launch(queue, tiny, NULL, NULL);
        CHECK(clFinish(queue));
        prepare_input();
    }
    for (int round = 0; strcmp(way, "queues") == 0 && round < 400; round++) {
        cl_command_queue brief = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
        launch(brief, tiny, NULL, NULL);
        CHECK(clFinish(brief) || clReleaseCommandQueue(brief));
    }
    if (strcmp(way, "memory") == 0)
        use_memory(queue);
    if (strcmp(way, "copies") == 0)
        copy_much(queue, tiny);
    for (int round = 0; strcmp(way, "busy") == 0 && round < 3; round++) {
        launch(queue, last, NULL, NULL);
        CHECK(round == 2 && clFinish(queue));
    }
    if (strcmp(way, "unfinished") == 0 || strcmp(way, "killed") == 0) {
        launch(queue, last, NULL, NULL);
        CHECK(clFinish(queue));
        launch(queue, last, NULL, NULL);
    }
    return strcmp(way, "killed") == 0 ? raise(SIGKILL) : 0;
}
