#include "agent/threads/thread.h"

#include "bare/page.h"

// Slabs double up to this, so that a small program maps little.
#define MAX_SLAB_THREADS 64u
// The top of the lock-free stack of spare threads has a change count above the pointer, against
// ABA.
#define POINTER_BITS 48

struct thread_session no_thread_session;
THREAD_LOCAL struct thread_session *this_thread_session = &no_thread_session;
THREAD_LOCAL struct thread *this_thread;

static uint64_t spare_top;
static uint32_t threads_made;
static struct thread *made_last;

static struct thread *top_thread(uint64_t top)
{
    return (struct thread *)(top & ((UINT64_C(1) << POINTER_BITS) - 1));
}

static uint64_t next_top(uint64_t top, const struct thread *thread)
{
    return ((top >> POINTER_BITS) + 1) << POINTER_BITS | (uintptr_t)thread;
}

void thread_put_spare(struct thread *thread)
{
    uint64_t top = LOAD(spare_top);
    do
        thread->next = top_thread(top);
    while (!COMPARE_SWAP(spare_top, top, next_top(top, thread)));
}

static struct thread *spare_pop(void)
{
    uint64_t top = LOAD(spare_top);
    while (top_thread(top) &&
           !COMPARE_SWAP(spare_top, top, next_top(top, LOAD(top_thread(top)->next)))) {
    }
    return top_thread(top);
}

// Slabs, because a process may have only some 65,000 mappings.
static bool slab_add(void)
{
    size_t count = MIN(LOAD(threads_made) + 1, MAX_SLAB_THREADS);
    size_t each =
        ALIGN_UP(THREAD_SIGNAL_STACK_BYTES + THREAD_PRIVATE_STACK_BYTES + sizeof(struct thread),
                 page_size_bytes());
    char *memory = sys_map(count * each);
    struct thread_session *thread_session =
        memory ? memory_wiped_on_fork(count * sizeof *thread_session) : NULL;
    if (!thread_session) {
        if (memory)
            sys_unmap(memory, count * each);
        return false;
    }
    SYS(madvise, memory, count * each, MADV_NOHUGEPAGE);
    FETCH_ADD(threads_made, (uint32_t)count);
    for (size_t i = 0; i < count; i++, memory += each) {
        struct thread *thread = (struct thread *)(memory + each - ALIGN_UP(sizeof *thread, 64));
        thread->session = &thread_session[i];
        thread->signal_stack = memory;
        thread->made_before = LOAD(made_last);
        while (!COMPARE_SWAP(made_last, thread->made_before, thread)) {
        }
        thread_put_spare(thread);
    }
    return true;
}

struct thread *thread_made_last(void)
{
    return LOAD(made_last);
}

struct thread *thread_take_spare(void)
{
    struct thread *thread;
    while (!(thread = spare_pop()))
        if (!slab_add())
            return NULL;
    struct thread_session *own = thread->session;
    struct thread_session kept = {.wait_state = own->wait_state,
                                  .wait_state_ref = own->wait_state_ref};
    for (size_t i = 0; i < MAX_THREAD_STATES; i++)
        kept.states[i].memory = own->states[i].memory;
    *own = kept;
    *thread = (struct thread){
        .made_before = thread->made_before, .session = own, .signal_stack = thread->signal_stack};
    return thread;
}

void thread_drop_spares(void)
{
    spare_top = 0;
}
