// Writes the instructions of trampolines, and the jumps that lead to them.
#pragma once
#include "arch/binary/decode.h"
#include "arch/patching.h"
#include "base/buffer.h"

// A displacement that was left zero, for code_add_to_displacement. Both are offsets in the buffer.
struct displacement {
    uint32_t field;
    uint32_t origin; // what it counts from
};

// These append to `code`.
struct displacement encode_jump(struct buffer *code);
// To the address that a pointer holds; the displacement is that of the pointer.
struct displacement encode_jump_through(struct buffer *code);
// With the condition of `branch`, and the reach of a long jump.
struct displacement encode_branch(struct buffer *code, const struct instruction *branch);
// For an instruction that is no direct branch. The result counts if it has a displacement.
struct displacement encode_copy(struct buffer *code, const struct instruction *instruction,
                                const uint8_t *bytes);
// What the target of an indirect call must begin with.
void encode_target_marker(struct buffer *code);

#define PROBE_MAX_STACK_CHANGES 3

struct encoded_probe {
    uint32_t start, tag_field;   // `start` is its switch; offsets in the buffer
    struct displacement routine; // of the pointer to the routine that it calls
    struct displacement operand; // if `jump` has a displacement
    // From each offset on, the stack pointer is that much lower. At the end it is as before.
    struct {
        uint32_t offset, stack_bytes;
    } stack_changes[PROBE_MAX_STACK_CHANGES];
    unsigned stack_change_count;
};

// A probe that is switched off. If `jump` is not NULL, the routine also gets the target of that
// indirect jump.
struct encoded_probe encode_probe(struct buffer *code, const struct instruction *jump,
                                  const uint8_t *jump_bytes);

// Bytes to write over the module's code.
struct encoded_site {
    uint64_t address;
    uint8_t size;
    bool ends_in_displacement; // of DISPLACEMENT_BYTES, which can be changed later
    uint8_t bytes[PATCH_SITE_MAX_BYTES];
};

struct encoded_site encode_long_jump_at(uint64_t address, uint64_t target);
struct encoded_site encode_short_jump_at(uint64_t address, uint64_t target);
// Gives a new target to an instruction that `can_redirect`. A call keeps its return address.
struct encoded_site encode_redirection(const struct instruction *instruction, uint64_t target);
