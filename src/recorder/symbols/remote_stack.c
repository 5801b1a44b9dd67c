#include "recorder/symbols/remote_stack.h"

#include "arch/binary/decode.h"
#include "arch/cpu.h"
#include "recorder/process/procfs.h"
#include "recorder/python/interpreter.h"
#include "recorder/python/remote_frames.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/stacks.h"
#include "unwind/unwind.h"

// Frames are rarely larger, and each slot that is searched costs a few decodings.
#define FRAME_SEARCH_BYTES (16 * KIB)

struct remote_target {
    struct unwind_target base;
    const struct process *process;
    int tid;
    uint64_t top_address, page_address;
    struct bytes top;
    uint8_t page[CPU_MIN_PAGE_BYTES];
};

struct remote_unwinder {
    struct sink *out;
    struct stacks *stacks;
    struct unwind_cache *cache;
    uint64_t generation, unloads; // of the image that the cache is for
};

struct remote_unwinder *remote_unwinder_new(struct sink *out, struct stacks *stacks)
{
    struct remote_unwinder *unwinder = NEW(struct remote_unwinder);
    *unwinder = (struct remote_unwinder){.out = out, .stacks = stacks};
    return unwinder;
}

static const struct unwind_module *remote_module_at(struct unwind_target *base, uint64_t pc)
{
    const struct mapping *mapping = mapping_around(((struct remote_target *)base)->process, pc);
    return mapping ? &mapping->unwind : NULL;
}

static bool read_word(struct unwind_target *base, uint64_t address, uint64_t *word)
{
    struct remote_target *target = (struct remote_target *)base;
    uint64_t page_address = ALIGN_DOWN(address, CPU_MIN_PAGE_BYTES);
    if (address % sizeof *word || !page_address)
        return false;
    if (ELF_ITEM(target->top, (address - target->top_address) / sizeof *word, word))
        return true;
    if (page_address != target->page_address)
        target->page_address =
            proc_read_memory(target->tid, page_address, target->page, sizeof target->page)
                ? page_address
                : 0;
    memcpy(word, target->page + address % CPU_MIN_PAGE_BYTES, sizeof *word);
    return target->page_address;
}

enum call_match { NO_CALL, CALL_ELSEWHERE, CALL_OF_FUNCTION };

static enum call_match call_before(const struct process *process, uint64_t return_address,
                                   uint64_t function)
{
    const struct mapping *mapping = mapping_around(process, return_address);
    if (!mapping)
        return NO_CALL;
    enum call_match match = NO_CALL;
    for (unsigned length = CALL_MIN_BYTES; length <= CALL_MAX_BYTES; length++) {
        uint64_t address = return_address - length;
        struct instruction call;
        if (!instruction_decode(elf_bytes_at(&mapping->file->image, address - mapping->unwind.bias),
                                address, &call) ||
            call.length != length)
            continue;
        if (call.flow == FLOW_CALL && call.target == function)
            return CALL_OF_FUNCTION;
        // A direct call within the module names another function; one that leaves it goes through
        // the PLT.
        if (call.flow == FLOW_INDIRECT_CALL ||
            (call.flow == FLOW_CALL && mapping != mapping_around(process, function)))
            match = CALL_ELSEWHERE;
    }
    return match;
}

// /proc gives no frame pointer, and the walk is stuck in a function that needs it. That function's
// frame is the first one above whose return address follows a call of it.
static bool find_frame_pointer(struct remote_target *target, uint64_t pc, uint64_t sp,
                               uint64_t *frame)
{
    const struct unwind_module *module = remote_module_at(&target->base, pc);
    struct fde fde;
    if (!unwind_module_fde(module, pc, &fde))
        return false;
    uint64_t return_address;
    *frame = 0;
    for (uint64_t at = ALIGN_UP(sp, STACK_ALIGNMENT);
         at < sp + FRAME_SEARCH_BYTES &&
         read_word(&target->base, at + offsetof(struct frame_record, return_address),
                   &return_address);
         at += STACK_ALIGNMENT) {
        enum call_match match = call_before(target->process, return_address, fde.start);
        if (match == CALL_OF_FUNCTION || (match == CALL_ELSEWHERE && !*frame))
            *frame = at;
        if (match == CALL_OF_FUNCTION)
            break;
    }
    return *frame;
}

static struct unwind_cache *cache_for(struct remote_unwinder *unwinder,
                                      const struct process *process)
{
    const struct address_space *space = &process->space;
    if (!unwinder->cache)
        unwinder->cache = NEW(struct unwind_cache);
    else if (unwinder->generation != space->generation || unwinder->unloads != space->unloads)
        memset(unwinder->cache, 0, sizeof *unwinder->cache);
    unwinder->generation = space->generation;
    unwinder->unloads = space->unloads;
    return unwinder->cache;
}

