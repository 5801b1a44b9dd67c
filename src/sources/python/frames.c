// Puts the calling thread's Python frames into its stacks.
//
// No read may fault, though a signal can find junk in the innermost frame's links. A call that
// copies safely takes a microsecond, too long for each frame. So a page is read in place if it has
// held this process's frames before, which keeps junk from leading to memory that other code
// manages, and if it is still mapped, which takes a far shorter call to find out. Python unmaps
// such a page only when its frames are gone: by their own thread, or by finalization.
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "bare/hash.h"
#include "sources/python/code_names.h"
#include "sources/python/interpreter.h"

#define OPEN_PAGES 16 // a walk leaves a page and comes back to it only for generators
// Tells apart the callers of a library's function, through the layers of a file object.
#define FRAMES_IN_POSITION 8
#define FRAMES_IN_WHOLE_POSITION 512
#define THREAD_STATE_BYTES 360 // as far as its outermost cframe

static uint64_t pages_with_frames[4096];

struct own_memory {
    struct python_memory base;
    uint64_t stack_low, stack_high; // the part of the thread's stack that is in use
    bool frames_are_kept;
    uint64_t open_pages[OPEN_PAGES];
    bool has_copied;
    uint64_t copy[PYTHON_VIEW_BYTES / sizeof(uint64_t)];
};

static uint64_t *known_page_slot(uint64_t page)
{
    return &pages_with_frames[hash_word(page) % COUNT_OF(pages_with_frames)];
}

static NOINLINE bool page_open(struct own_memory *memory, uint64_t page)
{
    if (LOAD(*known_page_slot(page)) != page || !memory->frames_are_kept ||
        !memory_is_readable(page * CPU_MIN_PAGE_BYTES))
        return false;
    memory->open_pages[page % OPEN_PAGES] = page;
    return true;
}

static bool page_is_open(struct own_memory *memory, uint64_t address)
{
    uint64_t page = address / CPU_MIN_PAGE_BYTES;
    return LIKELY(memory->open_pages[page % OPEN_PAGES] == page) || page_open(memory, page);
}

static const void *view_own(struct python_memory *base, uint64_t address, size_t size)
{
    struct own_memory *memory = (struct own_memory *)base;
    if (address < CPU_MIN_PAGE_BYTES || address >= CPU_ADDRESS_END)
        return NULL;
    if ((address >= memory->stack_low && address + size <= memory->stack_high) ||
        (page_is_open(memory, address) && page_is_open(memory, address + size - 1)))
        return (const void *)address;
    memory->has_copied = true;
    return memory_read_safely(memory->copy, address, size) ? memory->copy : NULL;
}

// Between modules_acquire and modules_release. `sp` may be on another stack than the thread's.
static void own_memory_begin(struct own_memory *memory, const struct thread *thread, uint64_t sp)
{
    memory->base.view = view_own;
    memory->stack_low = sp;
    memory->stack_high = thread_stack_holds(thread, sp) ? thread->stack_high : 0;
    memory->frames_are_kept = python_frames_are_kept();
    memory->has_copied = false;
    memset(memory->open_pages, 0, sizeof memory->open_pages);
}

static void keep_pages(uint64_t address, size_t size)
{
    for (uint64_t page = address / CPU_MIN_PAGE_BYTES; page * CPU_MIN_PAGE_BYTES < address + size;
         page++)
        STORE(*known_page_slot(page), page);
}

static uint64_t name_and_keep(struct python_walk *walk, const struct python_frame *frame)
{
    uint64_t word = python_frame_word(walk, frame);
    if (word != PYTHON_NO_FRAME && ((struct own_memory *)walk->memory)->has_copied)
        keep_pages(frame->address, walk->layout->frame.size);
    return word;
}

static void insert_frames(struct thread *thread, struct unwind_target *target,
                          struct mixed_stack *stack)
{
    const struct python_layout *layout = python_layout_for_stacks();
    uint64_t thread_state = layout ? python_thread_state() : 0;
    if (!thread_state)
        return;
    struct own_memory memory;
    own_memory_begin(&memory, thread, target->direct_low);
    struct python_walk walk = {.layout = layout, .memory = &memory.base, .name = name_and_keep};
    bool is_whole = python_insert_frames(&walk, thread_state, target, stack);
    if (memory.has_copied)
        keep_pages(thread_state, THREAD_STATE_BYTES);
    stack->is_complete &= is_whole;
}
ON(stack_walked, insert_frames, &agent.options.python_frames);

// Native code is at the same place and depth for many different lines of Python.
static void add_position_of(struct thread *thread, struct inserted_frame *frames, size_t capacity,
                            uint64_t *position)
{
    const struct python_layout *layout = python_layout_for_stacks();
    uint64_t thread_state = layout ? python_thread_state() : 0;
    if (!thread_state)
        return;
    struct mixed_stack stack = {.inserted = frames, .capacity = capacity};
    struct own_memory memory;
    modules_acquire();
    own_memory_begin(&memory, thread, cpu_stack_pointer());
    struct python_walk walk = {
        .layout = layout, .memory = &memory.base, .name = python_frame_identity};
    python_insert_frames(&walk, thread_state, NULL, &stack);
    modules_release();
    for (size_t i = 0; i < stack.inserted_count; i++)
        *position = hash_word(*position + frames[i].word);
}

// By itself, since other callers may be on a small stack.
static NOINLINE void add_whole_position(struct thread *thread, uint64_t *position)
{
    struct inserted_frame frames[FRAMES_IN_WHOLE_POSITION];
    add_position_of(thread, frames, COUNT_OF(frames), position);
}

static void add_position(struct thread *thread, bool is_whole, uint64_t *position)
{
    struct inserted_frame frames[FRAMES_IN_POSITION];
    if (is_whole)
        add_whole_position(thread, position);
    else
        add_position_of(thread, frames, COUNT_OF(frames), position);
}
ON(stack_position, add_position, &agent.options.python_frames);
