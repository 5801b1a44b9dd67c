#include "recorder/remote_stack.h"

#include "bare/cpu_x86_64.h"
#include "binary/decode.h"
#include "recorder/procfs.h"
#include "recorder/requests.h"
#include "recorder/stacks.h"
#include "unwind/unwind.h"

#define FRAME_SEARCH_BYTES (16 * KIB)

struct remote_target {
    struct unwind_target base;
    const struct process *process;
    int tid;
    uint64_t page_address;
    uint8_t page[CPU_PAGE_BYTES];
};

static const struct unwind_module *remote_module_at(struct unwind_target *base, uint64_t pc)
{
    const struct mapping *mapping = mapping_around(((struct remote_target *)base)->process, pc);
    return mapping ? &mapping->unwind : NULL;
}

static bool read_word(struct unwind_target *base, uint64_t address, uint64_t *word)
{
    struct remote_target *target = (struct remote_target *)base;
    uint64_t page_address = ALIGN_DOWN(address, CPU_PAGE_BYTES);
    if (address % sizeof *word || !page_address)
        return false;
    if (page_address != target->page_address)
        target->page_address =
            proc_read_memory(target->tid, page_address, target->page, sizeof target->page)
                ? page_address
                : 0;
    memcpy(word, target->page + address % CPU_PAGE_BYTES, sizeof *word);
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
    for (unsigned length = 2; length <= 7; length++) {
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
    if (!module || !eh_frame_find(&module->tables, pc, &fde))
        return false;
    uint64_t return_address;
    *frame = 0;
    for (uint64_t at = ALIGN_UP(sp, 16);
         at < sp + FRAME_SEARCH_BYTES && read_word(&target->base, at + 8, &return_address);
         at += 16) {
        enum call_match match = call_before(target->process, return_address, fde.start);
        if (match == CALL_OF_FUNCTION || (match == CALL_ELSEWHERE && !*frame))
            *frame = at;
        if (match == CALL_OF_FUNCTION)
            break;
    }
    return *frame;
}

static struct unwind_cache *cache_for(struct recorder *recorder, const struct process *process)
{
    if (!recorder->unwind_cache)
        recorder->unwind_cache = NEW(struct unwind_cache);
    else if (recorder->unwind_cache_generation != process->space.generation)
        memset(recorder->unwind_cache, 0, sizeof *recorder->unwind_cache);
    recorder->unwind_cache_generation = process->space.generation;
    return recorder->unwind_cache;
}

uint32_t remote_stack(struct recorder *recorder, struct process *process,
                      const struct remote_walk *walk, bool *cut)
{
    struct remote_target target = {
        {remote_module_at, read_word, cache_for(recorder, process)}, process, walk->tid};
    target.base.initial_sp = walk->tid == process->pid ? walk->stack_high : 0;
    struct registers start = {.value = {[REGISTER_PC] = walk->pc, [REGISTER_SP] = walk->sp},
                              .known = 1u << REGISTER_PC | 1u << REGISTER_SP};
    uint64_t word;
    if (!read_word(&target.base, ALIGN_DOWN(walk->frame ? walk->frame : walk->sp, 8), &word))
        return 0;
    if (walk->frame) {
        read_word(&target.base, walk->frame + 8, &start.value[REGISTER_PC]);
        start.value[REGISTER_PC]--; // into the call
        start.value[REGISTER_SP] = walk->frame + 16;
        start.value[REGISTER_FP] = word;
        start.known |= 1u << REGISTER_FP;
    }

    size_t first = walk->innermost != 0, capacity = recorder->options.stack_depth;
    SCOPED_MEMORY uint64_t *addresses = alloc_resize(NULL, capacity + 1, sizeof *addresses);
    addresses[0] = walk->innermost;
    struct registers registers = start;
    struct unwound result = unwind_stack(&target.base, &registers, addresses + first, capacity);
    if (!result.complete && !(registers.known >> REGISTER_FP & 1) &&
        find_frame_pointer(&target, addresses[first + result.count - 1],
                           registers.value[REGISTER_SP], &start.value[REGISTER_FP])) {
        start.known |= 1u << REGISTER_FP;
        result = unwind_stack(&target.base, &start, addresses + first, capacity);
    }
    *cut = !result.complete;
    return stack_intern(recorder, process, addresses, first + result.count, 0);
}
