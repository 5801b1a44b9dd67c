// The functions of UCP that kymo follows. Their hooks are made only in a process that needs them.
#pragma once
#include "agent/patching/hook.h"

#define UCX_MODULES "libucp\0"

// X(constant, its letter in functions.c)
#define UCX_ROLES(X)                                           \
    X(ENDPOINT, 'e')                                           \
    X(BUFFER, 'b')                                             \
    X(COUNT, 'n')                                              \
    X(DATATYPE, 'd')                                           \
    X(OPERATION, 'p') /* a struct ucx_operation */             \
    X(TAG, 't')       /* in a receive, its mask follows */     \
    X(HEADER, 'h')    /* its bytes */                          \
    X(MESSAGE, 'm')   /* that a probe has taken */             \
    X(LENGTH, 'l')    /* where the bytes received are given */ \
    X(FLAGS, 'f')                                              \
    X(REQUEST, 'r') /* in the program's memory */

#define UCX_ROLE_CONSTANT(constant, letter) ROLE_##constant,
enum ucx_role { UCX_ROLES(UCX_ROLE_CONSTANT) UCX_ROLE_COUNT };

enum ucx_action {
    UCX_OTHER,
    UCX_SENDS,
    UCX_GETS,  // as many bytes as it asks for
    UCX_SWAPS, // both
    UCX_RECEIVES_TAGGED,
    UCX_RECEIVES_STREAM,
    UCX_WAITS,
    UCX_CONNECTS,
    UCX_CLOSES,
    // These give 0 if there was nothing for them.
    UCX_PROGRESSES,
    UCX_PROBES,
    UCX_POLLS_STREAMS,
    // These are not recorded, and only tell of other calls.
    UCX_FREES_REQUEST,
    UCX_TESTS_REQUEST,
    UCX_TESTS_STREAM,
    UCX_GIVES_ADDRESS,
    UCX_DESCRIBES_WORKER,
    UCX_IS_ONLY_CALLED,
};

enum ucx_result { GIVES_NO_ERROR, GIVES_STATUS, GIVES_REQUEST };

// Those that kymo calls itself. They come first in the table.
enum ucx_helper { UCX_REQUEST_TEST, UCX_TAG_PROBE, UCX_ADDRESS_QUERY, UCX_CLIENT_QUERY };

struct ucx_function {
    char name[32];
    uint8_t argument_of[UCX_ROLE_COUNT]; // counted from 1
    uint8_t action, result;
    uint8_t fixed_bytes; // without a count
};

// From then on, they are hooked in each library that loads while `*wanted` is true.
void ucx_functions_hook(long (*replacement)(struct hook_call *), const bool *wanted);
// In the library of that call. NULL if it lacks the function.
word_function *ucx_helper(const struct hook_call *call, enum ucx_helper helper);

static ALWAYS_INLINE const struct ucx_function *ucx_function_of(const struct hook_call *call)
{
    return (const struct ucx_function *)call->copy->hook.name;
}

static ALWAYS_INLINE bool ucx_has(const struct hook_call *call, enum ucx_role role)
{
    return ucx_function_of(call)->argument_of[role];
}

// 0 for a role that the function lacks.
static ALWAYS_INLINE uint64_t ucx_word(const struct hook_call *call, enum ucx_role role)
{
    unsigned position = ucx_function_of(call)->argument_of[role];
    return position ? (uint64_t)hook_call_word(call, position - 1) : 0;
}
