// System calls that are newer than the headers of RHEL 8, with which the packages are built. Calls
// of this age have the same number on every processor.
#pragma once
#include <sys/syscall.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
