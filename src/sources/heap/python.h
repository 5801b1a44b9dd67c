// Counts the small objects that CPython's own allocator serves without calling malloc.
#pragma once

struct heap;

// Wraps that allocator, if the process has an interpreter and that is not done yet. It needs no
// GIL, but may not be called in a signal handler. `heap` may be NULL.
void python_heap_follow(struct heap *heap);
