// Runtimes load the tools that a variable names. Answering their getenv keeps the variable out of
// the program's environment and its children's. If the program itself asks, it gets the real value.
#include <fcntl.h>
#include <unistd.h>

#include "agent/api/runtime_api.h"
#include "agent/patching/modules.h"
#include "sources/tools/mentions.h"
#include "sources/tools/tools.h"

#define KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
// Of the function that asks, in Kokkos from 3.7 on, from 3.4 on, and before that.
#define KOKKOS_TEXTS "KOKKOS_TOOLS_ARGS\0KOKKOS_TUNE_INTERNALS\0kokkosp_begin_parallel_for\0"

enum sharing {
    CHAINS_ITSELF, // our library loads the user's
    SHARES_A_LIST, // separated by colons
    YIELDS,        // the user's has it alone
};

// A runtime is known by the library that asks or, if it can be linked statically, by another string
// of the function that asks.
static const struct variable {
    const char *name, *library, *asker, *texts;
    const bool *wanted;
    enum sharing sharing;
} variables[] = {
    {KOKKOS_VARIABLE, "libkymo-kokkos.so", NULL, KOKKOS_TEXTS, &agent.options.kokkos,
     CHAINS_ITSELF},
    {"KOKKOS_PROFILE_LIBRARY", "libkymo-kokkos.so", NULL, KOKKOS_TEXTS, &agent.options.kokkos,
     CHAINS_ITSELF},
    {"OPENCL_LAYERS", "libkymo-opencl.so", "libOpenCL", NULL, &agent.options.gpu, SHARES_A_LIST},
    {"CUDA_INJECTION64_PATH", "libkymo-cuda.so", "libcuda.", NULL, &agent.options.gpu, YIELDS},
    {"NVTX_INJECTION64_PATH", "libkymo-cuda.so", NULL, "InitializeInjectionNvtx2\0",
     &agent.options.gpu, YIELDS},
};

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
                         : !function_mentions(caller, variable->texts)))
        return real_value;
    if (is_kokkos && kokkos_has_own_tool()) {
        kymo_source_note("Kokkos was not recorded: the program has chosen a tool of its own", "");
        return real_value;
    }
    // Newer versions ask for both, and warn if the old one is set.
    if (is_kokkos && !text_equal(name, KOKKOS_VARIABLE) &&
        function_mentions(caller, KOKKOS_VARIABLE "\0"))
        return NULL;
    if (has_other && variable->sharing == YIELDS) {
        static const char left[] =
            "kymo left %s to the tool that it names, and recorded nothing through it";
        if (text_after(name, "CUDA"))
            kymo_source_runtime_untraced(RUNTIME_CUDA, left, name);
        else
            kymo_source_note(left, name);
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
