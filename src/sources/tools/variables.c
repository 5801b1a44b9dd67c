// Runtimes load the tools that a variable names. Answering their getenv keeps the variable out of
// the program's environment and its children's. If the program itself asks, it gets the real value.
#include <fcntl.h>
#include <unistd.h>

#include "agent/api/source_api.h"
#include "agent/patching/modules.h"
#include "sources/tools/tools.h"

#define KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
// How far from a variable's name the other strings of its source file are sought.
#define NEARBY_BYTES (8 * KIB)

enum sharing {
    CHAINS_ITSELF, // our library loads the user's
    SHARES_A_LIST, // separated by colons
    YIELDS,        // the user's has it alone
};

// A runtime is known by the library that asks or, if it can be linked statically, by another string
// of the same source file.
static const struct variable {
    const char *name, *library, *asker, *nearby;
    const bool *wanted;
    enum sharing sharing;
} variables[] = {
    {KOKKOS_VARIABLE, "libkymo-kokkos.so", NULL, KOKKOS_FLAG, &agent.options.kokkos, CHAINS_ITSELF},
    {"KOKKOS_PROFILE_LIBRARY", "libkymo-kokkos.so", NULL, KOKKOS_FLAG, &agent.options.kokkos,
     CHAINS_ITSELF},
    {"OPENCL_LAYERS", "libkymo-opencl.so", "libOpenCL", NULL, &agent.options.gpu, SHARES_A_LIST},
    {"CUDA_INJECTION64_PATH", "libkymo-cuda.so", "libcuda.", NULL, &agent.options.gpu, YIELDS},
    {"NVTX_INJECTION64_PATH", "libkymo-cuda.so", NULL, "InitializeInjectionNvtx2",
     &agent.options.gpu, YIELDS},
    {"ROCP_TOOL_LIBRARIES", "libkymo-rocm.so", "librocprofiler-", NULL, &agent.options.gpu,
     SHARES_A_LIST},
};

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

static bool is_called_from(uint64_t caller, const char *prefix)
{
    const struct module *module = module_table_find(modules_acquire(), caller);
    bool is = module && text_after(text_base_name(module->name), prefix);
    modules_release();
    return is;
}

static NOINLINE char *answer(const struct variable *variable, const char *name, char *real_value,
                             uint64_t caller)
{
    static char answers[COUNT_OF(variables)][2 * PATH_MAX];
    bool is_kokkos = variable->wanted == &agent.options.kokkos,
         has_other = real_value && *real_value;
    if (!*variable->wanted || !session_alive() ||
        (variable->asker ? !is_called_from(caller, variable->asker)
                         : !lies_near(name, variable->nearby)) ||
        (text_after(name, "ROCP") && !rocm_has_sdk()))
        return real_value;
    if (is_kokkos && kokkos_has_own_tool()) {
        kymo_source_note("Kokkos was not recorded: the program has chosen a tool of its own", "");
        return real_value;
    }
    // Newer versions ask for both, and warn if the old one is set.
    if (is_kokkos && !text_equal(name, KOKKOS_VARIABLE) && lies_near(name, KOKKOS_VARIABLE))
        return NULL;
    if (has_other && variable->sharing == YIELDS) {
        kymo_source_note("kymo left %s to the tool that it names, and recorded nothing through it",
                         name);
        return real_value;
    }
    char *path = answers[variable - variables], *limit = path + sizeof *answers;
    if (*path)
        return path;
    kymo_source_path(path, PATH_MAX, variable->library);
    if (SYS(faccessat, AT_FDCWD, path, R_OK) < 0) {
        *path = '\0';
        return real_value;
    }
    if (has_other && variable->sharing == SHARES_A_LIST)
        text_append(text_append(path + text_length(path), limit, ":"), limit, real_value);
    return path;
}

static ALWAYS_INLINE char *look_up(const char *name, char *real_value, uint64_t caller)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (UNLIKELY(*name == *variables[i].name) && text_equal(name, variables[i].name))
            return answer(&variables[i], name, real_value, caller);
    return real_value;
}

#define ANSWERS(function)                                                                      \
    char *function(const char *name);                                                          \
    HOOK(char *, function, (const char *name), IN_LIBC, .wanted = &agent.options.offers_tools) \
    {                                                                                          \
        return look_up(name, ORIGINAL(function)(name), CALLER);                                \
    }

ANSWERS(getenv)
ANSWERS(secure_getenv)
