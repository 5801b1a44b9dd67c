// Kokkos loads the tool that a variable names. Answering its getenv keeps the variable out of the
// program's environment and its children's, and reaches a Kokkos that is linked statically too.
#include <unistd.h>

#include "agent/bridge.h"
#include "agent/hook.h"

#define TOOLS_VARIABLE "KOKKOS_TOOLS_LIBS"
#define OLD_VARIABLE "KOKKOS_PROFILE_LIBRARY"
#define TOOLS_FLAG "--kokkos-tools-lib"
#define NEARBY_BYTES (8 * KIB)

// A linker keeps the strings of one source file together.
static bool lies_near(const char *string, const char *other)
{
    char piece[512 + 32] = {0};
    for (uint64_t at = ALIGN_DOWN((uintptr_t)string - NEARBY_BYTES, 512);
         at < (uintptr_t)string + NEARBY_BYTES; at += 512) {
        if (!memory_read_safely(piece, at, sizeof piece - 1) && !memory_read_safely(piece, at, 512))
            continue;
        for (size_t i = 0; i < 512; i++)
            if (text_after(piece + i, other))
                return true;
    }
    return false;
}

// Kokkos refuses to start if the variable names another.
static bool tool_is_on_command_line(void)
{
    for (char *const *argument = agent.arguments; argument && *argument; argument++)
        if (text_after(*argument, TOOLS_FLAG))
            return true;
    return false;
}

char *getenv(const char *name);
HOOK(char *, getenv, (const char *name), IN_LIBC, .wanted = &agent.options.kokkos)
{
    static char path[PATH_MAX];
    bool is_old = name[0] == 'K' && text_equal(name, OLD_VARIABLE);
    if (LIKELY(!is_old && (name[0] != 'K' || !text_equal(name, TOOLS_VARIABLE))))
        return ORIGINAL(getenv)(name);
    // The program itself may ask too, and must hear the truth.
    if (!session_alive() || tool_is_on_command_line() || !lies_near(name, TOOLS_FLAG))
        return ORIGINAL(getenv)(name);
    // Newer versions ask for both, and warn if the old one is set.
    if (is_old && lies_near(name, TOOLS_VARIABLE))
        return NULL;
    kymo_source_path(path, sizeof path, "libkymo-kokkos.so");
    return SYS(access, path, R_OK) == 0 ? path : ORIGINAL(getenv)(name);
}
