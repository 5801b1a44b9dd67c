// A Kokkos tool and an OpenMP tool of the user's own.
#include <stdint.h>
#include <stdio.h>

void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id)
{
    *id = 42 + 0 * device;
    printf("tool saw %s\n", name);
}

void kokkosp_end_parallel_for(uint64_t id)
{
    printf("tool ended %d\n", (int)id);
}

void *ompt_start_tool(unsigned version, const char *runtime)
{
    printf("tool asked %d\n", version && runtime);
    return NULL;
}
