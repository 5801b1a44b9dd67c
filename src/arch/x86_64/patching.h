// arch/patching.h for x86-64.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "arch/x86_64/cpu.h"

#define LONG_JUMP_BYTES 5u
#define LONG_JUMP_REACH_BYTES (UINT64_C(2040) << 20) // 2 GiB, less a margin
#define LONG_JUMP_REACH_TEXT "2 GB"
#define SHORT_JUMP_BYTES 2u
#define SHORT_JUMP_REACH_BYTES 128
#define DISPLACEMENT_BYTES 4u
#define PATCH_SITE_MAX_BYTES 7
#define NOP_MIN_BYTES 1
#define JUMP_TABLE_ENTRY_BYTES 4

enum { X86_SHORT_JUMP = 0xeb, X86_TWO_BYTE_NOP = 0x9066 };

typedef uint32_t unaligned_u32 __attribute__((aligned(1), may_alias));
typedef uint64_t unaligned_u64 __attribute__((aligned(1), may_alias));

static inline bool code_store_is_atomic(uint64_t address, unsigned size)
{
    return address % CPU_CACHE_LINE_BYTES + size <= CPU_CACHE_LINE_BYTES;
}

static inline void code_store(uint64_t address, const uint8_t *bytes, unsigned size)
{
    if (!code_store_is_atomic(address, size)) {
        memcpy((void *)address, bytes, size);
        return;
    }
    uint64_t last_word = (address | (CPU_CACHE_LINE_BYTES - 1)) + 1 - sizeof(uint64_t);
    uint64_t start = address < last_word ? address : last_word;
    uint64_t word = *(volatile unaligned_u64 *)start;
    memcpy((char *)&word + (address - start), bytes, size);
    *(volatile unaligned_u64 *)start = word;
}

static inline void code_add_to_displacement(uint8_t *field, int64_t amount)
{
    *(unaligned_u32 *)field += (uint32_t)amount;
}

static inline void code_switch_probe(uint8_t *probe, unsigned size, bool on)
{
    uint16_t skip = (uint16_t)((size - SHORT_JUMP_BYTES) << 8 | X86_SHORT_JUMP);
    __atomic_store_n((uint16_t *)probe, on ? X86_TWO_BYTE_NOP : skip, __ATOMIC_RELEASE);
}

static inline void code_set_probe_tag(uint8_t *field, uint32_t tag)
{
    *(unaligned_u32 *)field = tag;
}
