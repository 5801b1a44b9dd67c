// Runs a seccomp filter, which is classic BPF, as the kernel would.
#pragma once
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "bare/compiler.h"

// The program need not be valid: whatever the kernel would not accept gives the verdict "kill".
uint32_t bpf_run(const struct sock_filter *program, size_t length, const struct seccomp_data *call);
