#include "agent/events/known_stacks.h"

#include "agent/events/tally.h"
#include "agent/sampling/signal_mask.h"
#include "agent/sampling/stack.h"
#include "agent/spinlock.h"
#include "agent/state.h"
#include "bare/hash.h"

// A large model's step launches kernels from several thousand stacks, since each layer has its own.
// Only used pages cost memory.
#define SETS 2048
#define WAYS 8
// Fills an entry of 512 bytes. A deeper stack is walked each time.
#define MOST_SLOTS 243

struct known_stack {
    uint64_t key, contents;
    struct wire_tally *tally;
    uint16_t count;
    uint16_t steps[MOST_SLOTS]; // in words, from each slot to the next
};

struct known_stacks {
    uint32_t spinlocks[SETS];
    uint64_t replaced;
    _Alignas(sizeof(struct known_stack)) struct known_stack sets[SETS][WAYS];
};

PROCESS_STATE(struct known_stacks *, table_of_process);

struct search {
    struct stack_event event;
    uint64_t sp;
    struct known_stack *entry; // NULL if it is not to be remembered
    struct wire_tally *found;
};

static uint64_t slots_hash(const struct known_stack *entry, uint64_t sp)
{
    const uint64_t *slot = (const uint64_t *)sp;
    uint64_t hash = 0;
    for (size_t i = 0; i < entry->count; i++)
        hash = (hash << 5 | hash >> 59) + hash_word(*(slot += entry->steps[i]));
    return hash;
}

static bool find_slots(const struct search *search, const struct walked_stack *stack)
{
    struct known_stack *entry = search->entry;
    uint64_t last = search->sp;
    entry->count = 0;
    for (size_t i = 0; i < stack->native_count; i++) {
        uint64_t slot = stack->stack_pointers[i] - RETURN_ADDRESS_SLOT_BYTES,
                 step = (slot - last) / sizeof slot;
        if (slot < search->sp && !entry->count)
            continue;
        if (!thread_stack_holds(search->event.thread, slot) || slot % sizeof slot ||
            step > UINT16_MAX || entry->count == MOST_SLOTS)
            return false;
        entry->steps[entry->count++] = (uint16_t)step;
        last = slot;
    }
    return true;
}

static void walk(void *argument)
{
    struct search *search = argument;
    struct walked_stack stack = stack_walk(&search->event);
    search->found =
        tally_find((struct tally_key){.kind = TALLY_CALLS, .frame_count = (uint16_t)stack.count},
                   stack.addresses);
    // A stack that was folded may get a tally of its own later.
    if (search->entry && search->found->key.frame_count == stack.count &&
        find_slots(search, &stack)) {
        search->entry->contents = slots_hash(search->entry, search->sp);
        search->entry->tally = search->found;
    }
}

static NOINLINE struct wire_tally *walk_and_remember(struct thread *thread, uint64_t sp,
                                                     struct known_stack *entry)
{
    uint64_t mask = signals_block_all();
    struct registers registers;
    registers_from_here(&registers);
    struct search search = {
        .event = {.thread = thread, .registers = &registers}, .sp = sp, .entry = entry};
    stack_switch(thread, walk, &search);
    signals_restore(mask);
    return search.found;
}

static struct known_stacks *table_get(void)
{
    struct known_stacks **place = table_of_process(), *table = place ? LOAD(*place) : NULL;
    struct known_stacks *made = place && !table ? memory_wiped_on_fork(sizeof *made) : NULL;
    if (made && !COMPARE_SWAP(*place, table, made))
        sys_unmap(made, sizeof *made);
    return table ? table : made;
}

NOINLINE struct wire_tally *known_stack(struct thread *thread, uint64_t hint)
{
    uint64_t sp = (uintptr_t)__builtin_frame_address(0);
    struct known_stacks *table = thread_stack_holds(thread, sp) ? table_get() : NULL;
    if (!table)
        return walk_and_remember(thread, sp, NULL);
    // With the stack's end in the key, an entry's slots all lie in this thread's stack.
    uint64_t key = hash_word(hash_word(hash_word(sp) + thread->stack_high) ^ hint) ^
                   stack_whole_position(thread);
    struct known_stack *set = table->sets[key % SETS];
    uint32_t *spinlock = &table->spinlocks[key % SETS];
    struct wire_tally *tally = NULL;
    size_t way = 0;
    spinlock_acquire(spinlock);
    for (; !tally && way < WAYS && set[way].tally; way++)
        if (set[way].key == key && set[way].contents == slots_hash(&set[way], sp))
            tally = set[way].tally;
    spinlock_release(spinlock);
    if (LIKELY(tally))
        return tally;

    struct known_stack entry;
    entry.key = key;
    entry.tally = NULL;
    tally = walk_and_remember(thread, sp, &entry);
    if (entry.tally) {
        spinlock_acquire(spinlock);
        memcpy(&set[way < WAYS ? way : hash_word(FETCH_ADD(table->replaced, 1)) % WAYS], &entry,
               sizeof entry);
        spinlock_release(spinlock);
    }
    return tally;
}
