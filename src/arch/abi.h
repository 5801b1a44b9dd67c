// What the ELF ABI and glibc fix for a processor. Each processor defines:
//
//   ABI_NAME                      as messages call it
//   ABI_ELF_MACHINE               e_machine
//   ABI_JUMP_SLOT, ABI_GLOB_DAT   the relocations that fill the GOT with a symbol's address
//   ABI_LOADER_PATH               glibc's dynamic loader
//   ABI_MULTIARCH                 Debian's folder under /usr/lib
//   ABI_FIRST_GLIBC               the oldest symbol version
//   ABI_EXECUTABLE_BASE           where linkers put a program that is not position-independent
//   ABI_VDSO_CLOCK_GETTIME        that function's name, as an identifier
//
// It includes no system header, since bare/old_glibc.h comes before a file's own feature macros.
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/abi.h"
#else
#include "arch/aarch64/unported.h"
#endif
