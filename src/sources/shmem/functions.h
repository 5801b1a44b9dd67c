// The functions of OpenSHMEM 1.5, and the older ones that libraries still have. With all types they
// are some 2,000, so their hooks are made only in a process that loads such a library.
#pragma once
#include "agent/patching/hook.h"

// Open MPI; Sandia's and Cray's; the reference implementation.
#define SHMEM_MODULES "liboshmem\0libsma.\0libshmem.\0"
#define IN_SHMEM .modules = SHMEM_MODULES, .wanted = &agent.options.shmem

// X(constant, its letter in functions.c)
#define SHMEM_ROLES(X)                                                 \
    X(CONTEXT, 'c')                                                    \
    X(COUNT, 'n') /* of elements; without it or the next, one */       \
    X(INT_COUNT, 'i')                                                  \
    X(PE, 'p')                                                         \
    X(WRITTEN, 'a') /* an address there, which that PE may wait for */ \
    X(SIGNAL, 'g')  /* likewise, and written after the data */         \
    X(WATCHED, 'w') /* an address here */                              \
    X(ROOT, 'r')                                                       \
    X(SET, 's') /* the first PE, then the stride's log and size */     \
    X(TEAM, 't')

#define SHMEM_ROLE_CONSTANT(constant, letter) ROLE_##constant,
enum shmem_role { SHMEM_ROLES(SHMEM_ROLE_CONSTANT) SHMEM_ROLE_COUNT };

enum shmem_trait {
    SHMEM_SENDS = 1 << 0,
    SHMEM_RECEIVES = 1 << 1,
    SHMEM_SENDS_EACH = 1 << 2, // the count is for each member
    SHMEM_RECEIVES_EACH = 1 << 3,
    SHMEM_COLLECTIVE = 1 << 4,
    SHMEM_NEEDS_ALL = 1 << 5, // no member can finish before all have begun, if data flows at all
    SHMEM_INITIALIZES = 1 << 6,
    SHMEM_FINALIZES = 1 << 7,
    SHMEM_ABORTS = 1 << 8,
    SHMEM_ALLOCATES = 1 << 9,
    SHMEM_OF_LOCK = 1 << 10,       // its address is the same object for all PEs
    SHMEM_POLLS = 1 << 11,         // it returns at once, and gives 0 if it has failed
    SHMEM_GIVES_INDEX = 1 << 12,   // of the watched element; a poll that has failed gives -1
    SHMEM_GIVES_ERROR = 1 << 13,   // so 0 is a success
    SHMEM_MAKES_CONTEXT = 1 << 14, // in its third argument
    SHMEM_USES_FLOATS = 1 << 15, // in registers, which any call of ours into the library may change
};

struct shmem_function {
    char name[48];
    uint8_t argument_of[SHMEM_ROLE_COUNT]; // among the integer ones, counted from 1
    uint8_t element_bytes;
    uint16_t traits;
};

// Only its first call does anything.
void shmem_functions_hook(long (*replacement)(struct hook_call *));

static ALWAYS_INLINE const struct shmem_function *shmem_function_of(const struct hook_call *call)
{
    return (const struct shmem_function *)call->copy->hook.name;
}

static ALWAYS_INLINE bool shmem_has(const struct hook_call *call, enum shmem_role role)
{
    return shmem_function_of(call)->argument_of[role];
}

// For a role that the function has, or with `later` an argument after it.
static ALWAYS_INLINE long shmem_word_after(const struct hook_call *call, enum shmem_role role,
                                           unsigned later)
{
    return hook_call_word(call, shmem_function_of(call)->argument_of[role] - 1 + later);
}

static ALWAYS_INLINE long shmem_word(const struct hook_call *call, enum shmem_role role)
{
    return shmem_word_after(call, role, 0);
}
