// The allocator's functions have no symbols in a stripped build, and their exported callers are
// inlined, so they are wrapped through PyMem_SetAllocator, as tracemalloc does.
#include "sources/heap/python.h"

#include "agent/patching/hook.h"
#include "sources/heap/heap.h"

#define IN_PYTHON .modules = MAIN_PROGRAM "libpython3\0", .wanted = &agent.options.heap

// SMALL_REQUEST_THRESHOLD
#define PYMALLOC_MOST_BYTES 512

// PyMemAllocatorDomain. The raw one is malloc.
enum { DOMAIN_RAW, DOMAIN_MEM, DOMAIN_OBJECT, DOMAINS };

// PyMemAllocatorEx
struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t bytes);
    void *(*allocate_zeroed)(void *context, size_t count, size_t bytes);
    void *(*resize)(void *context, void *block, size_t bytes);
    void (*release)(void *context, void *block);
};

void PyMem_GetAllocator(int domain, struct allocator *allocator);
void PyMem_SetAllocator(int domain, struct allocator *allocator);
void *PyInterpreterState_Main(void);
LOCATE(PyMem_GetAllocator, IN_PYTHON);
LOCATE(PyMem_SetAllocator, IN_PYTHON);
LOCATE(PyInterpreterState_Main, IN_PYTHON);

// The wrappers outlive the session, since others may have wrapped them in turn.
static struct allocator wrapped[DOMAINS];

// The largest that the interpreter's own allocator serves without malloc; 0 if it has another.
static size_t most_small_bytes;

static NOINLINE void *allocate_slowly(void *context, size_t bytes, int domain)
{
    struct heap_thread *own = heap_call_begin();
    void *block = wrapped[domain].allocate(context, bytes);
    heap_call_end(own, (uintptr_t)block, bytes);
    return block;
}

static NOINLINE void *allocate_sample(void *context, size_t bytes, int domain, unsigned bits)
{
    struct heap_thread *own = heap_call_begin();
    void *block = wrapped[domain].allocate(context, bytes);
    if (own && own->heap && block)
        heap_count((uintptr_t)block, bytes, bits);
    if (own)
        own->in_allocator = false;
    return block;
}

// Nearly all calls are for small objects that are not sampled, and these end in a tail call.
static ALWAYS_INLINE void *allocate(void *context, size_t bytes, int domain)
{
    struct heap_thread *own = heap_thread();
    if (UNLIKELY(!own->heap || bytes - 1 >= most_small_bytes))
        return allocate_slowly(context, bytes, domain);
    unsigned bits = LOAD(own->heap->interval_bits);
    if (UNLIKELY(heap_random_below(own, bits) < bytes))
        return allocate_sample(context, bytes, domain, bits);
    return wrapped[domain].allocate(context, bytes);
}

// They keep the context of what they wrap, so another thread may see any mix of old and new fields.
#define WRAPPERS(domain)                                                              \
    static void *allocate_##domain(void *context, size_t bytes)                       \
    {                                                                                 \
        return allocate(context, bytes, domain);                                      \
    }                                                                                 \
    static void *allocate_zeroed_##domain(void *context, size_t count, size_t bytes)  \
    {                                                                                 \
        struct heap_thread *own = heap_call_begin();                                  \
        void *block = wrapped[domain].allocate_zeroed(context, count, bytes);         \
        heap_call_end(own, (uintptr_t)block, (count) * (bytes));                      \
        return block;                                                                 \
    }                                                                                 \
    static void *resize_##domain(void *context, void *old_block, size_t bytes)        \
    {                                                                                 \
        struct heap_thread *own = heap_call_begin();                                  \
        struct allocation old;                                                        \
        heap_before_resize(own, (uintptr_t)old_block, &old);                          \
        void *block = wrapped[domain].resize(context, old_block, bytes);              \
        heap_after_resize(own, (uintptr_t)old_block, &old, !block);                   \
        heap_call_end(own, (uintptr_t)block, bytes);                                  \
        return block;                                                                 \
    }                                                                                 \
    static void release_##domain(void *context, void *block)                          \
    {                                                                                 \
        heap_before_free((uintptr_t)block);                                           \
        wrapped[domain].release(context, block);                                      \
    }                                                                                 \
    static const struct allocator wrappers_##domain = {.allocate = allocate_##domain, \
                                                       .allocate_zeroed =             \
                                                           allocate_zeroed_##domain,  \
                                                       .resize = resize_##domain,     \
                                                       .release = release_##domain}

WRAPPERS(DOMAIN_MEM);
WRAPPERS(DOMAIN_OBJECT);

// An allocator that is not ours may call ours, as tracemalloc's does, and must then be left alone.
// Such hooks have a context, and the interpreter's own allocators have none.
static bool needs_wrapping(const struct allocator *present, const struct allocator *last_wrapped,
                           const struct allocator *wrappers)
{
    return present->allocate != wrappers->allocate &&
           (!last_wrapped->allocate || present->allocate == last_wrapped->allocate ||
            (!present->context && last_wrapped->context));
}

static void wrap(int domain, const struct allocator *wrappers)
{
    struct allocator allocator;
    ORIGINAL(PyMem_GetAllocator)(domain, &allocator);
    if (!needs_wrapping(&allocator, &wrapped[domain], wrappers))
        return;
    struct allocator raw;
    ORIGINAL(PyMem_GetAllocator)(DOMAIN_RAW, &raw);
    most_small_bytes = !allocator.context && !raw.context && allocator.allocate != raw.allocate
                           ? PYMALLOC_MOST_BYTES
                           : 0;
    memcpy(&wrapped[domain], &allocator, sizeof allocator);
    memcpy(&allocator, wrappers, sizeof allocator);
    allocator.context = wrapped[domain].context;
    ORIGINAL(PyMem_SetAllocator)(domain, &allocator);
}

void python_heap_follow(struct heap *heap)
{
    static bool is_followed, is_busy;
    if (LIKELY(!ORIGINAL(PyInterpreterState_Main)) || !ORIGINAL(PyMem_GetAllocator) ||
        !ORIGINAL(PyMem_SetAllocator))
        return;
    // The allocator is chosen before there is an interpreter, also when Python is started anew.
    if (!ORIGINAL(PyInterpreterState_Main)()) {
        STORE(is_followed, false);
        return;
    }
    // After an attach, ours may wrap tracemalloc's, and is then taken out when that stops.
    bool may_be_dropped = wrapped[DOMAIN_OBJECT].context;
    if ((LOAD(is_followed) && !may_be_dropped) || EXCHANGE(is_busy, true))
        return;
    wrap(DOMAIN_MEM, &wrappers_DOMAIN_MEM);
    wrap(DOMAIN_OBJECT, &wrappers_DOMAIN_OBJECT);
    if (!EXCHANGE(is_followed, true) && heap)
        heap_skip_burst(heap);
    STORE(is_busy, false);
}
