// A probe steps over the red zone, pushes its tag and calls one of these. On entry:
//
//     0(%rsp) return address    8(%rsp) tag    16(%rsp) red zone, or for probe_jump the target
//
// The fast paths use only instructions that leave the flags alone; jrcxz is their one test.
#include "arch/agent/probe_layout.h"

#define RED_ZONE 128

.macro BEGIN name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    endbr64
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro SAVE registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro RESTORE registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

// Appends a struct record to the thread's first lane.
.macro APPEND timed
    SAVE rax, rcx, rdx, rsi
    mov this_thread_session@gottpoff(%rip), %rsi
    mov %fs:(%rsi), %rsi
    mov LANE_OWNER_OFFSET(%rsi), %rcx
    jrcxz 2f
1:  .cfi_remember_state
    RESTORE rsi, rdx, rcx, rax
    jmp probe_slow
    .cfi_restore_state
3:  movq $0, LANE_OWNER_OFFSET(%rsi)
    jmp 1b

2:  mov %rsp, LANE_OWNER_OFFSET(%rsi)
    mov LANE_LEFT_OFFSET(%rsi), %rcx
    jrcxz 3b
    mov LANE_TAIL_OFFSET(%rsi), %rax
    lea (%rax, %rcx), %rcx
    mov 40(%rsp), %eax
    mov %eax, (%rcx)
    .if \timed
    lea 48 + RED_ZONE(%rsp), %rax
    mov %rax, PROBE_RECORD_SP_OFFSET(%rcx)
    rdtsc
    mov %eax, PROBE_RECORD_TICKS_OFFSET(%rcx)
    mov %dx, PROBE_RECORD_TICKS_OFFSET + 4(%rcx)
    .endif
    mov LANE_LEFT_OFFSET(%rsi), %rdx
    mov LANE_TAIL_OFFSET(%rsi), %rax
    lea PROBE_RECORD_BYTES(%rdx), %rdx
    mov %rdx, LANE_LEFT_OFFSET(%rsi)
    mov %rdx, (%rax)
    movq $0, LANE_OWNER_OFFSET(%rsi)
    RESTORE rsi, rdx, rcx, rax
    ret
.endm

// Calls probe_record, which uses no vector register. `pushed` is what the probe pushed.
.macro CALL_RECORD pushed
    SAVE rbp
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %rax
    lahf
    seto %al
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    mov 16(%rbp), %edi
    lea 16 + \pushed + RED_ZONE(%rbp), %rsi
    .if \pushed == 16
    mov 24(%rbp), %rdx
    .else
    xor %edx, %edx
    .endif
    and $-16, %rsp
    call probe_record
    lea -80(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop %\register
    .endr
    add $0x7f, %al // overflows exactly if seto stored 1
    sahf
    pop %rax
    pop %rbp
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
.endm

    .text
BEGIN probe_event
    APPEND 1
END probe_event

BEGIN probe_count
    APPEND 0
END probe_count

BEGIN probe_slow
    CALL_RECORD 8
END probe_slow

BEGIN probe_jump
    CALL_RECORD 16
END probe_jump

// void probe_repeat(routine, times)
BEGIN probe_repeat
1:  push $0
    .cfi_adjust_cfa_offset 8
    call *%rdi
    lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    dec %rsi
    jnz 1b
    ret
END probe_repeat

    .section .note.GNU-stack, "", @progbits