struct python_naming {
    struct stacks *stacks;
    const struct process *process;
};

static uint64_t take_python_frame(void *context, char *name, uint32_t line)
{
    const struct python_naming *naming = context;
    return stack_word_of_python(naming->stacks, naming->process, name, line);
}

static bool may_run_python(const struct image_python *python, const struct mixed_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (stack->words[i] >= python->start && stack->words[i] < python->end)
            return true;
    return !stack->is_complete;
}

static void add_named_frames(struct remote_unwinder *unwinder, struct process *process,
                             const struct remote_walk *walk, struct unwind_target *target,
                             struct mixed_stack *stack)
{
    struct stack_labels labels;
    if (!walk->labels || !proc_read_memory(walk->tid, walk->labels, &labels, sizeof labels))
        labels = (struct stack_labels){0};
    struct image_python *python = python_of(unwinder->out, process);
    if (python && may_run_python(python, stack)) {
        struct python_naming naming = {.stacks = unwinder->stacks, .process = process};
        bool is_whole =
            remote_frames_insert(&(struct remote_frames){.layout = &python->layout,
                                                         .tid = walk->tid,
                                                         .thread_states = &python->thread_states,
                                                         .take = take_python_frame,
                                                         .context = &naming},
                                 target, stack);
        stack->is_complete &= is_whole;
    }
    mixed_stack_add_labels(stack, &labels);
    mixed_stack_join(stack);
}

uint32_t remote_stack(struct remote_unwinder *unwinder, struct process *process,
                      const struct remote_walk *walk, bool *cut)
{
    struct remote_target target = {.base = {.module_at = remote_module_at,
                                            .read = read_word,
                                            .cache = cache_for(unwinder, process)},
                                   .process = process,
                                   .tid = walk->tid,
                                   .top_address = walk->sp,
                                   .top = walk->top};
    target.base.initial_sp = walk->tid == process->pid ? walk->stack_high : 0;
    struct registers start = {.value = {[REGISTER_PC] = walk->pc, [REGISTER_SP] = walk->sp},
                              .known = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP)};
    start.value[REGISTER_FP] = walk->fp;
    start.known |= walk->fp ? REGISTER_BIT(REGISTER_FP) : 0;
    uint64_t word;
    if (!read_word(&target.base, ALIGN_DOWN(walk->frame ? walk->frame : walk->sp, 8), &word))
        return 0;
    if (walk->frame) {
        read_word(&target.base, walk->frame + offsetof(struct frame_record, return_address),
                  &start.value[REGISTER_PC]);
        start.value[REGISTER_PC]--; // into the call
        start.value[REGISTER_SP] = walk->frame + sizeof(struct frame_record);
        start.value[REGISTER_FP] = word;
        start.known |= REGISTER_BIT(REGISTER_FP);
    }

    size_t first = walk->innermost != 0, capacity = unwinder->out->options.stack_depth;
    SCOPED_MEMORY uint64_t *addresses = alloc_resize(NULL, 2 * capacity + 1, sizeof *addresses);
    SCOPED_MEMORY uint64_t *pointers = alloc_resize(NULL, capacity + 1, sizeof *pointers);
    SCOPED_MEMORY struct inserted_frame *inserted = alloc_resize(NULL, capacity, sizeof *inserted);
    addresses[0] = walk->innermost;
    pointers[0] = UINT64_MAX;
    target.base.stack_pointers = pointers + first;
    struct registers registers = start;
    struct unwound result = unwind_stack(&target.base, &registers, addresses + first, capacity);
    if (!result.complete && !(registers.known >> REGISTER_FP & 1) &&
        find_frame_pointer(&target, addresses[first + result.count - 1],
                           registers.value[REGISTER_SP], &start.value[REGISTER_FP])) {
        start.known |= REGISTER_BIT(REGISTER_FP);
        result = unwind_stack(&target.base, &start, addresses + first, capacity);
    }
    struct mixed_stack stack = {.words = addresses,
                                .stack_pointers = pointers,
                                .count = first + result.count,
                                .is_complete = result.complete,
                                .inserted = inserted,
                                .capacity = capacity};
    add_named_frames(unwinder, process, walk, &target.base, &stack);
    *cut = !stack.is_complete;
    return walk->slept_ns ? stack_intern_timed(unwinder->stacks, process, stack.words, stack.count,
                                               0, walk->slept_ns)
                          : stack_intern(unwinder->stacks, process, stack.words, stack.count, 0);
}

void remote_unwinder_free(struct remote_unwinder *unwinder)
{
    free(unwinder->cache);
    free(unwinder);
}
