// The kernels of scenes.c. Each takes the address of some memory.
#include <stdint.h>
#include <string.h>

static __device__ uint64_t now_ns()
{
    uint64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

static __device__ void spin(uint64_t ns)
{
    for (uint64_t start_ns = now_ns(); now_ns() - start_ns < ns;) {
    }
}

// clang-format off
extern "C" {
__global__ void slow(char *) { spin(50000000); }
__global__ void quick(char *) { spin(100000); }
__global__ void behind(char *) { spin(100000); }
__global__ void empty(char *) {}
__global__ void touch(char *memory) { memory[0]++; memory[4096]++; }
}
// clang-format on

extern "C" const void *kernel_named(const char *name)
{
    static const struct {
        const char *name;
        void (*kernel)(char *);
    } all[] = {
        {"slow", slow}, {"quick", quick}, {"behind", behind}, {"empty", empty}, {"touch", touch}};
    for (const auto &entry : all)
        if (strcmp(entry.name, name) == 0)
            return (const void *)entry.kernel;
    return nullptr;
}
