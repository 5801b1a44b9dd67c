// Writes noise over the memory that it shares with the recorder, as a wild pointer might.
#include <kymo/user.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static _Atomic long total;

static void *work(void *unused)
{
    for (int i = 0; i < 20000; i++) {
        char name[16];
        snprintf(name, sizeof name, "noise %d", i % 300);
        kymo_region_begin(name);
        total += i % 100 ? 1 : access("/", F_OK);
        kymo_region_end(name);
    }
    BURN_MS(20);
    return unused;
}

int main(int count, char **words)
{
    unsigned seed = count > 1 ? (unsigned)strtoul(words[1], NULL, 10) : 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned char *arena = NULL;
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        if (strstr(line, "kymo-arena") && strstr(line, " 00000000 "))
            arena = (unsigned char *)strtoul(line, NULL, 16);
    if (!arena)
        _exit(1);
    work(NULL);
    for (int i = 0; i < 100000; i++)
        arena[rand_r(&seed) % (1 << 20)] = (unsigned char)rand_r(&seed);
    sleep_ms(100);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        return work(NULL) != NULL;
    int status;
    wait(&status);
    printf("%d %ld\n", status, total);
}
