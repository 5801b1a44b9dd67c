// Registers, calls and frames, for unwinding. Each processor defines:
//
//   REGISTER_FP, _SP, _PC, _COUNT   DWARF's numbers, and how many of them matter
//   REGISTER_RETURN_ADDRESS         the column of the return address in CFI
//   PERF_REGISTER_FP, _SP, _PC      as perf events number them, in rising order
//   register_mask                   an unsigned type with a bit for each register
//   REGISTERS_PRESERVED, _MASK      the callee-saved registers, as a list and as a mask
//   CALL_PUSHED_BYTES               what a call puts on the stack; 0 with a link register
//   CALL_MIN_BYTES, _MAX_BYTES      the length of a call instruction
//   STACK_ALIGNMENT                 of the stack pointer before a call
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/ucontext.h>

// What a frame pointer points to.
struct frame_record {
    uint64_t caller_fp, return_address;
};

// In a frame that ends with such a record, the return address lies this far below the CFA.
#define RETURN_ADDRESS_SLOT_BYTES 8

// Read backwards, the same bytes can be more than one kind of call.
struct call_form {
    bool is_direct;
    bool is_through_global;
    bool is_indirect;     // through a register, or memory that a register points to
    int64_t displacement; // from the return address to the target, or to the global variable
};

#ifdef __x86_64__
#include "arch/x86_64/frames.h"
#else
#include "arch/aarch64/unported.h"
#endif

#define REGISTER_BIT(number) ((register_mask)1 << (number))

// Fills in all REGISTER_COUNT values.
void cpu_registers_of_signal(uint64_t *values, const ucontext_t *context);
// Fills in the preserved registers, SP and PC, as they are in the calling function.
void cpu_registers_here(uint64_t *values);
// Reads the CALL_MAX_BYTES before `end`.
struct call_form cpu_call_ending_at(const uint8_t *end);
