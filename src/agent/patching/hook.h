// Declares hooks. The entry of the real function is patched to jump to the replacement, which
// calls ORIGINAL(name). A HOOK goes into the first loaded module that matches and has the name. A
// HOOK_EVERY_COPY goes into all of them: Python's wheels bring their own copies of libraries.
//
// Cancellation and exceptions unwind through replacements, so they hold nothing across the call.
#pragma once
#include "agent/events/cached_name.h"
#include "bare/compiler.h"

#define MAX_HOOKS 4096

// What ends a call that blocks.
enum waits_for {
    WAITS_FOR_THREAD,     // or else a timeout, which it says with ETIMEDOUT
    WAITS_FOR_TIME,       // or for a device
    WAITS_FOR_DESCRIPTOR, // its first argument
    WAITS_FOR_EVENTS,     // on any of several; it gives 0 after a timeout
};

struct hook {
    const char *name;
    void *replacement; // NULL only finds the function
    bool is_light;
    bool in_every_copy; // then this only declares it, and each copy has a struct hook of its own
    bool marks_sole_copy;
    bool is_optional;    // others do its job too, so it gets no note if it cannot be placed
    bool is_traced;      // the user asked for probes on it, and this hook stands in for them
    bool may_be_hidden;  // in a module with code for a GPU, the full symbol table is searched too
    uint8_t until_glibc; // if set, only for 2.N with N below it
    enum waits_for waits_for;
    const char *modules; // prefixes of file names, each ended by a zero; then another zero
    // If set, a module that has a function of this name is left alone, since it has a tool
    // interface. That interface works only from the module's start, so on attaching it is hooked.
    const char *unless;
    const bool *wanted;  // if set, only while this option is
    const bool *reports; // if set and true, it makes each call a slice, so probes would count twice
    void *original;      // NULL until found
    uint64_t address;    // of the real function
    struct cached_name cached_name;
    struct hook_copy *copies;
};

struct hook_copy {
    struct hook hook;
    struct hook_copy *next;
    const struct module *module; // NULL once that is unloaded
};

#define MAIN_PROGRAM "/\0" // no file name begins so
#define IN_LIBC .modules = "libc.so\0libc-2.\0libpthread\0"

#define ALWAYS_REPORTS       \
    .reports = &(const bool) \
    {                        \
        true                 \
    }

#define HOOK_ENTRY(function, ...) HOOK_ENTRY_NAMED(function, #function, __VA_ARGS__)
// See bare/hook_name.h.
#define HOOK_ENTRY_NAMED(function, text, ...)                                                 \
    static struct hook hook_##function = {.name = (text), __VA_ARGS__};                       \
    static struct hook *const hook_entry_##function __attribute__((used, section("hooks"))) = \
        &hook_##function

#define LOCATE(function, ...) HOOK_ENTRY(function, __VA_ARGS__)

// Follow it with the replacement's body.
#define HOOK(result, function, parameters, ...)                                   \
    static result replace_##function parameters;                                  \
    HOOK_ENTRY(function, .replacement = (void *)replace_##function, __VA_ARGS__); \
    static result replace_##function parameters

// Where a source can follow only one copy of a library: a function that each copy has. A second
// copy then gets a note, and no HOOK.
#define SOLE_COPY(function, ...) LOCATE(function, .marks_sole_copy = true, __VA_ARGS__)

// A call as the processor's hook_entries.S has laid it out on the stack.
struct hook_call {
    struct hook_copy *copy;
    union {
        long words[6];
        struct {
            long a, b, c, d, e, f;
        };
    };
    uint64_t caller;
    long more_words[5];
};

// For functions whose arguments and result are integers or pointers. Follow it with the body of a
// function of `call`.
#define HOOK_EVERY_COPY(function, ...)                                                     \
    static long replace_##function(struct hook_call *call);                                \
    HOOK_ENTRY(function, .replacement = (void *)replace_##function, .in_every_copy = true, \
               __VA_ARGS__);                                                               \
    static long replace_##function(struct hook_call *call)

// The same for a hot function with at most five arguments. They stay in their registers, so the
// body, a function of `a` to `e` and `copy`, may end in a tail call.
#define LIGHT_PARAMETERS                                                        \
    (UNUSED long a, UNUSED long b, UNUSED long c, UNUSED long d, UNUSED long e, \
     const struct hook_copy *copy)
#define LIGHT_HOOK_EVERY_COPY(function, ...) \
    HOOK(long, function, LIGHT_PARAMETERS, .in_every_copy = true, .is_light = true, __VA_ARGS__)

// In a replacement that was not given a struct hook_call: where the hooked function returns to.
#define CALLER ((uintptr_t)__builtin_return_address(0))

#define LOCATE_EVERY_COPY(function, ...) LOCATE(function, .in_every_copy = true, __VA_ARGS__)

// One signature serves all functions whose arguments and result are integers or pointers.
#define WORDS (long a, long b, long c, long d, long e, long f)
typedef long word_function WORDS;

#define ORIGINAL(function) ((__typeof__(&(function)))hook_##function.original)

static ALWAYS_INLINE long hook_call_original(const struct hook_call *call)
{
    return ((word_function *)call->copy->hook.original)(call->a, call->b, call->c, call->d, call->e,
                                                        call->f);
}

// For a function with more than six arguments.
static ALWAYS_INLINE long hook_call_original_wide(const struct hook_call *call)
{
    typedef long wide_function(long, long, long, long, long, long, long, long, long, long, long);
    const long *more = call->more_words;
    return ((wide_function *)call->copy->hook.original)(call->a, call->b, call->c, call->d, call->e,
                                                        call->f, more[0], more[1], more[2], more[3],
                                                        more[4]);
}

// Counted from 0.
static ALWAYS_INLINE long hook_call_word(const struct hook_call *call, unsigned index)
{
    return index < COUNT_OF(call->words) ? call->words[index]
                                         : call->more_words[index - COUNT_OF(call->words)];
}

// Another hook in the same copy of the library. NULL if that lacks the function.
static inline struct hook *hook_in_same_copy(const struct hook_copy *known,
                                             const struct hook *declared)
{
    struct hook_copy *copy = LOAD(declared->copies);
    while (copy && copy->module != known->module)
        copy = copy->next;
    return copy ? &copy->hook : NULL;
}

// For a library with too many functions to declare in every process: a source makes their hooks
// when it is loaded, in ON(module_load). False if they do not fit.
bool hooks_add(struct hook *hooks, size_t count);

extern __attribute__((visibility("hidden"))) struct hook *const __start_hooks[],
    *const __stop_hooks[];
