// Finds the caller of code that has neither unwind rules nor a frame pointer, by searching the
// stack for a return address from which rules lead to the thread's first frame.
#include "arch/cpu.h"
#include "unwind/call_site.h"
#include "unwind/walk.h"

// Reading this much takes some 40 us. Few frames are larger.
#define MAX_SEARCH_BYTES (64 * KIB)
#define MAX_PUSHED_BYTES ((REGISTER_COUNT - 1) * sizeof(uint64_t)) // all but the PC
#define MAX_SPILLED_BYTES 256 // the variables of a compute kernel, which lie before its buffers
// Each word that points into code costs a system call. The unused parts of a large frame hold
// dozens of stale ones.
#define MAX_CANDIDATES 128
// Each likely return address costs a walk, and all fail where rules do not reach the first frame.
#define MAX_TRIALS 16
// Each word that points near generated code costs a system call too.
#define MAX_NEAR_WORDS 8
#define CODE_CACHE_BYTES (256 * MIB) // HotSpot's default is 240 MiB

static bool has_rules(struct unwind_target *target, uint64_t pc)
{
    struct fde fde;
    return unwind_module_fde(target->module_at(target, pc), pc, &fde);
}

// Whether the call before the return address can have led to `pc`, which has no rules.
static bool may_have_called(struct unwind_target *target, uint64_t return_address, uint64_t pc)
{
    struct call_site call = call_site_before(target, return_address);
    if (call.is_indirect || !call.target)
        return call.is_indirect;
    const struct unwind_module *callee = target->module_at(target, pc),
                               *called = target->module_at(target, call.target);
    if (called == callee)
        return !has_rules(target, call.target);
    return callee && called == target->module_at(target, return_address); // through its PLT
}

// Takes the word at `slot` for the return address, which holds if rules lead from there to the
// thread's first frame. The caller's frame pointer is still in its register, or was among the
// registers that were pushed first.
static bool try_caller(struct walk *walk, uint64_t slot, uint64_t return_address, uint64_t frame)
{
    for (size_t pushed = 0; pushed <= (size_t)__builtin_popcountl(REGISTERS_PRESERVED_MASK);
         pushed++) {
        if (pushed &&
            (!target_read(walk->target, slot - 8 * pushed, &frame) || !may_be_frame(frame, slot)))
            continue;
        struct walk trial = *walk;
        struct registers caller = {.value = {[REGISTER_PC] = return_address,
                                             [REGISTER_SP] = slot + RETURN_ADDRESS_SLOT_BYTES,
                                             [REGISTER_FP] = frame},
                                   .known = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) |
                                            REGISTER_BIT(REGISTER_FP)};
        enum step last = follow_rules(&trial, &caller, STEP_CALLER);
        if (last == STEP_OUTERMOST || trial.result.count == trial.capacity) {
            walk->result = trial.result;
            walk->result.complete = last == STEP_OUTERMOST;
            return true;
        }
    }
    return false;
}

static bool is_near(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b) < CODE_CACHE_BYTES;
}

// Whether generated code has left return addresses of its own between the two places.
static bool holds_generated_frames(struct unwind_target *target, uint64_t from, uint64_t to,
                                   uint64_t pc)
{
    uint64_t word;
    for (unsigned tried = 0; from < to && tried < MAX_NEAR_WORDS; from += STACK_ALIGNMENT) {
        if (!target_read(target, from, &word) || !is_near(word, pc) || is_near(word, from) ||
            target->module_at(target, word))
            continue;
        uint64_t callee = call_site_before(target, word).target;
        if (callee && is_near(callee, pc))
            return true;
        tried++;
    }
    return false;
}

// The stack is aligned before a call, so only the slots below aligned addresses are tried.
static NOINLINE bool search_caller(struct walk *walk, uint64_t sp, uint64_t end, uint64_t frame)
{
    struct unwind_target *target = walk->target;
    uint64_t pc = walk->addresses[walk->result.count - 1],
             first = ALIGN_UP(sp + RETURN_ADDRESS_SLOT_BYTES, STACK_ALIGNMENT) -
                     RETURN_ADDRESS_SLOT_BYTES,
             word;
    unsigned tried = 0;
    for (uint64_t slot = first; slot < MIN(end, sp + MAX_SEARCH_BYTES) && tried < MAX_CANDIDATES &&
                                target_read(target, slot, &word);
         slot += STACK_ALIGNMENT) {
        if (!word || !has_rules(target, word - 1))
            continue;
        tried++;
        if (!may_have_called(target, word, pc))
            continue;
        if (walk->trials++ >= MAX_TRIALS)
            return false;
        if (try_caller(walk, slot, word, frame)) {
            walk->result.complete &= !holds_generated_frames(target, first, slot, pc);
            return true;
        }
    }
    return false;
}

// A register that merely points into the stack leads to no further frame, and to no code.
static bool is_chained_frame(struct unwind_target *target, uint64_t frame)
{
    uint64_t next, return_address;
    return target_read(target, frame, &next) &&
           target_read(target, frame + offsetof(struct frame_record, return_address),
                       &return_address) &&
           !is_near(return_address, frame) &&
           (may_be_frame(next, frame + sizeof(struct frame_record)) ||
            target->module_at(target, return_address));
}

// Code that moves the stack pointer into a buffer, as oneDNN's sgemm does, saves the old one there.
static bool search_from_saved_sp(struct walk *walk, uint64_t sp)
{
    uint64_t saved;
    for (uint64_t slot = sp;
         slot < sp + MAX_SPILLED_BYTES && target_read(walk->target, slot, &saved); slot += 8)
        if (saved > sp && saved % 8 == 0 && saved < CPU_ADDRESS_END &&
            search_caller(walk, saved, saved + MAX_PUSHED_BYTES, 0))
            return true;
    return false;
}

bool finish_by_search(struct walk *walk, uint64_t sp, uint64_t frame, bool follows_chain)
{
    bool has_frame = may_be_frame(frame, sp);
    // Code that leaves the frame pointer alone has its return address below that frame.
    if (has_frame && is_chained_frame(walk->target, frame))
        return !follows_chain && search_caller(walk, sp, frame, frame);
    bool is_on_stack = sp >= walk->target->direct_low && sp < walk->target->direct_high;
    return (!is_on_stack && !has_frame && search_from_saved_sp(walk, sp)) ||
           search_caller(walk, sp, UINT64_MAX, frame) ||
           // Code that aligns a huge frame keeps the old stack pointer in that register.
           (has_frame && frame - sp > MAX_SEARCH_BYTES / 2 &&
            search_caller(walk, frame, frame + MAX_PUSHED_BYTES, frame));
}
