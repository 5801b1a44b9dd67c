// Every library that is loaded into programs is compiled with this. glibc 2.34 moved these
// functions into libc under a new version, which a program in an older container could not find.
#pragma once
#include "arch/abi.h"

#define FIRST_VERSION(name) __asm__(".symver " #name "," #name "@" ABI_FIRST_GLIBC);
// clang-format off
FIRST_VERSION(dlopen) FIRST_VERSION(dlsym) FIRST_VERSION(dlerror) FIRST_VERSION(dlclose) FIRST_VERSION(dladdr)
FIRST_VERSION(pthread_once) FIRST_VERSION(pthread_create) FIRST_VERSION(pthread_join) FIRST_VERSION(pthread_detach)
FIRST_VERSION(pthread_sigmask) FIRST_VERSION(pthread_mutex_trylock) FIRST_VERSION(pthread_getcpuclockid)
    // clang-format on
