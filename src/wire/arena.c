#include "wire/arena.h"

#include <sys/resource.h>

#include "bare/page.h"
#include "bare/sys.h"

// Bounds the retries that a program scribbling on the header could cause in the recorder.
enum { MAX_ATTEMPTS = 10000 };

// Under `ulimit -v`, what is mapped here the program cannot have. While a segment is being mapped,
// the arena takes half as much again.
#define ADDRESS_SPACE_SHARE 8
// With fewer segments, there would be no room for a large library's request beside the blocks.
#define LEAST_SEGMENTS 2

static uint64_t segment_start(unsigned segment)
{
    return ARENA_FIRST_SEGMENT_BYTES * ((UINT64_C(1) << segment) - 1);
}

static uint64_t segment_bytes(unsigned segment)
{
    return ARENA_FIRST_SEGMENT_BYTES << segment;
}

static unsigned segment_of(uint64_t offset)
{
    return 63 - (unsigned)__builtin_clzll(offset / ARENA_FIRST_SEGMENT_BYTES + 1);
}

unsigned arena_class_for(uint64_t size)
{
    unsigned size_class = 0;
    while (size_class < ARENA_CLASSES && arena_class_bytes(size_class) < size)
        size_class++;
    return size_class;
}

static uint64_t affordable_bytes(void)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    SYS(prlimit64, 0, RLIMIT_AS, 0, &limit);
    unsigned segments = segment_of(MIN(limit.rlim_cur / ADDRESS_SPACE_SHARE, ARENA_MAX_BYTES));
    return segment_start(MAX(segments, LEAST_SEGMENTS));
}

bool arena_open(struct arena_view *view, int fd, uint64_t file_bytes)
{
    char *first = sys_pointer_or_null(
        SYS(mmap, 0, ARENA_FIRST_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd));
    *view =
        (struct arena_view){.segments = {first}, .file_bytes = MIN(file_bytes, ARENA_MAX_BYTES)};
    if (!first)
        return false;
    // Later segments inherit both flags. A core dump would otherwise fill in every untouched page.
    SYS(madvise, first, ARENA_FIRST_SEGMENT_BYTES, MADV_DONTFORK);
    SYS(madvise, first, ARENA_FIRST_SEGMENT_BYTES, MADV_DONTDUMP);
    // The recorder opens the arena first, and may have another `ulimit -v`; the lower one holds.
    uint64_t *most_bytes = &arena_header(view)->most_bytes, own_bytes = affordable_bytes();
    *most_bytes = MIN(*most_bytes ? *most_bytes : view->file_bytes, own_bytes);
    return true;
}

void arena_close(struct arena_view *view)
{
    for (unsigned i = 0; i < ARENA_SEGMENTS; i++)
        if (view->segments[i])
            sys_unmap(view->segments[i], segment_bytes(i));
    *view = (struct arena_view){0};
}

static char *segment_map(struct arena_view *view, unsigned segment)
{
    // With an old size of 0, mremap maps the same file a second time, at any length.
    uint64_t start = segment_start(segment), size = segment_bytes(segment);
    char *whole =
        sys_pointer_or_null(SYS(mremap, view->segments[0], 0, start + size, MREMAP_MAYMOVE));
    if (!whole) {
        view->lacks_segment = true;
        return NULL;
    }
    sys_unmap(whole, start);

    char *present = NULL;
    if (COMPARE_SWAP(view->segments[segment], present, whole + start))
        return whole + start;
    sys_unmap(whole + start, size);
    return present;
}

void arena_map_ahead(struct arena_view *view, uint64_t bytes)
{
    uint64_t end = MIN(LOAD(arena_header(view)->used_bytes) + bytes,
                       MIN(view->file_bytes, arena_header(view)->most_bytes));
    for (unsigned segment = 1; segment < ARENA_SEGMENTS && segment_start(segment) < end; segment++)
        if (!LOAD(view->segments[segment]))
            segment_map(view, segment);
}

void *arena_at(struct arena_view *view, arena_ref ref, uint64_t size)
{
    uint64_t offset = ref * ARENA_UNIT_BYTES;
    if (offset < sizeof(struct arena_header) || size > excess(view->file_bytes, offset) || !size)
        return NULL;
    unsigned segment = segment_of(offset);
    if (offset + size > segment_start(segment + 1))
        return NULL;
    char *base = LOAD(view->segments[segment]);
    if (!base && !(base = segment_map(view, segment)))
        return NULL;
    return base + (offset - segment_start(segment));
}

arena_ref arena_carve(struct arena_view *view, uint64_t size)
{
    struct arena_header *header = arena_header(view);
    uint64_t alignment = size >= page_size_bytes() ? page_size_bytes()
                         : size >= 64              ? 64
                                                   : ARENA_UNIT_BYTES;
    uint64_t used = LOAD(header->used_bytes);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && used < view->file_bytes; attempt++) {
        uint64_t start = ALIGN_UP(MAX(used, sizeof *header), alignment);
        while (start < view->file_bytes && start + size > segment_start(segment_of(start) + 1))
            start = segment_start(segment_of(start) + 1);
        arena_ref ref = (arena_ref)(start / ARENA_UNIT_BYTES);
        if (start + size > LOAD(header->most_bytes) || !arena_at(view, ref, size))
            return 0;
        if (COMPARE_SWAP(header->used_bytes, used, start + size))
            return ref;
    }
    return 0;
}

static uint64_t next_top(uint64_t top, arena_ref ref)
{
    return ((top >> 32) + 1) << 32 | ref;
}

arena_ref arena_reuse(struct arena_view *view, unsigned size_class)
{
    uint64_t *stack = &arena_header(view)->free_lists[size_class];
    uint64_t top = LOAD(*stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct arena_node *node = arena_at(view, (arena_ref)top, arena_class_bytes(size_class));
        if (!node)
            break;
        if (COMPARE_SWAP(*stack, top, next_top(top, LOAD(node->next)))) {
            node->size_class = size_class;
            return (arena_ref)top;
        }
    }
    return 0;
}

arena_ref arena_take(struct arena_view *view, unsigned size_class)
{
    if (size_class >= ARENA_CLASSES)
        return 0;
    arena_ref ref = arena_reuse(view, size_class);
    if (!ref && (ref = arena_carve(view, arena_class_bytes(size_class))))
        ((struct arena_node *)arena_at(view, ref, sizeof(struct arena_node)))->size_class =
            size_class;
    return ref;
}

void arena_give(struct arena_view *view, arena_ref ref, unsigned size_class)
{
    struct arena_node *node =
        size_class < ARENA_CLASSES ? arena_at(view, ref, arena_class_bytes(size_class)) : NULL;
    if (!node)
        return;
    uint64_t *stack = &arena_header(view)->free_lists[size_class];
    uint64_t top = LOAD(*stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        STORE(node->next, (arena_ref)top);
        if (COMPARE_SWAP(*stack, top, next_top(top, ref)))
            return;
    }
}

void arena_push(arena_ref *stack, arena_ref ref, struct arena_node *node)
{
    arena_ref top = LOAD(*stack);
    do
        node->next = top;
    while (!COMPARE_SWAP(*stack, top, ref));
}
