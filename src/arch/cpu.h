// The processor as all code sees it. Each processor defines:
//
//   CPU_MIN_PAGE_BYTES        a block of this size and alignment never spans two pages
//   CPU_MAX_PAGE_BYTES        a multiple of every kernel's page, for what is laid out in files;
//                             bare/page.h has the page of the running kernel
//   CPU_CACHE_LINE_BYTES
//   CPU_RED_ZONE_BYTES        what a function may use below its stack pointer
//   CPU_ADDRESS_END           the kernel maps nothing above this unasked
//   CPU_COUNTER_CLOCKSOURCE   the kernel's name for the counter that cpu_cycles reads
//   CPU_AUDIT_ARCH            what seccomp filters see
//   CPU_SYS_FORK, _DUP2       calls that programs make where the kernel has them, and kymo never
#pragma once
#include <stdint.h>

#ifdef __x86_64__
#include "arch/x86_64/cpu.h"
#else
#include "arch/aarch64/unported.h"
#endif

// A failure is the negated error number.
long cpu_system_call(long number, long a, long b, long c, long d, long e, long f);
uint64_t cpu_cycles(void);
// Atomic against signal handlers, but perhaps not against other processors.
void cpu_add_locally(uint64_t *place, uint64_t amount);
uintptr_t cpu_stack_pointer(void);
uintptr_t cpu_thread_pointer(void);
