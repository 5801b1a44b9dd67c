#include "agent/sampling/stack.h"

#include "agent/events/lane.h"
#include "agent/notifiers.h"
#include "agent/patching/modules.h"
#include "bare/hash.h"
#include "unwind/mixed_stack.h"
#include "unwind/unwind.h"

#define WINDOW_BYTES UINT64_C(1024)

// In the processor's switch_stack.S.
__attribute__((visibility("hidden"))) void call_on_stack(void (*function)(void *), void *argument,
                                                         void *stack_top);

static struct unwind_cache rule_cache;

// At the far end of the private stack, where only the pages that are used get touched.
struct walk_memory {
    uint64_t words[RECORD_MAX_FRAMES], stack_pointers[RECORD_MAX_FRAMES];
    struct inserted_frame inserted[RECORD_MAX_FRAMES / 2];
};

// Outside the thread's stack, memory is read a window at a time by a call that cannot fault.
struct own_target {
    struct unwind_target base;
    const struct module_table *modules;
    uint64_t window_address;
    uint64_t window[WINDOW_BYTES / sizeof(uint64_t)];
};

static const struct unwind_module *own_module_at(struct unwind_target *base, uint64_t pc)
{
    const struct module *module = module_table_find(((struct own_target *)base)->modules, pc);
    return module ? &module->unwind : NULL;
}

static bool own_read(struct unwind_target *base, uint64_t address, uint64_t *word)
{
    struct own_target *target = (struct own_target *)base;
    uint64_t window_address = ALIGN_DOWN(address, WINDOW_BYTES);
    if (address % sizeof *word || !window_address)
        return memory_read_safely(word, address, sizeof *word);
    if (window_address != target->window_address) {
        target->window_address = 0;
        if (!memory_read_safely(target->window, window_address, WINDOW_BYTES))
            return false;
        target->window_address = window_address;
    }
    *word = target->window[address % WINDOW_BYTES / sizeof *word];
    return true;
}

void stack_switch(struct thread *thread, void (*function)(void *), void *argument)
{
    // A sandbox may have kept the caller from blocking signals.
    if (thread->is_on_private_stack)
        return;
    thread->is_on_private_stack = true;
    call_on_stack(function, argument, thread);
    thread->is_on_private_stack = false;
}

// Gives the stack's flags.
static uint32_t walk(const struct stack_event *event, struct mixed_stack *stack)
{
    struct own_target target;
    target.base = (struct unwind_target){.module_at = own_module_at,
                                         .read = own_read,
                                         .cache = &rule_cache,
                                         .stack_pointers = stack->stack_pointers + stack->count,
                                         .initial_sp = agent.initial_sp};
    target.window_address = 0;
    uint64_t sp = event->registers->value[REGISTER_SP];
    if (thread_stack_holds(event->thread, sp)) {
        target.base.direct_low = sp;
        target.base.direct_high = event->thread->stack_high;
    }
    target.modules = modules_acquire();
    struct unwound result =
        unwind_stack(&target.base, event->registers, stack->words + stack->count,
                     MIN(agent.options.stack_depth, RECORD_MAX_FRAMES - 1));
    stack->count += result.count;
    stack->is_complete = result.complete;
    stack->capacity = MIN(MIN(agent.options.stack_depth, RECORD_MAX_FRAMES / 2),
                          RECORD_MAX_FRAMES - stack->count);
    NOTIFY(stack_walked, event->thread, &target.base, stack);
    modules_release();
    mixed_stack_add_labels(stack, &event->thread->labels);
    return (stack->is_complete ? 0 : STACK_CUT) | (result.in_probe ? STACK_IN_PROBE : 0);
}

struct walked_stack stack_walk(const struct stack_event *event)
{
    struct walk_memory *memory =
        (struct walk_memory *)(event->thread->signal_stack + THREAD_SIGNAL_STACK_BYTES);
    struct mixed_stack stack = {.words = memory->words,
                                .stack_pointers = memory->stack_pointers,
                                .inserted = memory->inserted};
    if (event->innermost) {
        stack.stack_pointers[stack.count] = UINT64_MAX; // it holds no part of the stack
        stack.words[stack.count++] = event->innermost;
    }
    uint32_t flags = event->registers ? walk(event, &stack) : STACK_KERNEL;
    size_t native_count = stack.count;
    mixed_stack_join(&stack);
    return (struct walked_stack){.addresses = stack.words,
                                 .count = stack.count,
                                 .flags = flags,
                                 .stack_pointers = stack.stack_pointers,
                                 .native_count = native_count};
}

uint64_t stack_position(struct thread *thread)
{
    const struct stack_labels *labels = &thread->labels;
    uint64_t position =
        labels->count ? labels->labels[MIN(labels->count, MAX_STACK_LABELS) - 1].word : 0;
    NOTIFY(stack_position, thread, false, &position);
    return position;
}

uint64_t stack_whole_position(struct thread *thread)
{
    uint64_t position = 0;
    for (size_t i = 0; i < MIN(thread->labels.count, MAX_STACK_LABELS); i++)
        position = hash_word(position + thread->labels.labels[i].word);
    NOTIFY(stack_position, thread, true, &position);
    return position;
}

void stack_append(const struct stack_event *event, struct walked_stack walked)
{
    size_t payload_bytes = sizeof(struct record_stack) + walked.count * sizeof(uint64_t);
    struct lane *lane = &event->thread->session->lane[LANE_FOR_STACKS];
    struct record *record = lane_reserve(event->thread, lane, record_bytes_for(payload_bytes));
    if (!record)
        return;
    *record = record_make(event->kind, walked.flags, payload_bytes, event->ticks);
    struct record_stack *stack = (struct record_stack *)(record + 1);
    stack->weight_ns = event->weight_ns;
    memcpy(stack->addresses, walked.addresses, walked.count * sizeof(uint64_t));
    lane_commit(lane, record_bytes_for(payload_bytes));
}

void stack_record(void *argument)
{
    stack_append(argument, stack_walk(argument));
}

void stack_forget_rules(void)
{
    memset(&rule_cache, 0, sizeof rule_cache);
}
