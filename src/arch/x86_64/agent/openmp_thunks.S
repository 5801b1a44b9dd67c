// Thunk number n calls gomp_run_body(data, n).
#include "arch/agent/openmp_thunks.h"

    .text
    .globl body_thunks
    .hidden body_thunks
    .type body_thunks, @function
    .balign BODY_THUNK_BYTES
body_thunks:
    .cfi_startproc
    .set number, 0
    .rept BODY_THUNKS
    endbr64
    mov $number, %esi
    jmp gomp_run_body
    .balign BODY_THUNK_BYTES
    .set number, number + 1
    .endr
    .cfi_endproc
    .size body_thunks, . - body_thunks

    .section .note.GNU-stack, "", @progbits
