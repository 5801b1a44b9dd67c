// What the agent tells of a fatal signal, or of an exit with a failure: the text of a
// REQUEST_FAULT.
#pragma once
#include "bare/compiler.h"

struct wire_fault {
    int32_t tid;
    int32_t signal; // 0 for an exit
    int32_t code;   // the signal's si_code
    int32_t sender_pid;
    uint64_t address;
    uint32_t is_handled; // the program has a handler, and may well go on
    uint32_t stack_flags;
    uint64_t frames[]; // innermost first
};
