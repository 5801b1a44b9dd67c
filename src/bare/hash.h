// Hashes for tables in memory. Nothing stored depends on them.
#pragma once
#include "bare/compiler.h"

static inline uint64_t hash_word(uint64_t word)
{
    __uint128_t product = (__uint128_t)word * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
    const uint8_t *at = data;
    uint64_t hash = size, word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        __builtin_memcpy(&word, at, sizeof word);
        hash = hash_word(hash ^ word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *at++;
    return hash_word(hash ^ word);
}
