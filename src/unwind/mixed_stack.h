// Joins the frames that the unwinder has found with those that an interpreter or a source knows of.
// The two meet by stack address, so this needs no symbols, and works on a stack that was cut.
#pragma once
#include "wire/named_frame.h"

struct inserted_frame {
    uint64_t word;
    uint64_t place; // the index of the native frame that it goes below, or their count
};

// All arrays are innermost first.
struct mixed_stack {
    uint64_t *words;          // has room for `count + capacity`
    uint64_t *stack_pointers; // for each native frame
    size_t count;
    bool is_complete;
    struct inserted_frame *inserted;
    size_t inserted_count, capacity;
};

// The first native frame, from index `from` outwards, whose part of the stack holds the address.
size_t mixed_stack_place(const struct mixed_stack *stack, size_t from, uint64_t address);
void mixed_stack_insert(struct mixed_stack *stack, size_t index, struct inserted_frame frame);
void mixed_stack_add_labels(struct mixed_stack *stack, const struct stack_labels *labels);
// Moves the inserted frames into `words`.
void mixed_stack_join(struct mixed_stack *stack);
