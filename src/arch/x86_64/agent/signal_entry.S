// The handler that the kernel knows, for our signal and for the program's SA_ONSTACK handlers.
// signals_dispatch gives the handler to go on with, or none, and how far it has moved the frame.
    .text
    .globl signal_entry
    .hidden signal_entry
    .type signal_entry, @function
signal_entry:
    .cfi_startproc
    endbr64
    mov %rsp, %rcx
    .irp register, rdi, rsi, rdx
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    call signals_dispatch
    mov %rax, %r11
    mov %rdx, %rcx
    .irp register, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    test %r11, %r11
    jnz 1f
    ret
1:  add %rcx, %rsi
    add %rcx, %rdx
    add %rcx, %rsp
    xor %eax, %eax
    jmp *%r11
    .cfi_endproc
    .size signal_entry, . - signal_entry

    .section .note.GNU-stack, "", @progbits
