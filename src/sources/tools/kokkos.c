// Kokkos has room for one tool. A program that brings its own in its code keeps it.
#include "agent/patching/hook.h"
#include "agent/session.h"
#include "sources/tools/tools.h"

#define KOKKOS_FLAG "--kokkos-tools-lib"
#define IN_KOKKOS                                                      \
    .modules = MAIN_PROGRAM "libkokkoscore\0libtrilinos_kokkoscore\0", \
    .wanted = &agent.options.kokkos
#define INITIALIZE_WITH_ARGUMENTS _ZN6Kokkos10initializeENS_13InitArgumentsE
#define GET_CALLBACKS _ZN6Kokkos5Tools12Experimental13get_callbacksEv

// Kokkos pads its table of callbacks to this size in every version.
struct event_set {
    void *callbacks[275];
};

// Of Kokkos 3.4 to 3.6, which abort if it and the variable name different tools. Earlier versions
// have no string here, and later ones let the program win.
struct init_arguments {
    int numbers[5];
    bool flags[3];
    const char *tool;
    size_t tool_length;
};

static bool named_in_arguments;

static bool is_string(const char *text, size_t length)
{
    char last[2];
    return length && length < PATH_MAX &&
           memory_read_safely(last, (uintptr_t)text + length - 1, sizeof last) && last[0] &&
           !last[1];
}

// These expand the names first.
#define HOOK_KOKKOS(function, parameters) HOOK(void, function, parameters, IN_KOKKOS)
#define LOCATE_KOKKOS(function) LOCATE(function, IN_KOKKOS)
#define ORIGINAL_KOKKOS(function) ORIGINAL(function)

void INITIALIZE_WITH_ARGUMENTS(const struct init_arguments *given);
HOOK_KOKKOS(INITIALIZE_WITH_ARGUMENTS, (const struct init_arguments *given))
{
    struct init_arguments arguments;
    named_in_arguments = memory_read_safely(&arguments, (uintptr_t)given, sizeof arguments) &&
                         is_string(arguments.tool, arguments.tool_length);
    ORIGINAL_KOKKOS(INITIALIZE_WITH_ARGUMENTS)(given);
}

void GET_CALLBACKS(struct event_set *result);
LOCATE_KOKKOS(GET_CALLBACKS);

static bool has_callbacks(void)
{
    struct event_set set = {0};
    if (ORIGINAL_KOKKOS(GET_CALLBACKS))
        ORIGINAL_KOKKOS(GET_CALLBACKS)(&set);
    for (size_t i = 0; i < COUNT_OF(set.callbacks); i++)
        if (set.callbacks[i])
            return true;
    return false;
}

bool kokkos_has_own_tool(void)
{
    for (char *const *argument = agent.arguments; argument && *argument; argument++)
        if (text_after(*argument, KOKKOS_FLAG))
            return true;
    return named_in_arguments || has_callbacks();
}
