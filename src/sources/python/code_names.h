// Gives a Python frame its word in a stack, and remembers it for as long as the code object lives.
#pragma once
#include "unwind/python/frames.h"

// For `name` in struct python_walk. It needs some 6 KiB of stack.
uint64_t python_frame_word(struct python_walk *walk, const struct python_frame *frame);
// Differs for each instruction, and for each code object that comes to lie at an address.
uint64_t python_frame_identity(struct python_walk *walk, const struct python_frame *frame);
