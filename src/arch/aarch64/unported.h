// Not a port: only the constants with which the code outside arch/ compiles for AArch64, so that
// scripts/check-portable can show that it knows no processor. None of the functions that the
// headers of arch/ declare exists here, so neither the agent nor the recorder links.
#pragma once

// arch/cpu.h
#define CPU_MIN_PAGE_BYTES 4096ul
#define CPU_MAX_PAGE_BYTES 65536ul
#define CPU_CACHE_LINE_BYTES 64
#define CPU_RED_ZONE_BYTES 0
#define CPU_ADDRESS_END (1ul << 48)
#define CPU_COUNTER_CLOCKSOURCE "arch_sys_counter"
#define CPU_AUDIT_ARCH 0xc00000b7u
#define CPU_NO_SUCH_CALL (-__LONG_MAX__)
#define CPU_SYS_FORK CPU_NO_SUCH_CALL
#define CPU_SYS_DUP2 CPU_NO_SUCH_CALL

// arch/abi.h
#define ABI_NAME "AArch64"
#define ABI_ELF_MACHINE EM_AARCH64
#define ABI_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define ABI_GLOB_DAT R_AARCH64_GLOB_DAT
#define ABI_LOADER_PATH "/lib/ld-linux-aarch64.so.1"
#define ABI_MULTIARCH "aarch64-linux-gnu"
#define ABI_FIRST_GLIBC "GLIBC_2.17"
#define ABI_EXECUTABLE_BASE 0x400000
#define ABI_PTHREAD_TID_OFFSET 208
#define ABI_VDSO_CLOCK_GETTIME __kernel_clock_gettime

// arch/frames.h
enum {
    REGISTER_FP = 29,
    REGISTER_RETURN_ADDRESS = 30,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT = 33,
};
typedef unsigned long register_mask;
#define REGISTERS_PRESERVED 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
#define REGISTERS_PRESERVED_MASK 0x3ff80000ul
#define PERF_REGISTER_FP 29
#define PERF_REGISTER_PC 32
#define PERF_REGISTER_SP 31
#define CALL_PUSHED_BYTES 0
#define CALL_MIN_BYTES 4
#define CALL_MAX_BYTES 4
#define STACK_ALIGNMENT 16

// arch/patching.h
#define LONG_JUMP_BYTES 4u
#define LONG_JUMP_REACH_BYTES (120ul << 20)
#define LONG_JUMP_REACH_TEXT "128 MB"
#define SHORT_JUMP_BYTES 4u
#define SHORT_JUMP_REACH_BYTES 0
#define DISPLACEMENT_BYTES 4u
#define PATCH_SITE_MAX_BYTES 4
#define NOP_MIN_BYTES 4
#define JUMP_TABLE_ENTRY_BYTES 4
