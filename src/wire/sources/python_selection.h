// How a causal experiment selects Python code, which has no addresses. The causal page's `file` is
// one of the two numbers below, and its one range holds the key of the function or line.
#pragma once
#include "bare/hash.h"

#define SELECTS_PYTHON_FUNCTION UINT32_MAX
#define SELECTS_PYTHON_LINE (UINT32_MAX - 1)

// No address in a module has this bit.
#define PYTHON_KEY_MARK (UINT64_C(1) << 62)

// `within` is the line's number, or the hash of the function's qualified name.
static inline uint64_t python_key(const char *file, size_t file_bytes, uint64_t within)
{
    return hash_word(hash_bytes(file, file_bytes) + within) % PYTHON_KEY_MARK | PYTHON_KEY_MARK;
}

static inline bool is_python_key(uint64_t address)
{
    return address & PYTHON_KEY_MARK;
}
