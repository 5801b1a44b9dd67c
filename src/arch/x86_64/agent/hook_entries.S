// Entry number n calls the replacement of hook_copies[n], with a struct hook_call made around the
// return address. To a light hook it jumps, with the copy as the sixth argument.
#include "arch/agent/hook_entries.h"

    .macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .endm

    .text
    .globl hook_entries
    .hidden hook_entries
    .type hook_entries, @function
    .balign HOOK_ENTRY_BYTES
hook_entries:
    .cfi_startproc
    .set number, 0
    .rept HOOK_ENTRIES
    endbr64
    lea hook_copies + number * HOOK_COPY_BYTES(%rip), %r11
    jmp 1f
    .balign HOOK_ENTRY_BYTES
    .set number, number + 1
    .endr
1:  cmpb $0, HOOK_IS_LIGHT_OFFSET(%r11)
    je 2f
    mov %r11, %r9
    jmp *HOOK_REPLACEMENT_OFFSET(%r11)
2:
    .irp register, %r9, %r8, %rcx, %rdx, %rsi, %rdi, %r11
    save \register
    .endr
    mov %rsp, %rdi
    call *HOOK_REPLACEMENT_OFFSET(%r11)
    add $56, %rsp
    .cfi_adjust_cfa_offset -56
    ret
    .cfi_endproc
    .size hook_entries, . - hook_entries

    .section .note.GNU-stack, "", @progbits
