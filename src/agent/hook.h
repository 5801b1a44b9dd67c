// Declares hooks. The entry of the real function is patched to jump to the replacement, which
// calls ORIGINAL(name). Each hook goes into the first loaded module that matches and has the name.
//
// Cancellation and exceptions unwind through replacements, so they hold nothing across the call.
#pragma once
#include "agent/names.h"

#define MAX_HOOKS 1024

// What ends a call that blocks.
enum waits_for {
    WAITS_FOR_THREAD,     // or else a timeout, which it says with ETIMEDOUT
    WAITS_FOR_TIME,       // or for a device
    WAITS_FOR_DESCRIPTOR, // its first argument
    WAITS_FOR_EVENTS,     // on any of several; it gives 0 after a timeout
};

struct hook {
    const char *name;
    void *replacement;    // NULL only finds the function
    const char *modules;  // prefixes of file names, each ended by a zero; then another zero
    unsigned until_glibc; // if set, only for 2.N with N below it
    const bool *wanted;   // if set, only while this option is
    const bool *reports; // if set and true, it makes each call a slice, so probes would count twice
    enum waits_for waits_for;
    bool is_traced;   // the user asked for probes on it, and this hook stands in for them
    void *original;   // NULL until found
    uint64_t address; // of the real function
    struct label label;
};

#define MAIN_PROGRAM "/\0" // no file name begins so
#define IN_LIBC .modules = "libc.so\0libc-2.\0libpthread\0"

#define ALWAYS_REPORTS       \
    .reports = &(const bool) \
    {                        \
        true                 \
    }

#define HOOK_ENTRY(function, ...)                                                             \
    static struct hook hook_##function = {.name = #function, __VA_ARGS__};                    \
    static struct hook *const hook_entry_##function __attribute__((used, section("hooks"))) = \
        &hook_##function

#define LOCATE(function, ...) HOOK_ENTRY(function, __VA_ARGS__)

// Follow it with the replacement's body.
#define HOOK(result, function, parameters, ...)                                   \
    static result replace_##function parameters;                                  \
    HOOK_ENTRY(function, .replacement = (void *)replace_##function, __VA_ARGS__); \
    static result replace_##function parameters

// One signature serves all functions whose arguments and result are integers or pointers.
#define WORDS (long a, long b, long c, long d, long e, long f)
typedef long word_function WORDS;

#define ORIGINAL(function) ((__typeof__(&(function)))hook_##function.original)

extern __attribute__((visibility("hidden"))) struct hook *const __start_hooks[],
    *const __stop_hooks[];
