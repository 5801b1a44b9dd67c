// arch/abi.h for x86-64.
#pragma once

#define ABI_NAME "x86-64"
#define ABI_ELF_MACHINE EM_X86_64
#define ABI_JUMP_SLOT R_X86_64_JUMP_SLOT
#define ABI_GLOB_DAT R_X86_64_GLOB_DAT
#define ABI_LOADER_PATH "/lib64/ld-linux-x86-64.so.2"
#define ABI_MULTIARCH "x86_64-linux-gnu"
#define ABI_FIRST_GLIBC "GLIBC_2.2.5"
#define ABI_EXECUTABLE_BASE 0x400000
#define ABI_PTHREAD_TID_OFFSET 720 // in what a pthread_t of glibc points at
#define ABI_VDSO_CLOCK_GETTIME __vdso_clock_gettime
