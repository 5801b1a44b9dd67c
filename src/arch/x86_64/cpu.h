// arch/cpu.h for x86-64.
#pragma once
#include <linux/audit.h>
#include <stdint.h>
#include <sys/syscall.h>

#define CPU_MIN_PAGE_BYTES UINT64_C(4096)
#define CPU_MAX_PAGE_BYTES UINT64_C(4096)
#define CPU_CACHE_LINE_BYTES 64
#define CPU_RED_ZONE_BYTES 128
#define CPU_ADDRESS_END (UINT64_C(1) << 47)
#define CPU_COUNTER_CLOCKSOURCE "tsc"
#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64
#define CPU_SYS_FORK SYS_fork
#define CPU_SYS_DUP2 SYS_dup2

static inline long cpu_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes there
static inline void cpu_add_locally(uint64_t *place, uint64_t amount)
{
    __asm__ volatile("addq %1, %0" : "+m"(*place) : "er"(amount) : "cc");
}

static inline uint64_t cpu_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

static inline __attribute__((always_inline)) uintptr_t cpu_stack_pointer(void)
{
    uintptr_t sp;
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp));
    return sp;
}

static inline uintptr_t cpu_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}
