// Uses much CPU time, memory and many switches, and then 300 ms for each line of its input.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "work.h"

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for systems with Yama
    for (int i = 0; i < 4000; i++) {
        char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
        usleep(1);
    }
    setlinebuf(stdout);
    BURN_MS(600);
    for (puts("ready"); getchar() != EOF; puts("ready"))
        BURN_MS(300);
    return 0;
}
