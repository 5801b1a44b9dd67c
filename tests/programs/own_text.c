// Writes to its own code, before and after a line of input and much work.
// Usage: own_text mprotect|raw|segment, the last if its code was linked to be writable
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

extern unsigned char immediate[];
static volatile long sink;

__attribute__((noinline)) long busy(long x)
{
    for (int i = 0; i < 3; i++)
        sink += x * i;
    return sink;
}

__attribute__((noinline)) int constant(void)
{
    int value;
    __asm__ volatile(".nops 16\n.globl immediate\nimmediate: movl $1, %%eax\n.nops 16"
                     : "=a"(value));
    return value;
}

static void change_and_tell(unsigned char value)
{
    immediate[1] = value;
    printf("%d\n", constant());
    fflush(stdout);
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    void *page = (void *)((uintptr_t)immediate & -4096ul);
    long protection = PROT_READ | PROT_WRITE | PROT_EXEC, result = SYS_mprotect;
    if (strcmp(words[1], "mprotect") == 0)
        mprotect(page, 4096, (int)protection);
    else if (strcmp(words[1], "raw") == 0)
        __asm__ volatile("syscall"
                         : "+a"(result)
                         : "D"(page), "S"(4096), "d"(protection)
                         : "rcx", "r11");
    change_and_tell(2);
    getchar();
    for (long i = 0; i < 30000000; i++)
        busy(i);
    change_and_tell(3);
    return 0;
}
