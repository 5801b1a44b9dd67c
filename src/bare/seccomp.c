#include "bare/seccomp.h"

#include <errno.h>

#include "bare/bpf.h"
#include "bare/hash.h"
#include "bare/sys.h"

#define MAX_FILTERS 61         // the bits of a seccomp_set that its three flags leave
#define MAX_INSTRUCTIONS 32768 // the kernel's limit for all filters of a thread
#define OWN_SET_IS_KNOWN (UINT64_C(1) << 63)
// Threads spread over these, so that they seldom share a cache line.
#define ENTRY_COUNTERS 16
#define FILTER_END ','

struct filter {
    const struct sock_filter *program;
    size_t length;
};

static struct sock_filter instructions[MAX_INSTRUCTIONS];
static struct filter filters[MAX_FILTERS];
static size_t instructions_used, filters_used;

static seccomp_set of_any_thread, of_all_threads;
static THREAD_LOCAL seccomp_set of_this_thread;

static struct refused_calls early_refusals, *refusals = &early_refusals;

static struct {
    _Alignas(CPU_CACHE_LINE_BYTES) uint32_t count;
} entered[ENTRY_COUNTERS];

static struct sock_filter *reserve(size_t length)
{
    size_t first = FETCH_ADD(instructions_used, length);
    return first + length <= MAX_INSTRUCTIONS ? instructions + first : NULL;
}

static seccomp_set publish(const struct sock_filter *program, size_t length)
{
    size_t index = program ? FETCH_ADD(filters_used, 1) : MAX_FILTERS;
    if (index >= MAX_FILTERS)
        return SECCOMP_SET_NO_CALLS;
    filters[index].program = program;
    STORE(filters[index].length, length);
    return UINT64_C(1) << index;
}

seccomp_set seccomp_remember(const struct sock_filter *program, size_t length)
{
    // A pool of threads may set the same one again and again.
    for (size_t i = 0; i < MAX_FILTERS; i++)
        if (length && LOAD(filters[i].length) == length &&
            __builtin_memcmp(filters[i].program, program, length * sizeof *program) == 0)
            return UINT64_C(1) << i;
    struct sock_filter *copy = reserve(length);
    if (copy)
        __builtin_memcpy(copy, program, length * sizeof *program);
    return publish(copy, length);
}

seccomp_set seccomp_of_thread(void)
{
    seccomp_set any = __atomic_load_n(&of_any_thread, __ATOMIC_SEQ_CST);
    if (LIKELY(!any) || !(of_this_thread & OWN_SET_IS_KNOWN))
        return any;
    return (of_this_thread | LOAD(of_all_threads)) & ~OWN_SET_IS_KNOWN;
}

void seccomp_set_thread(seccomp_set own)
{
    of_this_thread = own | OWN_SET_IS_KNOWN;
    if (own)
        __atomic_fetch_or(&of_any_thread, own, __ATOMIC_SEQ_CST);
}

seccomp_set seccomp_set_process(seccomp_set common)
{
    __atomic_fetch_or(&of_any_thread, common, __ATOMIC_SEQ_CST);
    return EXCHANGE(of_all_threads, common);
}

static bool set_allows(seccomp_set set, long number, const long arguments[6])
{
    if (set & SECCOMP_SET_NO_CALLS)
        return false;
    struct seccomp_data call = {
        .nr = (int)number, .arch = CPU_AUDIT_ARCH, .instruction_pointer = (uintptr_t)sys_call};
    for (size_t i = 0; i < COUNT_OF(call.args); i++)
        call.args[i] = (uint64_t)arguments[i];
    for (set &= ~SECCOMP_SET_NO_CYCLES; set; set &= set - 1) {
        const struct filter *filter = &filters[__builtin_ctzll(set)];
        uint32_t action = bpf_run(filter->program, filter->length, &call) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return false;
    }
    return true;
}

static bool gives_descriptor(long number)
{
    return number == SYS_openat || number == SYS_socket || number == SYS_perf_event_open;
}

bool seccomp_allows(long number, const long arguments[6], bool counts)
{
    seccomp_set set = seccomp_of_thread();
    if (LIKELY(!set))
        return true;
    // A descriptor that could not be closed would stay in the program.
    if (set_allows(set, number, arguments) &&
        (!gives_descriptor(number) || set_allows(set, SYS_close, (const long[6]){3})))
        return true;
    if (counts && number < SECCOMP_CALL_NUMBERS)
        __atomic_fetch_or(&LOAD(refusals)->words[number / 64], UINT64_C(1) << number % 64,
                          __ATOMIC_RELAXED);
    return false;
}

void seccomp_count_in(struct refused_calls *place)
{
    for (size_t i = 0; i < COUNT_OF(place->words); i++)
        if (early_refusals.words[i])
            __atomic_fetch_or(&place->words[i], early_refusals.words[i], __ATOMIC_RELAXED);
    STORE(refusals, place);
}

static uint32_t *own_counter(void)
{
    return &entered[hash_word(cpu_thread_pointer()) % ENTRY_COUNTERS].count;
}

void seccomp_enter(void)
{
    FETCH_ADD(*own_counter(), 1);
}

void seccomp_leave(void)
{
    FETCH_ADD(*own_counter(), -1u);
}

bool seccomp_others_have_left(unsigned *progress)
{
    while (*progress < ENTRY_COUNTERS &&
           !__atomic_load_n(&entered[*progress].count, __ATOMIC_SEQ_CST))
        ++*progress;
    return *progress == ENTRY_COUNTERS;
}

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
    seccomp_enter();
    bool allowed = LIKELY(!seccomp_of_thread()) ||
                   seccomp_allows(number, (const long[]){a, b, c, d, e, f}, true);
    long result = allowed ? cpu_system_call(number, a, b, c, d, e, f) : -EPERM;
    seccomp_leave();
    return result;
}

// As text, a byte is two letters from 'a' on.
#define LETTERS_PER_INSTRUCTION (2 * sizeof(struct sock_filter))

size_t seccomp_text_bytes(void)
{
    size_t bytes = 1;
    for (size_t i = 0; i < MAX_FILTERS; i++)
        if (seccomp_of_thread() >> i & 1)
            bytes += filters[i].length * LETTERS_PER_INSTRUCTION + 1;
    return bytes;
}

char *seccomp_write_text(char *text)
{
    for (size_t i = 0; i < MAX_FILTERS; i++) {
        if (!(seccomp_of_thread() >> i & 1))
            continue;
        const uint8_t *bytes = (const uint8_t *)filters[i].program;
        for (size_t at = 0; at < filters[i].length * LETTERS_PER_INSTRUCTION; at++)
            *text++ = (char)('a' + (bytes[at / 2] >> at % 2 * 4) % 16);
        *text++ = FILTER_END;
    }
    *text = '\0';
    return text;
}

seccomp_set seccomp_read_text(const char *text)
{
    seccomp_set set = 0;
    for (const char *end = text; *end; end++) {
        if (*end != FILTER_END)
            continue;
        size_t length = (size_t)(end - text) / LETTERS_PER_INSTRUCTION;
        uint8_t *bytes = (uint8_t *)reserve(length);
        for (size_t at = 0; bytes && at < length * LETTERS_PER_INSTRUCTION; at++)
            bytes[at / 2] |= (uint8_t)((unsigned)(text[at] - 'a') << at % 2 * 4);
        set |= publish((const struct sock_filter *)bytes, length);
        text = end + 1;
    }
    return set;
}
