// What every libFuzzer target has.
#pragma once
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The path of a file in memory that holds the bytes, until the next call.
static inline const char *file_of(struct bytes content)
{
    static int fd;
    static char path[32];
    fd = fd ? fd : memfd_create("input", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (ftruncate(fd, 0) < 0 || pwrite(fd, content.data, content.size, 0) < 0)
        abort();
    return path;
}
