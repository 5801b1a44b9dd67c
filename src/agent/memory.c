#include "agent/memory.h"

#include <errno.h>
#include <sys/uio.h>

void *memcpy(void *to, const void *from, size_t size)
{
    char *out = to;
    const char *in = from;
    for (; size >= 8; size -= 8, out += 8, in += 8)
        __builtin_memcpy(out, in, 8);
    while (size--)
        *(volatile char *)out++ = *in++;
    return to;
}

// The stores are volatile, or the compiler would turn the loops into calls of this function.
void *memset(void *to, int byte, size_t size)
{
    typedef uint64_t loose_word __attribute__((aligned(1), may_alias));
    char *out = to;
    for (; size >= 8; size -= 8, out += 8)
        *(volatile loose_word *)out = (uint8_t)byte * UINT64_C(0x0101010101010101);
    while (size--)
        *(volatile char *)out++ = (char)byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const uint8_t *a = left, *b = right;
    for (; size; size--, a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

void *memory_wiped_on_fork(size_t size)
{
    void *memory = sys_map(size);
    if (memory && SYS(madvise, memory, size, MADV_WIPEONFORK) < 0) {
        sys_unmap(memory, size);
        return NULL;
    }
    return memory;
}

// The kernel reads the new mask before it rejects the operation, so the error tells them apart.
bool memory_is_readable(uint64_t address)
{
    uint64_t word = ALIGN_DOWN(address, 8);
    return word && SYS(rt_sigprocmask, -1, word, 0, 8) == -EINVAL;
}

bool memory_read_safely(void *to, uint64_t address, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    long self = SYS(gettid), copied = SYS(process_vm_readv, self, &local, 1, &remote, 1);
    if (copied != -EPERM && copied != -ENOSYS)
        return copied == (long)size;

    // Containers often forbid that call.
    if (size > CPU_PAGE_BYTES || !memory_is_readable(address) ||
        !memory_is_readable(address + size - 1))
        return false;
    memcpy(to, (const void *)address, size);
    return true;
}
