#include "agent/memory.h"

#include <errno.h>
#include <sys/uio.h>

#include "agent/state.h"
#include "bare/page.h"
#include "wire/own_status.h"

// Enough for the state of some thousand threads. Its pages cost nothing until they are used.
#define SPARE_BYTES (32 * MIB)

static char *spare;
static size_t spare_used_bytes;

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

static void *map_wiped_on_fork(size_t size)
{
    void *memory = SYS_IS_ALLOWED(madvise, 0, size, MADV_WIPEONFORK) ? sys_map(size) : NULL;
    if (memory && SYS(madvise, memory, size, MADV_WIPEONFORK) < 0) {
        sys_unmap(memory, size);
        return NULL;
    }
    return memory;
}

void *memory_wiped_on_fork(size_t size)
{
    void *memory = map_wiped_on_fork(size);
    if (memory || !LOAD(spare))
        return memory;
    size = ALIGN_UP(size, page_size_bytes());
    size_t offset = FETCH_ADD(spare_used_bytes, size);
    return offset + size <= SPARE_BYTES ? spare + offset : NULL;
}

void *memory_map_once(void **place, size_t size)
{
    void *known = NULL, *fresh = memory_wiped_on_fork(size);
    if (!fresh || COMPARE_SWAP(*place, known, fresh))
        return fresh;
    sys_unmap(fresh, size);
    return known;
}

void memory_reserve(void)
{
    char *none = NULL, *fresh = LOAD(spare) ? NULL : map_wiped_on_fork(SPARE_BYTES);
    if (fresh && !COMPARE_SWAP(spare, none, fresh))
        sys_unmap(fresh, SPARE_BYTES);
}

// A fork zeroes it, as it starts the kernel's count afresh.
PROCESS_FIELD(long, inherited_peak_kib);

void memory_note_inherited_peak(void)
{
    struct rusage usage = {.ru_maxrss = LONG_MAX};
    SYS(getrusage, RUSAGE_SELF, &usage);
    *inherited_peak_kib() = usage.ru_maxrss;
}

uint64_t memory_peak_bytes(const struct rusage *usage, uint64_t *read_bytes)
{
    // Once ru_maxrss has grown it is the program's, and /proc takes 20 microseconds.
    if (usage->ru_maxrss > *inherited_peak_kib())
        return (uint64_t)usage->ru_maxrss * KIB;
    return own_status_number("VmHWM:", read_bytes) * KIB;
}

// The kernel reads the new mask before it rejects the operation, so the error tells them apart.
static long probe_word(uint64_t address)
{
    uint64_t word = ALIGN_DOWN(address, 8);
    return word ? SYS(rt_sigprocmask, -1, word, 0, 8) : -EFAULT;
}

bool memory_is_readable(uint64_t address)
{
    return probe_word(address) == -EINVAL;
}

bool memory_may_be_read(const void *memory, size_t size)
{
    return probe_word((uintptr_t)memory) != -EFAULT &&
           probe_word((uintptr_t)memory + size - 1) != -EFAULT;
}

bool memory_read_safely(void *to, uint64_t address, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    // Before the first session, the agent may not know its seccomp filters yet.
    long self = agent.control ? SYS(gettid) : -EPERM;
    long copied = self < 0 ? self : SYS(process_vm_readv, self, &local, 1, &remote, 1);
    if (copied != -EPERM && copied != -ENOSYS)
        return copied == (long)size;

    // Containers often forbid that call.
    if (size > CPU_MIN_PAGE_BYTES || !memory_is_readable(address) ||
        !memory_is_readable(address + size - 1))
        return false;
    memcpy(to, (const void *)address, size);
    return true;
}
