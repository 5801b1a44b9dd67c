// A kernel and a mark before, in, between and after two overlapping ranges of ROCTx.
#include <stddef.h>
#include <stdint.h>

struct triple {
    unsigned x, y, z;
};

int hipLaunchKernel(const void *, struct triple, struct triple, void **, size_t, void *);
void roctxMarkA(const char *), roctxRangeStop(uint64_t);
uint64_t roctxRangeStartA(const char *);

// A stand-in takes a kernel's address for its name.
static void act(const char *name)
{
    roctxMarkA(name);
    hipLaunchKernel(name, (struct triple){1, 1, 1}, (struct triple){1, 1, 1}, (void *[]){NULL}, 0,
                    NULL);
}

int main(void)
{
    act("before");
    uint64_t outer = roctxRangeStartA("Main loop");
    act("in_outer");
    uint64_t inner = roctxRangeStartA("Inner");
    act("in_inner");
    roctxRangeStop(inner);
    act("after_inner");
    roctxRangeStop(outer);
    act("after");
    return 0;
}
