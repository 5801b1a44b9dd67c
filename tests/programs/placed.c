#include <numa.h>

int main(void)
{
    for (int i = 0; i < 3; i++)
        numa_free(numa_alloc(8192), 8192);
    return numa_move_pages(0, 0, NULL, NULL, NULL, 0) > 0;
}
