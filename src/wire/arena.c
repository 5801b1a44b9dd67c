#include "wire/arena.h"

#include "bare/sys.h"

// Bounds the retries that a program scribbling on the header could cause in the recorder.
enum { MAX_ATTEMPTS = 10000 };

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

bool arena_open(struct arena_view *view, int fd, uint64_t file_bytes)
{
    char *first = sys_pointer_or_null(
        SYS(mmap, 0, ARENA_FIRST_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd));
    *view =
        (struct arena_view){.segments = {first}, .file_bytes = MIN(file_bytes, ARENA_MAX_BYTES)};
    if (!first)
        return false;
    // Later segments inherit both. A core dump would otherwise fill in every untouched page.
    SYS(madvise, first, ARENA_FIRST_SEGMENT_BYTES, MADV_DONTFORK);
    SYS(madvise, first, ARENA_FIRST_SEGMENT_BYTES, MADV_DONTDUMP);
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
    if (!whole)
        return NULL;
    sys_unmap(whole, start);

    char *present = NULL;
    if (COMPARE_SWAP(view->segments[segment], present, whole + start))
        return whole + start;
    sys_unmap(whole + start, size);
    return present;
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
    uint64_t alignment = size >= CPU_PAGE_BYTES ? CPU_PAGE_BYTES
                         : size >= 64           ? 64
                                                : ARENA_UNIT_BYTES;
    uint64_t used = LOAD(header->used_bytes);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && used < view->file_bytes; attempt++) {
        uint64_t start = ALIGN_UP(MAX(used, sizeof *header), alignment);
        while (start < view->file_bytes && start + size > segment_start(segment_of(start) + 1))
            start = segment_start(segment_of(start) + 1);
        arena_ref ref = (arena_ref)(start / ARENA_UNIT_BYTES);
        if (!arena_at(view, ref, size))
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
    uint64_t *stack = &arena_header(view)->free_pieces[size_class];
    uint64_t top = LOAD(*stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct piece *piece = arena_at(view, (arena_ref)top, arena_class_bytes(size_class));
        if (!piece)
            break;
        if (COMPARE_SWAP(*stack, top, next_top(top, LOAD(piece->next)))) {
            piece->size_class = size_class;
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
        ((struct piece *)arena_at(view, ref, sizeof(struct piece)))->size_class = size_class;
    return ref;
}

void arena_give(struct arena_view *view, arena_ref ref, unsigned size_class)
{
    struct piece *piece =
        size_class < ARENA_CLASSES ? arena_at(view, ref, arena_class_bytes(size_class)) : NULL;
    if (!piece)
        return;
    uint64_t *stack = &arena_header(view)->free_pieces[size_class];
    uint64_t top = LOAD(*stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        STORE(piece->next, (arena_ref)top);
        if (COMPARE_SWAP(*stack, top, next_top(top, ref)))
            return;
    }
}

void arena_push(arena_ref *stack, arena_ref ref, struct piece *piece)
{
    arena_ref top = LOAD(*stack);
    do
        piece->next = top;
    while (!COMPARE_SWAP(*stack, top, ref));
}
