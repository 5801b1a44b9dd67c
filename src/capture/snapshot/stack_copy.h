// Copies stacks into another catalog, with their frames, functions and modules, each only once.
#pragma once
#include "capture/catalog.h"

struct stack_copier {
    const struct catalog *from;
    struct catalog *to;
    struct map copies; // by kind and number
};

// An address that has not been looked up yet gets a frame such as "libm.so.6+0x1a40".
uint32_t stack_copy(struct stack_copier *copier, uint64_t stack);
void stack_copier_free(struct stack_copier *copier);
