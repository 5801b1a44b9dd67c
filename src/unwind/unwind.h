// Walks a stack by its call frame information, and through code that has none by frame pointers
// or by searching for the return address. It takes no lock, allocates nothing and needs about 3 KiB
// of stack, so a signal handler may call it.
#pragma once
#include "unwind/target.h"

struct unwound {
    size_t count;
    bool complete; // it reached the thread's first frame, and no frame is known to be missing
    bool in_probe;
};

// Fills `addresses` innermost first. Return addresses are lowered by one, so that they lie in
// their call; addresses in trampolines become those of the instructions that they stand for.
struct unwound unwind_stack(struct unwind_target *target, struct registers *registers,
                            uint64_t *addresses, size_t capacity);
