// Regions and functions that use known amounts of memory, faults, time, I/O and heap.
#include <arpa/inet.h>
#include <fcntl.h>
#include <kymo/user.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

static void *volatile kept[100];
static char block[50000];

static APART void touch(size_t pages, int rounds)
{
    while (rounds--) {
        volatile char *memory =
            mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
        for (size_t i = 0; i < pages; i++)
            memory[i * 4096] = 1;
        munmap((void *)memory, pages * 4096);
    }
}

static int transfer(void)
{
    int zero = open("/dev/zero", O_RDWR), peer = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in own = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof own;
    int wrong = bind(peer, (struct sockaddr *)&own, size) ||
                getsockname(peer, (struct sockaddr *)&own, &size);
    kymo_region_begin("io");
    wrong |= read(zero, block, 30000) + write(zero, block, 20000) != 50000;
    kymo_region_end("io");
    kymo_region_begin("network");
    wrong |= sendto(peer, block, 40000, 0, (struct sockaddr *)&own, size) != 40000;
    kymo_region_end("network");
    return wrong;
}

static APART void churn(void)
{
    for (int i = 0; i < 1000; i++)
        free(kept[0] = malloc(500));
}

static APART void hoard(void)
{
    for (int i = 0; i < 100; i++)
        kept[i] = calloc(10, 1000);
}

static APART void *release(void *unused)
{
    for (int i = 0; i < 60; i++)
        free(kept[i]);
    return unused;
}

static APART void grow(void)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 64, 100) == 0)
        free(kept[0] = realloc(memory, 7000));
}

int main(int count, char **words)
{
    if (count > 1 && strcmp(words[1], "heap") == 0) {
        pthread_t thread;
        churn();
        hoard();
        pthread_create(&thread, NULL, release, NULL);
        pthread_join(thread, NULL);
        grow();
        return 0;
    }
    for (int fd = 3; count > 1 && fd < 4096; fd++)
        close(fd);
    kymo_region_begin("all");
    kymo_region_begin("touch");
    touch(5000, 20);
    kymo_region_end("touch");
    kymo_region_begin("spin");
    BURN_MS(200);
    kymo_region_end("spin");
    kymo_region_begin("nap");
    for (int i = 0; i < 10; i++)
        sleep_ms(10);
    kymo_region_end("nap");
    int wrong = transfer();
    kymo_region_end("all");
    return wrong;
}
