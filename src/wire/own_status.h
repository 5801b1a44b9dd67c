// Reads /proc/self/status without libc.
#pragma once
#include "bare/compiler.h"

// The number after `field`, such as "VmHWM:", or 0. Adds the bytes that it read to `read_bytes`.
uint64_t own_status_number(const char *field, uint64_t *read_bytes);
