// generated WAY: spends its time in generated code that has no unwind rules.
#include <alloca.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

#define COUNT_DOWN "\xb8\x40\x42\x0f\x00\xff\xc8\x75\xfc" // mov $1000000,%eax; 1: dec %eax; jnz 1b
#define CODE(text) (text), sizeof(text) - 1

static const struct {
    const char *way, *code;
    size_t size;
} kernels[] = {
    {"leaf", CODE(COUNT_DOWN "\xc3")},
    {"frame", CODE("\x55\x48\x89\xe5" COUNT_DOWN "\x5d\xc3")},
    // As oneDNN does: push rbx, rbp and r12, make room, and keep a number in rbp.
    {"kernel", CODE("\x53\x55\x41\x54\x48\x81\xec\x00\x20\x00\x00\xbd\x00\x04\x00\x00" COUNT_DOWN
                    "\x48\x81\xc4\x00\x20\x00\x00\x41\x5c\x5d\x5b\xc3")},
    // The same with the old stack pointer in rbp, to align a frame of 128 KiB.
    {"aligned", CODE("\x53\x55\x41\x54\x48\x89\xe5\x48\x81\xe4\x00\xf0\xff\xff"
                     "\x48\x81\xec\x00\x00\x02\x00" COUNT_DOWN "\x48\x89\xec\x41\x5c\x5d\x5b\xc3")},
    // Like oneDNN's sgemm, it moves the stack pointer into the buffer that it is given.
    {"buffer", CODE("\x53\x55\x31\xed\x48\x89\x67\x40\x48\x89\xfc" COUNT_DOWN
                    "\x48\x8b\x64\x24\x40\x5d\x5b\xc3")},
    // One generated function calls another, and neither keeps a frame pointer.
    {"nested", CODE("\x55\x31\xed\xe8\x02\x00\x00\x00\x5d\xc3" COUNT_DOWN "\xc3")},
};

// Leaves stale return addresses where the kernel's frame will be.
static APART void earlier_work(int depth)
{
    static void (*volatile self)(int) = earlier_work;
    if (depth)
        self(depth - 1);
}

// Its own frame is found only through rbp.
static APART void launch(void (*kernel)(char *), size_t room)
{
    static _Alignas(64) char buffer[64 * 1024];
    *(volatile char *)alloca(room) = 0;
    earlier_work(3);
    for (int i = 0; i < 20; i++)
        kernel(buffer + sizeof buffer / 2);
}

static APART void convolve(void (*kernel)(char *))
{
    for (long end = thread_cpu_us() + 80000; thread_cpu_us() < end;)
        launch(kernel, 100);
}

APART int main(int count, char **words)
{
    char *code =
        mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (!strcmp(kernels[i].way, words[1]))
            memcpy(code, kernels[i].code, kernels[i].size);
    // The test writes the map.
    if (count > 2) {
        printf("%d %lx\n", getpid(), (unsigned long)code);
        fflush(stdout);
        getchar();
    }
    convolve((void (*)(char *))code);
    return 0;
}
