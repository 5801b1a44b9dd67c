// Has NVTX in it, and the way in which Kokkos 4 loads its tool. It also reads their variables
// itself.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

static __attribute__((noinline)) const char *parse_kokkos_variables(void)
{
    if (getenv("KOKKOS_PROFILE_LIBRARY"))
        puts("a deprecated variable is set");
    const char *library = getenv("KOKKOS_TOOLS_LIBS");
    return getenv("KOKKOS_TOOLS_ARGS") ? NULL : library;
}

static __attribute__((noinline)) int count_tools(void)
{
    return !!getenv("NVTX_INJECTION64_PATH") + !!getenv("KOKKOS_TOOLS_LIBS");
}

int main(void)
{
    printf("%d tools\n", count_tools());
    const char *path = parse_kokkos_variables();
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    if (tool)
        ((void (*)(const char *))dlsym(tool, "kokkosp_profile_event"))("from Kokkos");
    printf("%d\n", nvtxRangePushA("from NVTX"));
    printf("%d\n", nvtxRangePop());
    return 0;
}
